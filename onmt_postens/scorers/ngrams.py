"""The one n-gram counter, for ROUGE-N, BLEU and chrF, as metrics and as kernels.

The second "the" of a text counts as another n-gram than the first. A text then holds each n-gram once or not
at all, and the clipped matches of two texts are the dot product of two such vectors.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from onmt_postens.scorers.texts import Texts

#: Cells of the table of which text holds which n-gram that are held at once.
_MOST_CELLS = 1 << 24
#: Pairs of texts that are compared at once, where they are on several lines.
_MOST_PAIRS = 1 << 15

#: For each order from 1: the matches, and how many n-grams the text and the reference have.
Counts = Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]


class Ngrams:
    """The occurrences of one order's n-grams, from the unigrams on. All arrays are [occurrences].

    Texts share n-grams only within their group, such as a line. Occurrences are sorted by group, n-gram and
    position.
    """

    def __init__(self, texts: Texts, groups: np.ndarray) -> None:
        self.order = 1
        self._vocabulary_size = texts.vocabulary_size
        self._row_of = np.arange(len(texts.lengths)).repeat(texts.lengths)
        self._following = np.append(texts.words[1:], -1)
        self._following[(texts.starts + texts.lengths - 1)[texts.lengths > 0]] = -1
        self._counting = np.arange(len(texts.words))
        self._sort(groups.repeat(texts.lengths), texts.words, self._counting)

    def lengthen(self, kept: np.ndarray | bool = True) -> None:
        """On to the next order. Only the `kept` occurrences grow: what no other text has cannot match."""
        words = self._following.take(self.ends)
        growing = np.flatnonzero(kept & (words >= 0))
        self.order += 1
        self._sort(self.firsts.take(growing), words.take(growing), self.ends.take(growing) + 1)

    def _sort(self, prefixes: np.ndarray, words: np.ndarray, ends: np.ndarray) -> None:
        keys, bits = prefixes * self._vocabulary_size + words, len(self._counting).bit_length()
        if int(keys.max(initial=0)).bit_length() + bits < 64:  # Sorting values is several times faster.
            keys = np.sort(keys << bits | ends)
            keys, ends = keys >> bits, keys & (1 << bits) - 1
        else:
            order = keys.argsort(kind="stable")
            keys, ends = keys[order], ends[order]
        #: Where its last word stands among all the words.
        self.ends = ends
        #: The text that it is in.
        self.rows = self._row_of.take(ends)
        places, is_first = self._counting[: len(keys)], np.ones(len(keys), bool)
        np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
        #: The place of its n-gram's first occurrence in the group, which stands for the n-gram.
        self.firsts = np.maximum.accumulate(places * is_first)
        is_first[1:] |= self.rows[1:] != self.rows[:-1]
        #: How often the same n-gram came before in the same text.
        self.repeats = places - np.maximum.accumulate(places * is_first)
        #: One number for each n-gram and its `repeats`, below the number of occurrences.
        self.ids = self.firsts + self.repeats


def hits_against(texts: Texts, groups: np.ndarray, sets: np.ndarray, orders: int) -> np.ndarray:
    """[sets, texts, orders]: each text's clipped matches with each set of references in its group.

    `sets` are [sets, texts], true for a reference. Within a set, the highest count of an n-gram clips it.
    """
    hits = np.empty((*sets.shape, orders), np.int64)
    ngrams = Ngrams(texts, groups)
    for order in range(orders):
        held = np.zeros((len(sets), len(ngrams.ids)), bool)
        for own_hits, own_held, is_reference in zip(hits, held, sets, strict=True):
            own_held[ngrams.ids[is_reference.take(ngrams.rows)]] = True
            own_hits[:, order] = np.bincount(ngrams.rows, own_held.take(ngrams.ids), len(groups))
        if order + 1 < orders:
            ngrams.lengthen(held.any(axis=0).take(ngrams.firsts))
    return hits


def pairwise(
    lines: Sequence[Sequence[str]],
    orders: Mapping[Callable[[list[str]], Texts], int],
    score: Callable[[Counts], np.ndarray],
    characters_at_once: int,
) -> Iterator[np.ndarray]:
    """For each line, the score of text i with text j for its reference. Short lines share a pass.

    `orders` says how many are counted for each way of cutting the texts.
    """
    sizes = np.array(list(map(len, lines)), int)
    for part in _passes(lines, characters_at_once):
        texts = [text for line in lines[part] for text in line]
        counts = (_pairwise_counts(cut(texts), sizes[part], most) for cut, most in orders.items())
        scores = score(itertools.chain.from_iterable(counts))
        yield from (own[:size, :size] for own, size in zip(scores, sizes[part].tolist(), strict=True))


def _passes(lines: Sequence[Sequence[str]], most_characters: int) -> Iterator[slice]:
    """Lines of a pass are padded to the largest, so a large one goes alone."""
    start = characters = height = 0
    for place, line in enumerate(lines):
        height = max(height, len(line))
        if place > start and (characters > most_characters or (place + 1 - start) * height**2 > _MOST_PAIRS):
            yield slice(start, place)
            start, characters, height = place, 0, len(line)
        characters += sum(map(len, line))
    if lines:
        yield slice(start, len(lines))


def _pairwise_counts(texts: Texts, sizes: np.ndarray, orders: int) -> Counts:
    """The matches are [lines, texts, texts], padded to the largest line."""
    groups, height = np.arange(len(sizes)).repeat(sizes), int(sizes.max())
    places = np.arange(len(groups)) - (np.cumsum(sizes) - sizes)[groups]
    ngrams = Ngrams(texts, groups)
    for order in range(1, orders + 1):
        # An n-gram that one text alone holds adds only to that text's match with itself.
        is_shared = np.bincount(ngrams.ids, minlength=len(ngrams.ids)) > 1
        before = np.concatenate([[0], np.cumsum(is_shared)])
        shared = np.flatnonzero(is_shared.take(ngrams.ids))
        columns, rows = before.take(ngrams.ids.take(shared)), ngrams.rows.take(shared)
        bounds = before[np.searchsorted(groups.take(ngrams.rows), np.arange(len(sizes) + 1))]
        hits = _products(columns, places.take(rows), bounds, height)
        totals = np.zeros((len(sizes), height))
        hits[groups, places, places] = totals[groups, places] = texts.ngram_totals(order)
        yield hits, totals[:, :, None], totals[:, None, :]
        if order < orders:
            ngrams.lengthen(is_shared.take(ngrams.firsts))


def _products(columns: np.ndarray, places: np.ndarray, bounds: np.ndarray, height: int) -> np.ndarray:
    """Line N has the columns from `bounds[N]`. Single precision is exact up to 16 million matches."""
    hits = np.zeros((len(bounds) - 1, height, height), np.float32)
    cells, step = columns * height + places, max(1, _MOST_CELLS // height)
    for first in range(0, bounds[-1], step):
        holds = np.zeros((min(step, bounds[-1] - first), height), np.float32)
        own = cells if step >= bounds[-1] else cells[columns // step == first // step] - first * height
        holds.reshape(-1)[own] = 1
        edges = np.maximum(bounds - first, 0).tolist()
        for line, start, stop in zip(hits, edges, edges[1:], strict=False):
            line += holds[start:stop].T @ holds[start:stop]
    return hits
