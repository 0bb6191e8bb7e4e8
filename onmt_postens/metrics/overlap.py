"""Longest common subsequences of texts, over word numbers, for ROUGE-L."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import LCSseq

from onmt_postens.metrics.ngrams import Texts


def lcs_lengths(outputs: Texts, references: Texts) -> np.ndarray:
    """The length of each output's longest common subsequence with the reference beside it: [texts]."""
    return np.fromiter(map(LCSseq.similarity, outputs.lists(), references.lists()), float)


def union_lcs_hits(
    output: Sequence[Sequence[int]], reference: Sequence[Sequence[int]], allowed: Counter[int]
) -> int:
    """Summary-level hits (Lin 2004, section 3.2), each word counting no more often than `allowed` says."""
    hits: Counter[int] = Counter()
    for sentence in reference:
        masks: dict[int, int] = {}  # For each word, a bit at each of its positions.
        for position, word in enumerate(sentence):
            masks[word] = masks.get(word, 0) | 1 << position
        matched = {position for other in output for position in _lcs_positions(sentence, masks, other)}
        hits.update(sentence[position] for position in matched)
    return (hits & allowed).total()


def _lcs_positions(reference: Sequence[int], masks: dict[int, int], output: Sequence[int]) -> list[int]:
    """Where in `reference` one longest common subsequence lies. Which one matters to the union."""
    # Bit i of column j is set when reference[i] adds nothing to the subsequence shared with output[:j].
    ones = (1 << len(reference)) - 1
    columns = [ones]
    for word in output:
        column = columns[-1]
        matches = column & masks.get(word, 0)
        columns.append(((column + matches) | (column - matches)) & ones)
    positions = []
    i, j = len(reference) - 1, len(output) - 1
    while i >= 0 and j >= 0:
        if reference[i] == output[j]:
            positions.append(i)
            i, j = i - 1, j - 1
        elif columns[j + 1] >> i & 1:
            i -= 1
        else:
            j -= 1
    return positions
