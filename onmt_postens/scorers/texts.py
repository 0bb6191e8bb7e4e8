"""Many texts as one array of numbers, so that numpy can count over them all at once."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Texts:
    words: np.ndarray  # [sum of lengths], numbers from 0
    lengths: np.ndarray  # [texts]

    @classmethod
    def numbered(cls, texts: Sequence[Sequence[Hashable]]) -> "Texts":
        """From lists of words, which are numbered as they are met."""
        return cls(_numbers(itertools.chain.from_iterable(texts))[0], _lengths(texts))

    @classmethod
    def cut(cls, texts: Sequence[str], tokens_of: Callable[[str], Sequence[str]]) -> "Texts":
        """For a tokenizer that works within words, and so need see each distinct word only once."""
        split = list(map(str.split, texts))
        words, vocabulary = _numbers(itertools.chain.from_iterable(split))
        tokens = cls.numbered(list(map(tokens_of, vocabulary))).take(words)
        ends = np.concatenate([[0], np.cumsum(tokens.lengths)])[np.cumsum(_lengths(split))]
        return cls(tokens.words, np.diff(ends, prepend=0))

    @classmethod
    def of_characters(cls, texts: Sequence[str]) -> "Texts":
        points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)
        return cls(points.astype(np.int64), _lengths(texts))

    @property
    def vocabulary_size(self) -> int:
        """A number above every word's."""
        return int(self.words.max(initial=0)) + 1

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def take(self, rows: np.ndarray) -> "Texts":
        """The texts at `rows`, which may repeat."""
        lengths = self.lengths[rows]
        return Texts(self.words[joined_ranges(self.starts[rows], lengths)], lengths)

    def lists(self) -> list[list[int]]:
        words = self.words.tolist()
        bounds = [*self.starts.tolist(), len(words)]
        return [words[start:stop] for start, stop in itertools.pairwise(bounds)]

    def then(self, others: "Texts") -> "Texts":
        return Texts(
            np.concatenate([self.words, others.words]), np.concatenate([self.lengths, others.lengths])
        )

    def ngram_totals(self, order: int) -> np.ndarray:
        """How many n-grams of that order each text has: [texts]."""
        return np.maximum(self.lengths - (order - 1), 0)


def joined_ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Ranges end to end: the starts [7, 2] and the sizes [2, 3] give [7, 8, 2, 3, 4]."""
    starts_in_result = np.cumsum(sizes) - sizes
    return np.arange(sizes.sum()) + np.repeat(starts - starts_in_result, sizes)


def parts(sizes: np.ndarray, most: int) -> Iterator[slice]:
    """Consecutive items, whose sizes add up to about `most`."""
    starts = np.flatnonzero(np.diff(np.cumsum(sizes + 1) // most, prepend=-1)).tolist()
    return itertools.starmap(slice, itertools.pairwise([*starts, len(sizes)]))


def _numbers(words: Iterable[Hashable]) -> tuple[np.ndarray, list]:
    """Each word's number, and the distinct words."""
    numbers: dict[Hashable, int] = defaultdict(itertools.count().__next__)
    return np.fromiter(map(numbers.__getitem__, words), np.int64), list(numbers)


def _lengths(texts: Sequence[Sequence[Hashable]]) -> np.ndarray:
    return np.fromiter(map(len, texts), np.int64, len(texts))
