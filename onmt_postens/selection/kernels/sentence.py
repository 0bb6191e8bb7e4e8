"""The cosine between sentence embeddings, from any model that sentence-transformers loads."""

import contextlib
import logging
import os
from collections.abc import Iterator

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.files.pretrained import Pretrained
from onmt_postens.files.streams import FilePath
from onmt_postens.scorers.tokens import clean
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.kernels.base import Kernel
from onmt_postens.spelling import by_front, spelled

log = logging.getLogger(__name__)


class SentenceKernel(Kernel):
    """`model` is a name on the Hugging Face Hub, or a folder. An empty text has similarity 0."""

    def __init__(self, model: FilePath, device: str | None) -> None:
        name = os.fspath(model)
        if not os.path.isdir(name) and (not name or name.startswith((".", "/", "~")) or os.path.exists(name)):
            raise InputError(
                f"{spelled('sentence_model')}: {name!r} is not a folder; give a model's folder or its name"
            )
        try:
            from sentence_transformers import SentenceTransformer
            from sentence_transformers.util import get_device_name
        except ImportError:
            raise InputError("PostSent needs an extra: pip install 'onmt_postens[sentence]'") from None
        try:
            files = _find(name)
            files.require_no_code(sentence_layers=True)
        except InputError as error:
            raise InputError(f"{spelled('sentence_model')}: {error}") from error
        try:
            self._model = SentenceTransformer(
                files.name, revision=files.revision, device=device, trust_remote_code=False
            )
        except Exception as error:  # Its errors come from four libraries and share no base.
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{spelled('sentence_model')}: cannot load {name} ({cause})") from error
        if device == "cpu" and get_device_name().startswith("cuda"):
            option = by_front("--devices 0, or --device 0,", python="`device=0`")
            log.info("%s runs on the CPU; %s would put it on the GPU", name, option)

    def matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        texts = [" ".join(clean(text).split()) for text in batch.texts]
        rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        vectors = self._model.encode(list(rows), normalize_embeddings=True, show_progress_bar=False)
        units = vectors.astype(float)[[rows[text] for text in texts]]  # [candidates, dimension]
        units[~batch.filled] = 0
        for start, stop in batch.spans():
            cosines = units[start:stop] @ units[start:stop].T
            # Single precision leaves lengths 1e-7 from 1, which would decide ties between two members.
            np.fill_diagonal(cosines, batch.filled[start:stop])
            yield cosines


def _find(name: str) -> Pretrained:
    """As the library does: a bare name is first taken for one of its own, and a plain encoder will do."""
    is_bare = "/" not in name and not os.path.isdir(name)
    with contextlib.suppress(InputError):
        return Pretrained.find(
            f"sentence-transformers/{name}" if is_bare else name, first_file="modules.json"
        )
    return Pretrained.find(name)
