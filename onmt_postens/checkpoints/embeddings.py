"""A checkpoint's target embeddings as word vectors."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from onmt_postens.checkpoints.checkpoint import TARGET_EMBEDDINGS
from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.checkpoints.words import as_written
from onmt_postens.errors import InputError
from onmt_postens.files.streams import FilePath
from onmt_postens.files.words import VectorTable, WordVectors

_SPECIAL_WORDS = frozenset({"<unk>", "<blank>", "<s>", "</s>"})


def target_embeddings(path: FilePath) -> WordVectors:
    checkpoint = open_checkpoint(path)
    if TARGET_EMBEDDINGS not in checkpoint.tensors:
        raise InputError(f"{path}: its target embeddings cannot be read from it; give --embeddings.")
    matrix = checkpoint.weights(TARGET_EMBEDDINGS)[TARGET_EMBEDDINGS]
    vocabulary = as_written(checkpoint.vocab["tgt"])
    # Special tokens carry no meaning, and two unknown words are not alike.
    rows = [row for row, word in enumerate(vocabulary) if word not in _SPECIAL_WORDS]
    return VectorTable([vocabulary[row] for row in rows], matrix[rows])


class PieceVectors:
    """For a model of subwords: a word's vector is the sum of those of the pieces that `cut` gives."""

    def __init__(self, pieces: WordVectors, cut: Callable[[str], list[str]]) -> None:
        self._pieces = pieces
        self._cut = cut

    def lookup(self, words: Sequence[str]) -> Mapping[str, np.ndarray]:
        known = {word: self._pieces.lookup(self._cut(word)) for word in words}
        return {word: np.sum(list(pieces.values()), axis=0) for word, pieces in known.items() if pieces}
