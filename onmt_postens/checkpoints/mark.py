"""The mark on the checkpoints that `train` and `distill` make from raw text: how to decode raw text."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from onmt_postens.errors import InputError

#: Its name among a checkpoint's training options.
MARK_OPTION = "postens_mark"
_VERSION = 1


class Mark(NamedTuple):
    #: The file name of the SentencePiece model, which lies beside the checkpoint.
    subword_model: str
    #: Decoding options, which hold unless the user gives others.
    decoding: Mapping[str, Any]

    def stored(self) -> dict[str, Any]:
        return {"version": _VERSION, "subword_model": self.subword_model, "decoding": dict(self.decoding)}

    def transform_options(self) -> dict[str, Any]:
        """As the host would have stored them, had it cut the training text itself."""
        models = dict.fromkeys(("src_subword_model", "tgt_subword_model"), self.subword_model)
        return {"transforms": ["sentencepiece"], **models}

    def host_flags(self) -> list[str]:
        """What makes OpenNMT-py's own commands, which ignore the mark, decode as ours do."""
        flags = ["-transforms", "sentencepiece"]
        flags += ["-src_subword_model", self.subword_model, "-tgt_subword_model", self.subword_model]
        for name, value in {**self.decoding, "max_length_ratio": 0}.items():
            flags += [f"-{name}"] if value is True else [f"-{name}", str(value)]
        return flags


def read_mark(options: Mapping[str, Any], path: str) -> Mark | None:
    match options.get(MARK_OPTION):
        case None:
            return None
        case {"version": int(version)} if version > _VERSION:
            raise InputError(f"{path}: a later release of onmt_postens trained it; upgrade to read it.")
        case {"subword_model": str(name), "decoding": dict(decoding)}:
            return Mark(name, decoding)
    raise InputError(f"{path}: its option {MARK_OPTION} is damaged; use a whole copy of the checkpoint.")
