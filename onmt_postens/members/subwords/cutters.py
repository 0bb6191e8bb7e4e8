"""The host's three subword transforms, by their own libraries and without the host."""

import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from onmt_postens.decoder.text import LINE_BREAK
from onmt_postens.decoder.tokenizer_arguments import require_plain_arguments
from onmt_postens.errors import InputError
from onmt_postens.files.lines import read_lines
from onmt_postens.installation import require_decoder

#: GPT-2 spells a byte as itself if that is printable, and the others as the characters from 256 on.
_PRINTABLE = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
_BYTE_SPELLINGS = {byte: chr(byte) for byte in _PRINTABLE} | {
    byte: chr(256 + number) for number, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}
_SPELT_BYTES = {spelling: byte for byte, spelling in _BYTE_SPELLINGS.items()}


class Cutter(Protocol):
    """One side's subword model. It is made from the host's options, and "src" or "tgt"."""

    def __init__(self, options: Mapping[str, Any], side: str) -> None: ...

    def cut(self, text: str) -> list[str]: ...

    def join(self, pieces: Sequence[str]) -> str: ...


class _SentencePiece:
    def __init__(self, options: Mapping[str, Any], side: str) -> None:
        from sentencepiece import SentencePieceProcessor
        from sentencepiece.sentencepiece_model_pb2 import ModelProto

        model = ModelProto.FromString(Path(options[f"{side}_subword_model"]).read_bytes())
        if restriction := _restriction(options, side):  # As LoadVocabulary did, which later releases lack.
            rows = (line.partition("\t") for line in read_lines(restriction[0]))
            common = {piece for piece, _, count in rows if int(count or 1) >= restriction[1]}
            for each in model.pieces:
                if each.type == each.NORMAL and len(each.piece) > 1 and each.piece not in common:
                    each.type = each.UNUSED
        self._model = SentencePieceProcessor(model_proto=model.SerializeToString())

    def cut(self, text: str) -> list[str]:
        return self._model.encode(text.replace(LINE_BREAK, "\n"), out_type=str)

    def join(self, pieces: Sequence[str]) -> str:
        return self._model.DecodePieces(pieces)


class _Bpe:
    def __init__(self, options: Mapping[str, Any], side: str) -> None:
        require_decoder("it", "subword_nmt")
        from subword_nmt.apply_bpe import BPE, read_vocabulary

        vocabulary = None
        if restriction := _restriction(options, side):
            with open(restriction[0], encoding="utf-8") as counts:
                vocabulary = read_vocabulary(counts, restriction[1])
        with open(options[f"{side}_subword_model"], encoding="utf-8") as codes:
            self._model = BPE(codes, vocab=vocabulary)

    def cut(self, text: str) -> list[str]:
        return self._model.segment_tokens(text.split(" "))

    def join(self, pieces: Sequence[str]) -> str:
        return re.sub(r"@@( |$)", "", " ".join(pieces))


class _OnmtTokenizer:
    def __init__(self, options: Mapping[str, Any], side: str) -> None:
        if not find_spec("pyonmttok"):
            raise InputError("it needs pyonmttok, which has builds for Python 3.10 to 3.12")
        import pyonmttok

        model = options.get(f"{side}_subword_model")
        kinds: dict[str, dict[str, Any]] = {
            "bpe": {"bpe_model_path": model, "bpe_dropout": 0},
            "sentencepiece": {"sp_model_path": model, "sp_nbest_size": 1, "sp_alpha": 0},
        }
        subwords = kinds.get(options.get(f"{side}_subword_type", ""), {})
        if restriction := _restriction(options, side):
            subwords |= {"vocabulary_path": restriction[0], "vocabulary_threshold": restriction[1]}
        self._tokenizer = pyonmttok.Tokenizer(**subwords, **_arguments(options, side))
        self._reads_bytes = bool(options.get("gpt2_pretok"))
        # The host asks the one side for the first, and the other for the second.
        self._reads_line_breaks = self._reads_bytes or (
            options.get("src_subword_type") == "sentencepiece"
            and not _arguments(options, "tgt").get("preserve_placeholders")
        )

    def cut(self, text: str) -> list[str]:
        if self._reads_line_breaks:
            text = text.replace(LINE_BREAK, "\n")
        if not self._reads_bytes:
            return self._tokenizer(text)
        pieces = self._tokenizer("".join(map(_BYTE_SPELLINGS.__getitem__, text.encode())))
        # In the host, two line breaks are always two pieces.
        return [part for piece in pieces for part in (piece if piece == "ĊĊ" else [piece])]

    def join(self, pieces: Sequence[str]) -> str:
        if self._reads_bytes:
            return bytes(map(_SPELT_BYTES.__getitem__, "".join(pieces))).decode(errors="replace")
        return self._tokenizer.detokenize(pieces)


CUTTERS: dict[str, type[Cutter]] = {
    "sentencepiece": _SentencePiece,
    "bpe": _Bpe,
    "onmt_tokenize": _OnmtTokenizer,
}


def _restriction(options: Mapping[str, Any], side: str) -> tuple[str, int] | None:
    """A file of counts, and the least that a piece must have there."""
    path, threshold = options.get(f"{side}_subword_vocab"), options.get(f"{side}_vocab_threshold", 0)
    return (path, threshold) if path and threshold > 0 else None


def _arguments(options: Mapping[str, Any], side: str) -> dict[str, Any]:
    name = f"{side}_onmttok_kwargs"
    return require_plain_arguments(name, options.get(name, {"mode": "none"}))
