"""A batch's tokens as arrays of numbers.

Making a Python string for every token would take most of a selection's time, so tokens are found and
compared as bytes of one buffer. The comparison is exact: hashes only suggest which tokens to compare.
"""

import copy
import functools

import numpy as np

from onmt_postens.selection.batch import Batch
from onmt_postens.selection.tokens import Tokenizer, spaced_lines

# White space becomes 0 and capitals become small. NUL moves to a value that UTF-8 never uses.
_FOLD_ASCII = b"\xff" + bytes(0 if b < 128 and chr(b).isspace() else b for b in range(1, 256)).lower()
# Entry N masks all but the first N bytes of a little-endian integer.
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], dtype=np.uint64)
_MIX = np.uint64(0x9E3779B97F4A7C15)
_HASH_ROUNDS = 4


class Bags:
    """Every token of a batch, in order. A term is one word on one line; each line's terms are consecutive."""

    @classmethod
    def of(cls, batch: Batch, tokenizer: Tokenizer) -> "Bags":
        return batch.once(("bags", tokenizer), lambda whole: cls(whole, tokenizer), cls._only)

    def __init__(self, batch: Batch, tokenizer: Tokenizer) -> None:
        raw = spaced_lines(batch.texts, tokenizer).encode("utf-8", "surrogatepass")
        # The zeros give the first and last tokens an edge, and let `_spellings` read 16 bytes from any start.
        self._buffer = b"\0" + raw.translate(_FOLD_ASCII) + bytes(17)
        in_token = np.frombuffer(self._buffer, dtype=np.uint8) != 0
        edges = np.flatnonzero(in_token[1:] != in_token[:-1])  # Before a token, at its last byte, and so on.
        self._starts = edges[0::2] + 1  # [tokens]
        self._lengths = edges[1::2] - edges[0::2]  # [tokens]
        breaks = np.flatnonzero(np.frombuffer(raw, dtype=np.uint8) == ord("\n")) + 1

        #: Candidate N holds the tokens from `token_bounds[N]` up to `token_bounds[N + 1]`.
        self.token_bounds = np.concatenate(([0], np.searchsorted(self._starts, breaks), [len(self._starts)]))
        #: Each token's candidate.
        self.rows = np.repeat(np.arange(len(batch.texts)), np.diff(self.token_bounds))
        line_bounds = self.token_bounds[batch.bounds]
        lines = np.repeat(np.arange(len(batch.sizes), dtype=np.uint64), np.diff(line_bounds))
        representatives = _representatives(lines, *self._spellings())
        # One token for each term: the one that stands for its equals.
        self._examples = np.flatnonzero(representatives == np.arange(len(representatives)))
        numbers = np.empty(len(representatives), dtype=np.intp)
        numbers[self._examples] = np.arange(len(self._examples))
        #: Each token's term.
        self.terms = numbers.take(representatives)
        #: Line N holds the terms from `term_bounds[N]` up to `term_bounds[N + 1]`.
        self.term_bounds = np.searchsorted(self._examples, line_bounds)

    @functools.cached_property
    def words(self) -> list[str]:
        """Each term's folded spelling."""
        joined = b" ".join(self._bytes(self._examples)).replace(b"\xff", b"\0")
        return joined.decode("utf-8", "surrogatepass").split()

    @functools.cached_property
    def squared_norms(self) -> np.ndarray:
        """Each candidate's sum of squared word counts."""
        # A word that occurs k times is k tokens that each have k equals.
        representatives = _representatives((self.rows * len(self._examples) + self.terms).astype(np.uint64))
        equals = np.bincount(representatives).take(representatives)
        return np.bincount(self.rows, weights=equals, minlength=len(self.token_bounds) - 1)

    def _only(self, _batch: Batch, kept: np.ndarray) -> "Bags":
        part, sizes = copy.copy(self), np.diff(self.token_bounds)[kept]
        terms, is_used = self.terms[kept.take(self.rows)], np.zeros(len(self._examples), bool)
        is_used[terms] = True
        before = np.concatenate(([0], np.cumsum(is_used)))
        part.terms, part.term_bounds, part._examples = (
            before.take(terms),
            before[self.term_bounds],
            self._examples[is_used],
        )
        part.rows, part.token_bounds = (
            np.arange(len(sizes)).repeat(sizes),
            np.concatenate(([0], np.cumsum(sizes))),
        )
        part.squared_norms = self.squared_norms[kept]
        vars(part).pop("words", None)
        return part

    def _spellings(self) -> tuple[np.ndarray, np.ndarray]:
        """Two integers a token that are equal just when the tokens are: bytes 0 to 7, and 8 to 15."""
        # Overlapping views: windows[i] is the 8 bytes from position i on, as one integer.
        windows: np.ndarray = np.ndarray(
            len(self._buffer) - 7, dtype="<u8", buffer=self._buffer, strides=(1,)
        )
        head = windows[self._starts] & _FIRST_BYTES.take(self._lengths, mode="clip")
        tail = np.zeros_like(head)
        long = np.flatnonzero(self._lengths > 8)
        tail[long] = windows[self._starts[long] + 8] & _FIRST_BYTES.take(self._lengths[long] - 8, mode="clip")
        # Still longer tokens are numbered instead, under a head of 0, which no other token has.
        longer = long[self._lengths[long] > 16]
        numbers: dict[bytes, int] = {}
        head[longer] = 0
        tail[longer] = [numbers.setdefault(token, len(numbers)) for token in self._bytes(longer)]
        return head, tail

    def _bytes(self, tokens: np.ndarray) -> list[bytes]:
        starts = self._starts[tokens]
        spans = zip(starts.tolist(), (starts + self._lengths[tokens]).tolist(), strict=True)
        return [self._buffer[start:stop] for start, stop in spans]


def _representatives(*keys: np.ndarray, rounds: int = _HASH_ROUNDS) -> np.ndarray:
    """For each position, one position with the same value in every key: the same one for all its equals.

    All positions are written to a hash table at once. Whichever stays in a slot stands for its equals; those
    that lost their slot to another value try again among themselves.
    """
    count = len(keys[0])
    if count < 64 or not rounds:
        seen: dict[tuple[int, ...], int] = {}
        values = zip(*(key.tolist() for key in keys), strict=True)
        return np.array([seen.setdefault(value, place) for place, value in enumerate(values)], dtype=np.intp)
    hashes = (keys[0] + np.uint64(rounds)) * _MIX
    for key in keys[1:]:
        hashes ^= hashes >> np.uint64(29)
        hashes += key
        hashes *= _MIX
    bits = count.bit_length() + 1
    slots = (hashes >> np.uint64(64 - bits)).view(np.int64)
    table = np.empty(1 << bits, dtype=np.int32)
    table[slots] = np.arange(count, dtype=np.int32)
    representatives = table.take(slots).astype(np.intp)
    differs = np.zeros(count, dtype=bool)
    for key in keys:
        differs |= key.take(representatives) != key
    lost = np.flatnonzero(differs)
    representatives[lost] = lost[_representatives(*(key[lost] for key in keys), rounds=rounds - 1)]
    return representatives
