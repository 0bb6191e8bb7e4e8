"""Sums over each line, for values that stand line after line."""

import numpy as np


class Lines:
    """Made from each value's line number, in rising order. Lines without a value are not counted."""

    def __init__(self, numbers: np.ndarray) -> None:
        is_first = np.diff(numbers, prepend=-1) > 0
        #: Each value's line, from 0.
        self.of = np.cumsum(is_first) - 1
        self.starts = np.flatnonzero(is_first)  # [lines]
        self.sizes = np.diff(self.starts, append=len(numbers))
        self.numbers = numbers[self.starts]

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts)

    def means(self, values: np.ndarray) -> np.ndarray:
        return (self.sums(values).T / self.sizes).T

    def highest(self, values: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(values, self.starts)

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Each value less its line's mean. Selection compares only the candidates of one line."""
        return values - self.means(values)[self.of]

    def shares(self, values: np.ndarray) -> np.ndarray:
        """Each value over its line's sum."""
        return values / self.sums(values)[self.of]

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self.starts[1:])
