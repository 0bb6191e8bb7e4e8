"""Corpus BLEU and chrF, from sacrebleu."""

from collections.abc import Sequence

from onmt_postens.errors import InputError
from onmt_postens.metrics.tokens import clean

TRANSLATION_METRICS = {"bleu": "BLEU", "chrf": "chrF"}
#: sacrebleu's tokenizers that need no download.
BLEU_TOKENIZERS = ("13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab")


class TranslationMetric:
    """`bleu` or `chrf` with sacrebleu's defaults, against references that are prepared once."""

    def __init__(self, name: str, references: Sequence[Sequence[str]], bleu_tokenizer: str = "13a") -> None:
        from sacrebleu.metrics import BLEU, CHRF  # Slow to import, and most runs want ROUGE alone.

        cleaned = [list(map(clean, lines)) for lines in references]
        try:
            self._metric = (
                BLEU(references=cleaned, tokenize=bleu_tokenizer, force=True)
                if name == "bleu"
                else CHRF(references=cleaned)
            )
        except RuntimeError as error:  # A tokenizer's missing extra; the message has its install command.
            raise InputError(f"--bleu_tokenizer {bleu_tokenizer}: {' '.join(str(error).split())}") from error
        self.signature = f"{name}|{self._metric.get_signature()}"

    def score(self, outputs: Sequence[str]) -> float:
        """From 0 to 100."""
        return self._metric.corpus_score(list(map(clean, outputs)), None).score
