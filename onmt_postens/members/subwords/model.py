"""Reads a subword model, and tells whether a vocabulary was made with it."""

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from onmt_postens.files.streams import FilePath
from onmt_postens.installation import require_decoder

KINDS = {"sentencepiece": "a SentencePiece model", "bpe": "a file of BPE codes"}
#: A vocabulary is made of its own subword model's pieces, but for a few words that were added to it.
LEAST_SHARE_OF_WORDS = 0.9
#: Marks differ between a subword model and the tokeniser around it, so pieces are compared without them.
_MARKS = re.compile(r"</w>$|<w>|^[\W_]+|[\W_]+$")
ADDED_WORD = re.compile(r"<.*>|｟.*｠|__.*__|(averyunlikelytoken|madeupword)\d*")


@dataclass(frozen=True)
class SubwordModel:
    path: Path
    #: One of KINDS.
    kind: str
    pieces: tuple[str, ...]

    def fit(self, vocabulary: Sequence[str]) -> float:
        """0 if the vocabulary is plainly not its own; otherwise up to 1, the more they have in common."""
        pieces, words = bare(self.pieces), bare(tuple(vocabulary))
        if not words:
            return 1  # Nothing to go by, as with a model of characters.
        common = len(pieces & words)
        # A run of characters that the subword model never saw enters the vocabulary whole.
        alphabet = set("".join(self.pieces).casefold())
        spellable = sum(map(alphabet.issuperset, words))
        if common < max(LEAST_SHARE_OF_WORDS * spellable, len(words) / 2):
            return 0
        return common / len(pieces | words)


def read_subword_model(path: FilePath) -> SubwordModel | None:
    """None for a file that is damaged, or is none of KINDS."""
    try:
        status = os.stat(path)
        return _read(Path(path), (status.st_ino, status.st_size, status.st_mtime_ns))
    except (OSError, UnicodeDecodeError):
        return None


def why_passed_over(path: FilePath) -> str:
    fault = (
        "does not match its vocabulary" if read_subword_model(path) else "is damaged or is no subword model"
    )
    return f"{path} {fault}"


def share_known(tokens: Sequence[str], known: Sequence[str]) -> float:
    """The share of the tokens that are among the known ones, marks aside."""
    own = bare(tuple(tokens))
    return len(own & bare(tuple(known))) / len(own) if own else 1


@functools.lru_cache(maxsize=8)  # The members of a family have the same ones.
def bare(tokens: tuple[str, ...]) -> frozenset[str]:
    """Single characters are left out: every subword model of a language has them."""
    stripped = (_MARKS.sub("", token).casefold() for token in tokens if not ADDED_WORD.fullmatch(token))
    return frozenset(token for token in stripped if len(token) > 1)


@functools.lru_cache(maxsize=8)
def _read(path: Path, _version: tuple[int, ...]) -> SubwordModel | None:
    content = path.read_bytes()
    if content.startswith(b"\n"):  # SentencePiece's protocol buffer
        kind, pieces = "sentencepiece", _sentence_pieces(content)
    else:
        kind, pieces = "bpe", _merged_pieces(content.decode())
    return SubwordModel(path, kind, tuple(pieces)) if pieces else None


def _sentence_pieces(content: bytes) -> list[str]:
    require_decoder("a SentencePiece model", "sentencepiece", "google", "google.protobuf")
    from google.protobuf.message import DecodeError
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    try:
        model = ModelProto.FromString(content)
    except DecodeError:
        return []
    # A file that is cut off between two pieces still loads, as a smaller model. This field follows them.
    is_whole = model.HasField("normalizer_spec")
    return [each.piece for each in model.pieces if isinstance(each.piece, str)] if is_whole else []


def _merged_pieces(codes: str) -> list[str]:
    rows = [line.strip("\r ").split(" ") for line in codes.strip("\r\n").split("\n")]
    if len(rows[0]) < 2 or rows[0][0] == "#version:":  # A header.
        del rows[0]
    return [row[0] + row[1] for row in rows] if all(len(row) > 1 for row in rows) else []
