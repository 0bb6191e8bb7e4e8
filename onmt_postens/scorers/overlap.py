"""Longest common subsequences of texts, over word numbers, for ROUGE-L."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from onmt_postens.scorers.texts import Texts

#: How many columns of the table, and how many words' masks, are held at once. Each has a bit a word.
_HELD = 256

#: For a word, a bit at each of its positions in a reference sentence.
Masks = Callable[[int], int]


def lcs_lengths(outputs: Texts, references: Texts) -> np.ndarray:
    """The length of each output's longest common subsequence with the reference beside it: [texts]."""
    from rapidfuzz.distance import LCSseq  # `select` would start 5% slower.

    return np.fromiter(map(LCSseq.similarity, outputs.lists(), references.lists()), float)


def union_lcs_hits(
    output: Sequence[Sequence[int]], reference: Sequence[Sequence[int]], allowed: Counter[int]
) -> int:
    """Summary-level hits (Lin 2004, section 3.2), each word counting no more often than `allowed` says."""
    if len(output) == len(reference) == 1:
        from rapidfuzz.distance import LCSseq

        return LCSseq.similarity(output[0], reference[0])
    holders = defaultdict(list)  # For each word, the output's sentences that hold it.
    for sentence in dict.fromkeys(map(tuple, output)):
        for word in set(sentence):
            holders[word].append(sentence)
    hits: Counter[int] = Counter()
    for sentence, times in Counter(map(tuple, reference)).items():
        for position in _union_positions(sentence, holders):
            hits[sentence[position]] += times
    return (hits & allowed).total()


def _union_positions(reference: Sequence[int], holders: dict[int, list[tuple[int, ...]]]) -> set[int]:
    """Only a sentence that holds a word not yet matched can add to the union, so few pairs are tried."""
    masks = _masks(reference)
    untried = {word: iter(holders.get(word, ())) for word in reference}
    tried = set()
    matched: set[int] = set()
    for position, word in enumerate(reference):
        while position not in matched and (sentence := next(untried[word], None)):
            if id(sentence) not in tried:
                tried.add(id(sentence))
                matched.update(_lcs_positions(reference, masks, sentence))
    return matched


def _masks(sentence: Sequence[int]) -> Masks:
    if len(sentence) <= 16 * _HELD:
        masks: dict[int, int] = defaultdict(int)
        for position, word in enumerate(sentence):
            masks[word] |= 1 << position
        return masks.__getitem__
    words = np.array(sentence, np.int32)

    @functools.lru_cache(_HELD)
    def mask(word: int) -> int:
        return int.from_bytes(np.packbits(words == word, bitorder="little").tobytes(), "little")

    return mask


def _lcs_positions(reference: Sequence[int], masks: Masks, output: Sequence[int]) -> Iterator[int]:
    """Where in `reference` one longest common subsequence lies. Which one matters to the union.

    The way back needs every column of the table. Only the one before each block of words is kept, and a
    block's are worked out again when their turn comes.
    """
    blocks = [output[start : start + _HELD] for start in range(0, len(output), _HELD)]
    ahead = (1 << len(reference)) - 1  # The positions that the way back has not passed.
    before = [ahead]
    for block in blocks[:-1]:
        before.append(_columns(before[-1], block, masks, ahead)[-1])
    for block in reversed(blocks):
        columns = _columns(before.pop() & ahead, block, masks, ahead)
        for word in reversed(block):
            # Pass the positions that neither hold this word nor add to the subsequence.
            position = ((masks(word) | ~columns.pop()) & ahead).bit_length() - 1
            if position < 0:
                return
            if reference[position] == word:
                yield position
                position -= 1
            ahead = (1 << position + 1) - 1


def _columns(column: int, words: Sequence[int], masks: Masks, ones: int) -> list[int]:
    """The column after each word. Its bit i is set when reference[i] adds nothing to the subsequence."""
    columns = []
    for word in words:
        if matches := column & masks(word):
            column = ((column + matches) | (column - matches)) & ones
        columns.append(column)
    return columns
