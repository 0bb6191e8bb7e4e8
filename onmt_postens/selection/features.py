"""Candidates as vectors, and the cosines between them. A vector of zeros has cosine 0 with everything."""

import logging
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.files.words import WordVectors
from onmt_postens.selection.bags import Bags
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.tokens import Tokenizer
from onmt_postens.spelling import spelled

# Above this many cells a line's counts are kept sparse.
_DENSE_CELLS = 1 << 20

log = logging.getLogger(__name__)


class Features(Protocol):
    """A way to turn candidates into vectors."""

    def cosine_sums(self, batch: Batch) -> np.ndarray:
        """Each candidate's summed cosine with all on its line, itself included, in linear time."""
        ...

    def cosines(self, batch: Batch) -> Iterator[tuple[np.ndarray, int]]:
        """For each line, the (candidates, candidates) matrix of cosines, and the vectors' dimension."""
        ...


class BagOfWords:
    """Raw word counts."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def cosine_sums(self, batch: Batch) -> np.ndarray:
        bags = Bags(batch, self._tokenizer)
        scale = _inverse(np.sqrt(bags.squared_norms()))
        unit_sum = np.bincount(bags.terms, weights=scale.take(bags.rows))
        return scale * np.bincount(bags.rows, weights=unit_sum.take(bags.terms), minlength=len(scale))

    def cosines(self, batch: Batch) -> Iterator[tuple[np.ndarray, int]]:
        return count_cosines(Bags(batch, self._tokenizer))


class MeanEmbedding:
    """The mean of the known words' vectors."""

    def __init__(self, tokenizer: Tokenizer, vectors: WordVectors) -> None:
        self._tokenizer, self._vectors = tokenizer, vectors
        self._warned = False

    def cosine_sums(self, batch: Batch) -> np.ndarray:
        units = self._units(batch)
        return np.concatenate([units[a:b] @ units[a:b].sum(axis=0) for a, b in batch.spans()])

    def cosines(self, batch: Batch) -> Iterator[tuple[np.ndarray, int]]:
        units = self._units(batch)
        return ((units[a:b] @ units[a:b].T, units.shape[1]) for a, b in batch.spans())

    def _units(self, batch: Batch) -> np.ndarray:
        """(candidates, dimension), each row of length 1 or 0."""
        from scipy.sparse import csr_matrix

        bags = Bags(batch, self._tokenizer)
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


def count_cosines(bags: Bags, weights: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, int]]:
    """`Features.cosines` of word counts, each multiplied by its term's weight if `weights` is given."""
    token_bounds, term_bounds = bags.token_bounds[bags.batch.bounds].tolist(), bags.term_bounds.tolist()
    values = np.ones(len(bags.terms)) if weights is None else weights.take(bags.terms)
    for line, (start, stop) in enumerate(bags.batch.spans()):
        tokens = slice(token_bounds[line], token_bounds[line + 1])
        rows, columns = bags.rows[tokens] - start, bags.terms[tokens] - term_bounds[line]
        height, width = stop - start, term_bounds[line + 1] - term_bounds[line]
        if height * width <= _DENSE_CELLS:
            counts = np.bincount(rows * width + columns, values[tokens], height * width).reshape(
                height, width
            )
            products = counts @ counts.T
        else:
            from scipy.sparse import csr_matrix

            sparse = csr_matrix((values[tokens], (rows, columns)), (height, width))
            products = (sparse @ sparse.T).toarray()
        scale = _inverse(np.sqrt(products.diagonal()))
        yield products * (scale[:, None] * scale), width


def _inverse(norms: np.ndarray) -> np.ndarray:
    return np.divide(1.0, norms, out=np.zeros(len(norms)), where=norms > 0)
