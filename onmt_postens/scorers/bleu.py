"""BLEU, with the tokenizer that the references' script needs."""

import copy
import logging
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.options import Option
from onmt_postens.scorers.translation import SacrebleuScorer, scores_of
from onmt_postens.spelling import spelled

#: sacrebleu's tokenizers that need no download.
_TOKENIZERS = ("13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab")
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


class Bleu(SacrebleuScorer):
    name, title = "bleu", "BLEU"
    options = {"bleu_tokenizer": Option("default: by the references' script", _TOKENIZERS)}
    has_switch = True

    _tokenizer: str | None = None
    _expects_raw_text = False

    def adapt(self, references: Sequence[str]) -> None:
        self._expects_raw_text = _is_raw(references)
        asked = self.given.get("bleu_tokenizer")
        tokenizer = asked or _tokenizer_for(" ".join(references))
        if tokenizer != self._tokenizer:
            self._tokenizer, self.metric = tokenizer, _bleu(tokenizer, is_asked=bool(asked))

    def build(self) -> Any:
        return _bleu(_TOKENIZERS[0], is_asked=False)

    def line_scores(self, statistics: np.ndarray) -> np.ndarray:
        """Without `effective_order`, a line of under four words would score 0."""
        metric = copy.copy(self.metric)
        metric.effective_order = True
        return scores_of(metric, statistics)

    def warn_if_misread(self, texts: Sequence[str], name: str) -> None:
        if self._expects_raw_text and _is_tokenized(texts):
            self._expects_raw_text = False  # One warning is enough.
            log.warning(
                "%s has tokenized periods or commas (' .') and the references do not, which may hurt "
                "BLEU; it looks like you forgot to detokenize it",
                name,
            )


def _bleu(tokenizer: str, *, is_asked: bool) -> Any:
    from sacrebleu.metrics import BLEU

    try:
        # sacrebleu's own warning, which `force` turns off, is also given when both sides are tokenized.
        return BLEU(tokenize=tokenizer, force=True)
    except RuntimeError as error:  # A tokenizer's missing extra; the message has its install command.
        if is_asked:
            raise InputError(
                f"{spelled('bleu_tokenizer')} {tokenizer}: {' '.join(str(error).split())}"
            ) from error
    log.warning(
        "the references' script needs the tokenizer %s, which is not installed, so BLEU counts characters; "
        f"run `pip install 'sacrebleu[%s]'`, or choose with {spelled('bleu_tokenizer')}",
        *(tokenizer, tokenizer[:2]),
    )
    return BLEU(tokenize="char", force=True)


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
