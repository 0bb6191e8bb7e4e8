"""Word error rate, as jiwer gives it: words are what spaces part, and case and punctuation count."""

from collections.abc import Sequence

import numpy as np

from onmt_postens.scorers.scorer import Line, Scorer


class Wer(Scorer):
    name, title = "wer", "WER"
    lower_is_better = True

    def statistics(self, texts: Sequence[str], lines: Sequence[Line]) -> np.ndarray:
        return np.array([_errors(text, line) for text, line in zip(texts, lines, strict=True)])


def _errors(text: str, line: Line) -> tuple[int, int]:
    """The edits, and the reference's words. Of several references, the one with the lowest rate counts."""
    from rapidfuzz.distance import Levenshtein  # `select` would start 5% slower.

    words = text.split()
    counts = [(Levenshtein.distance(words, each), len(each)) for each in map(str.split, line.references)]
    return min(counts, key=lambda count: count[0] / max(count[1], 1))
