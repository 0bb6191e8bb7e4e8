"""Candidates as vectors, and the cosines between them. A vector of zeros has cosine 0 with everything."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.files.words import WordVectors
from onmt_postens.selection.bags import Bags
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.tokens import Tokenizer
from onmt_postens.spelling import spelled

# Above this many cells counts are kept sparse.
_DENSE_CELLS = 1 << 22

log = logging.getLogger(__name__)


class Features(Protocol):
    """A way to turn candidates into vectors."""

    def cosine_sums(self, batch: Batch, votes: np.ndarray | float = 1.0) -> np.ndarray:
        """Each candidate's cosines with its whole line, summed by the others' votes, in linear time."""
        ...

    def cosines(self, batch: Batch) -> Iterator[tuple[np.ndarray, int]]:
        """For each line, the (candidates, candidates) matrix of cosines, and the vectors' dimension."""
        ...


class BagOfWords:
    """Raw word counts."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def cosine_sums(self, batch: Batch, votes: np.ndarray | float = 1.0) -> np.ndarray:
        bags = Bags.of(batch, self._tokenizer)
        scale = _inverse(np.sqrt(bags.squared_norms))
        unit_sum = np.bincount(bags.terms, weights=(scale * votes).take(bags.rows))
        return scale * np.bincount(bags.rows, weights=unit_sum.take(bags.terms), minlength=len(scale))

    def cosines(self, batch: Batch) -> Iterator[tuple[np.ndarray, int]]:
        return count_cosines(batch, Bags.of(batch, self._tokenizer))


class MeanEmbedding:
    """The mean of the known words' vectors."""

    def __init__(self, tokenizer: Tokenizer, vectors: WordVectors) -> None:
        self._tokenizer, self._vectors = tokenizer, vectors
        self._warned = False

    def cosine_sums(self, batch: Batch, votes: np.ndarray | float = 1.0) -> np.ndarray:
        units = self._units(batch)
        sums = np.add.reduceat((units.T * votes).T, batch.bounds[:-1])
        return np.einsum("cd,cd->c", units, sums[batch.line_of])

    def cosines(self, batch: Batch) -> Iterator[tuple[np.ndarray, int]]:
        units = self._units(batch)
        return ((units[a:b] @ units[a:b].T, units.shape[1]) for a, b in batch.spans())

    def _units(self, batch: Batch) -> np.ndarray:
        """(candidates, dimension), each row of length 1 or 0."""
        from scipy.sparse import csr_matrix

        bags = Bags.of(batch, self._tokenizer)
        wanted = list(dict.fromkeys(bags.words))
        found = self._vectors.lookup(wanted)
        # Row 0 is all zeros, for the unknown words.
        rows = {word: row for row, word in enumerate(found, 1)}
        table = np.zeros((len(found) + 1, len(next(iter(found.values()), [0]))))
        if found:
            table[1:] = list(found.values())
        if not np.isfinite(table).all():
            word = next(word for word, row in rows.items() if not np.isfinite(table[row]).all())
            raise InputError(
                f"{spelled('embeddings')}: the vector of {word!r} holds NaN or infinity; use other vectors"
            )
        tokens = np.array([rows.get(word, 0) for word in bags.words], dtype=np.intp).take(bags.terms)
        if not self._warned and np.count_nonzero(tokens) < len(tokens) / 4:
            self._warned = True
            unknown = ", ".join([repr(word[:30]) for word in wanted if word not in found][:3])
            log.warning(
                f"most words have no vector (%s); check {spelled('embeddings')} and {spelled('tokenizer')}",
                unknown,
            )
        counts = csr_matrix((np.ones(len(tokens)), tokens, bags.token_bounds), (len(batch.texts), len(table)))
        sums = counts @ table
        return sums * _inverse(np.linalg.norm(sums, axis=1))[:, None]


def count_cosines(
    batch: Batch, bags: Bags, weights: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, int]]:
    """`Features.cosines` of word counts, each multiplied by its term's weight if `weights` is given."""
    values = np.ones(len(bags.terms)) if weights is None else weights.take(bags.terms)
    places = bags.rows - batch.bounds[batch.line_of[bags.rows]]
    height, terms = int(batch.sizes.max()), int(bags.term_bounds[-1])
    # [terms, places on a line], for all the lines at once.
    counts: Any
    if is_dense := height * terms <= _DENSE_CELLS:
        counts = np.bincount(bags.terms * height + places, values, terms * height).reshape(terms, height)
    else:
        from scipy.sparse import csr_matrix

        counts = csr_matrix((values, (bags.terms, places)), (terms, height))
    for size, (start, stop) in zip(
        batch.sizes.tolist(), itertools.pairwise(bags.term_bounds.tolist()), strict=True
    ):
        own = counts[start:stop, :size]
        if not is_dense and size * (stop - start) <= _DENSE_CELLS:
            own = own.toarray()
        products = own.T @ own
        products = products if isinstance(products, np.ndarray) else products.toarray()
        scale = np.maximum(products.diagonal(), 1e-300) ** -0.5
        yield products * (scale[:, None] * scale), stop - start


def stacked(matrices: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Those of neighbouring lines of one size, as [lines, candidates, candidates]."""
    return (np.array(list(alike)) for _, alike in itertools.groupby(matrices, len))


def _inverse(norms: np.ndarray) -> np.ndarray:
    return np.divide(1.0, norms, out=np.zeros(len(norms)), where=norms > 0)
