"""Turns pairs of raw text into the folder that a model is trained from."""

import hashlib
import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from onmt_postens.checkpoints.mark import Mark
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.errors import InputError
from onmt_postens.files.atomic import atomic_bytes, write_text_file
from onmt_postens.training.corpus import write_vocabulary
from onmt_postens.training.pairs import Pair, Split
from onmt_postens.training.records import existing_folder, read_record, write_record
from onmt_postens.training.subword_model import learn_subword_model

#: Of a source or a target, in pieces. A longer one would take gigabytes in a batch.
LONGEST = 512
#: Its place under --out.
DATA_FOLDER = "data"
_RECORD = "pairs.json"
_SIDES = ("src", "tgt")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CorpusSize:
    """Of the training pairs. Lengths are in pieces."""

    pairs: int
    source_pieces: int
    target_pieces: int
    vocabulary: int


@dataclass(frozen=True)
class RawCorpus:
    """A folder of {train,valid}.pieces.{src,tgt}, vocab, the subword model, and the raw valid.{src,tgt}."""

    folder: Path
    size: CorpusSize
    mark: Mark

    @property
    def subword_model(self) -> Path:
        return self.folder / self.mark.subword_model

    def data_options(self) -> dict[str, Any]:
        """The part of a training config that names these files."""
        folder = self.folder.absolute()
        train, valid = (
            {f"path_{side}": str(folder / f"{part}.pieces.{side}") for side in _SIDES}
            for part in ("train", "valid")
        )
        return {
            "data": {"corpus_1": train, "valid": valid},
            "src_vocab": str(folder / "vocab"),
            "share_vocab": True,
            "src_vocab_size": self.size.vocabulary + 8,  # With room for the special tokens.
            "tgt_vocab_size": self.size.vocabulary + 8,
            "vocab_size_multiple": 1,
        }


def refuse_foreign_files(out: Path, models: str) -> None:
    """Unless an earlier run wrote them. `models` is the file or folder under `out` that the models go to."""
    existing_folder(out)
    if read_record(out / DATA_FOLDER / _RECORD):
        return
    for path in (out / DATA_FOLDER, out / models):
        if path.is_file() or any(path.glob("*")):
            raise InputError(f"{path} exists, and this command would write over it; choose another --out")


def prepared_from(split: Split, folder: Path) -> RawCorpus | None:
    """What an earlier run of the same command left in `folder`."""
    record = read_record(folder / _RECORD)
    if "origin" not in record:
        return None
    if record["origin"] != _digest(split):
        raise InputError(f"{folder} was prepared from other text; choose another --out")
    return RawCorpus(folder, CorpusSize(**record["size"]), Mark(**record["mark"]))


def prepare_raw_corpus(split: Split, folder: Path) -> RawCorpus:
    import sentencepiece

    log.info("learning subwords from %s pairs", f"{len(split.train):,}")
    model = learn_subword_model([text for pair in split.train for text in pair])
    cutter = sentencepiece.SentencePieceProcessor(model_proto=model)
    train, valid = _cut(cutter, split.train, "training"), _cut(cutter, split.valid, "validation")
    write_record(folder / _RECORD, {"started": True})  # So that a killed run knows the folder for its own.
    for name, pairs in {"train.pieces": train, "valid.pieces": valid, "valid": split.valid}.items():
        for place, side in enumerate(_SIDES):
            write_text_file(folder / f"{name}.{side}", (pair[place] for pair in pairs))
    # New text may be cut into pieces that the training text never was. The first is the unknown piece.
    counts = Counter(map(cutter.id_to_piece, range(1, cutter.get_piece_size())))
    counts.update(piece for pair in train for text in pair for piece in text.split(" "))
    write_vocabulary(folder / "vocab", counts)

    origin = _digest(split)
    name = f"subwords-{origin[:8]}.model"  # So that models from several corpora can share a folder.
    with atomic_bytes(folder / name) as file:
        file.write(model)
    sources, targets = np.array([list(map(_length, pair)) for pair in train]).T
    size = CorpusSize(len(train), int(sources.sum()), int(targets.sum()), len(counts))
    mark = Mark(name, _decoding(sources, targets))
    write_record(folder / _RECORD, {"origin": origin, "size": asdict(size), "mark": mark._asdict()})
    return RawCorpus(folder, size, mark)


def _cut(cutter: Any, pairs: Sequence[Pair], purpose: str) -> list[Pair]:
    cut = (
        (" ".join(source), " ".join(target))
        for source, target in (cutter.encode_as_pieces(list(pair)) for pair in pairs)
    )
    kept = [pair for pair in cut if all(pair) and max(map(_length, pair)) <= LONGEST]
    count = f"{len(pairs) - len(kept):,} of the {len(pairs):,} {purpose} pairs"
    problem = f"{count} have a side of no subwords, or of over {LONGEST} subwords"
    if 2 * len(kept) < len(pairs):
        raise InputError(f"{problem}; split the text into sentences, or train from a -config of your own")
    if len(kept) < len(pairs):
        log.warning("%s, and are left out", problem)
    return kept


def _length(pieces: str) -> int:
    return pieces.count(" ") + 1


def _decoding(sources: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
    """No output is empty or unknown, and the caps on length leave room for this corpus's longest targets."""
    ratio = 1.25 * float(np.quantile(targets / sources, 0.995))
    return {
        "min_length": 1,
        "ban_unk_token": True,
        "max_length": max(DecodeSettings.max_length, 2 * int(targets.max())),
        # We do not follow it, but it is part of what a resumed run must find unchanged.
        "max_length_ratio": max(1.25, math.ceil(4 * ratio) / 4),
    }


def _digest(split: Split) -> str:
    """Of the text itself, so that a file may be moved, compressed or saved again."""
    digest = hashlib.sha256(f"{len(split.valid)}\n".encode())
    for source, target in (*split.train, *split.valid):
        digest.update(f"{source}\n{target}\n".encode())
    return digest.hexdigest()
