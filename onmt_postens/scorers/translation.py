"""BLEU and chrF, from sacrebleu."""

import copy
import logging
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.scorers.markup import running_text, sentence_mark
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.scorers.tokens import clean, sample

TRANSLATION_METRICS = {"bleu": "BLEU", "chrf": "chrF"}
#: sacrebleu's tokenizers that need no download.
BLEU_TOKENIZERS = ("13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab")

_SCRIPTS = {
    "zh": r"\p{Han}",
    "ja-mecab": r"[\p{Hiragana}\p{Katakana}]",
    "ko-mecab": r"\p{Hangul}",
    "char": r"[\p{Line_Break=Complex_Context}\p{Tibetan}\p{Javanese}\p{Balinese}\p{Yi}]",  # Thai, Khmer, ...
}
_SPACED_STOP = re.compile(r" [.,](?!\S)")
# Two letters, since tokenizers leave "u.s." whole.
_ATTACHED_STOP = re.compile(r"\w\w[.,](?!\S)")

log = logging.getLogger(__name__)


class TranslationMetric:
    """`bleu` or `chrf` with sacrebleu's defaults, against references that are prepared once.

    With no `bleu_tokenizer`, the references' script decides. `markup` says what to take out of the texts.
    """

    def __init__(
        self,
        name: str,
        references: Sequence[Sequence[str]],
        bleu_tokenizer: str | None = None,
        markup: RougeSettings | None = None,
    ) -> None:
        from sacrebleu.metrics import CHRF  # Slow to import, and most runs want ROUGE alone.

        self.name, self.line_count = name, len(references[0])
        self.markup = markup or RougeSettings()
        self._columns = columns = list(map(self._prepared, references))
        some = [line for lines in columns for line in sample(lines) if line.strip()]
        self._expects_raw_text = name == "bleu" and _is_raw(some)
        present = _without_blanks(columns)
        self._metric = _bleu(present, bleu_tokenizer, some) if name == "bleu" else CHRF(references=present)
        self.signature = self.signature_with({})

    def signature_with(self, fields: Mapping[str, object]) -> str:
        """sacrebleu's with these of its fields set, between the metric's name and what markup was removed."""
        signature = self._metric.get_signature()
        for key, value in fields.items():
            signature.update(key, value)
        return "|".join([self.name, str(signature), *self.markup.markup_fields(sentence_mark(self.markup))])

    def score(self, outputs: Sequence[str], name: str = "an output") -> float:
        """From 0 to 100. `name` is for a warning."""
        self.warn_if_tokenized(outputs, name)
        return self._metric.corpus_score(self._prepared(outputs), None).score

    def statistics(self, outputs: Sequence[str], lines: Sequence[int]) -> np.ndarray:
        """[outputs, counts], each against that line's references. sacrebleu has no public call for it."""
        metric = self._metric
        return np.array(
            [
                metric._compute_segment_statistics(metric._preprocess_segment(text), metric._ref_cache[line])
                for text, line in zip(self._prepared(outputs), lines, strict=True)
            ]
        )

    def corpus_scores(self, sums: np.ndarray) -> np.ndarray:
        """[...] from [..., counts], which are `statistics` summed over lines."""
        return _scores(self._metric, sums)

    def line_scores(self, statistics: np.ndarray) -> np.ndarray:
        """Sentence BLEU or chrF, from `statistics`."""
        return _scores(self._sentence_bleu if self.name == "bleu" else self._metric, statistics)

    def sentence_scores(self, outputs: Sequence[str], line: int) -> np.ndarray:
        """From 0 to 100, for several outputs that answer one line. All are 0 if its references are blank."""
        references = [lines[line] for lines in self._columns if lines[line].strip()]
        distinct = list(dict.fromkeys(outputs))
        if not references or not distinct:
            scores = np.zeros(len(distinct))
        elif self.name == "bleu":
            scores = self.line_scores(self.statistics(distinct, [line] * len(distinct)))
        else:
            scores = np.max(pairwise_chrf(self._prepared(distinct), references), axis=1)
        by_text = dict(zip(distinct, scores.tolist(), strict=True))
        return np.array([by_text[text] for text in outputs])

    @cached_property
    def _sentence_bleu(self) -> Any:
        """Without `effective_order`, a line of under four words would score 0."""
        metric: Any = copy.copy(self._metric)
        metric.effective_order = True
        return metric

    def warn_if_tokenized(self, lines: Sequence[str], name: str) -> None:
        if self._expects_raw_text and _is_tokenized(self._prepared(lines)):
            self._expects_raw_text = False  # One warning is enough.
            log.warning(
                "%s has tokenized periods or commas (' .') and the references do not, which may hurt "
                "BLEU; it looks like you forgot to detokenize it",
                name,
            )

    def _prepared(self, lines: Sequence[str]) -> list[str]:
        return list(map(clean, running_text(lines, self.markup)))


def pairwise_chrf(texts: Sequence[str], references: Sequence[str], beta: float = 2.0) -> np.ndarray:
    """[texts, references]: sentence chrF from 0 to 100, as sacrebleu gives it but far faster."""
    import fastchrf

    return np.array(fastchrf.pairwise_chrf([encodable(texts)], [encodable(references)], beta=beta)[0])


def encodable(texts: Sequence[str]) -> list[str]:
    """For fastchrf, which takes only valid UTF-8."""
    return [clean(text).encode(errors="replace").decode() for text in texts]


def _scores(metric: Any, counts: np.ndarray) -> np.ndarray:
    rows = counts.reshape(-1, counts.shape[-1]).astype(np.int64).tolist()
    return np.reshape([metric._compute_score_from_stats(row).score for row in rows], counts.shape[:-1])


def _without_blanks(columns: Sequence[Sequence[str]]) -> list[Any]:
    """A blank reference is a missing one, None to sacrebleu, which needs one on each line all the same."""
    lines = [
        [text if text.strip() else None for text in texts] if "".join(texts).strip() else texts
        for texts in zip(*columns, strict=True)
    ]
    return list(zip(*lines, strict=True))


def _bleu(references: list[Any], asked: str | None, some: Sequence[str]) -> Any:
    from sacrebleu.metrics import BLEU

    tokenizer = asked or _tokenizer_for(" ".join(some))
    try:
        # sacrebleu's own warning, which `force` turns off, is also given when both sides are tokenized.
        return BLEU(references=references, tokenize=tokenizer, force=True)
    except RuntimeError as error:  # A tokenizer's missing extra; the message has its install command.
        if asked:
            raise InputError(f"--bleu_tokenizer {asked}: {' '.join(str(error).split())}") from error
    log.warning(
        "the references' script needs the tokenizer %s, which is not installed, so BLEU counts characters; "
        "run `pip install 'sacrebleu[%s]'`, or choose with --bleu_tokenizer",
        *(tokenizer, tokenizer[:2]),
    )
    return BLEU(references=references, tokenize="char", force=True)


def _tokenizer_for(text: str) -> str:
    """sacrebleu's choice for the language that the script shows, or `char` for other unspaced scripts."""
    if text.isascii():
        return "13a"
    import regex  # The standard library knows no scripts.

    counts = {tokenizer: len(regex.findall(script, text)) for tokenizer, script in _SCRIPTS.items()}
    # Names in Latin letters are long beside these characters, so a fifth is most of the words.
    if sum(counts.values()) <= 0.2 * sum(map(str.isalpha, text)):
        return "13a"
    if counts["ja-mecab"] > 0.1 * counts["zh"]:  # Japanese writes Han too.
        counts["ja-mecab"] += counts.pop("zh")
    return max(counts, key=counts.__getitem__)


def _is_tokenized(lines: Sequence[str]) -> bool:
    """sacrebleu asks for 100 such lines, which a short file cannot have."""
    return sum(map(bool, map(_SPACED_STOP.search, lines))) >= min(100, len(lines) / 4)


def _is_raw(lines: Sequence[str]) -> bool:
    attached, spaced = (sum(map(bool, map(stop.search, lines))) for stop in (_ATTACHED_STOP, _SPACED_STOP))
    return attached > max(spaced, len(lines) / 10)
