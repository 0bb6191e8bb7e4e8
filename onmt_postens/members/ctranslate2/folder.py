"""Finds a CTranslate2 folder from a user's path, and reads all of it but the weights."""

import contextlib
import functools
import itertools
import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.files.streams import FilePath
from onmt_postens.members.ctranslate2.binary import ModelIndex, Variable, read_index

_WEIGHTS = "model.bin"
#: Where an Argos package keeps the model, beside its subword model.
_ARGOS_SUBFOLDER = "model"
_TRANSLATORS = ("TransformerSpec", "TransformerBase", "TransformerBig")
_OTHER_MODELS = {
    "TransformerDecoderSpec": "a generator (a decoder-only language model)",
    "TransformerEncoderSpec": "an encoder-only model",
    "WhisperSpec": "a Whisper speech model",
}


@dataclass(frozen=True, eq=False)
class Folder:
    #: The folder that holds model.bin.
    path: Path
    index: ModelIndex
    #: Under the names of config.json, whether or not the folder is old enough to lack that file.
    config: Mapping[str, Any]
    #: The words, and then each feature's values.
    source_vocabularies: Sequence[Sequence[str]]
    target_vocabulary: Sequence[str]
    #: All that CTranslate2 reads.
    files: tuple[Path, ...]

    @functools.cached_property
    def source_tokens(self) -> frozenset[str]:
        return frozenset(self.source_vocabularies[0])

    @property
    def features(self) -> int:
        return len(self.source_vocabularies) - 1

    @property
    def weight_type(self) -> str:
        matrices = [
            each for name, each in self.index.variables.items() if name.endswith("/weight") and each.shape
        ]
        return max(matrices, key=lambda each: each.size).type

    @property
    def parameters(self) -> int:
        stored = self.index.variables.items()
        return sum(
            math.prod(each.shape)
            for name, each in stored
            if each.shape and not name.endswith(("_scale", "/encodings"))
        )

    @property
    def width(self) -> int:
        return _embeddings(self.index, "decoder")[0].shape[-1]

    def layers(self, side: str) -> int:
        """`side` is "encoder" or "decoder"."""
        names = itertools.chain(self.index.variables, self.index.aliases)
        return len(
            {name.split("/")[1] for name in names if name.startswith(f"{side}/layer_")} - {"layer_norm"}
        )

    def positions(self, side: str) -> int | None:
        """The length of its table of position encodings, if it has one."""
        table = self.index.find(f"{side}/position_encodings/encodings")
        return table.shape[0] if table else None


def is_ctranslate2(path: FilePath) -> bool:
    """Whether the path is meant as a CTranslate2 folder or its model.bin, even a damaged one."""
    path = Path(path)
    if os.path.isfile(path):
        return path.suffix == ".argosmodel" or (path.name == _WEIGHTS and not _is_torch_file(path))
    return any(
        os.path.lexists(folder / _WEIGHTS) or _holds_vocabulary(folder)
        for folder in (path, path / _ARGOS_SUBFOLDER)
    )


def refuse_in_runtime_ensemble(models: Sequence[FilePath]) -> None:
    if folder := next(filter(is_ctranslate2, models), None):
        raise InputError(
            f"{folder} is a CTranslate2 model, which runs its own search and so cannot join a runtime "
            "ensemble; make it a member of its own, with --post_ensemble."
        )


def package_folder(path: FilePath) -> Path:
    """The folder that names the model: that of model.bin, or the Argos package around it."""
    folder = Path(os.path.abspath(path))
    if folder.name == _WEIGHTS and not folder.is_dir():
        folder = folder.parent
    is_in_package = folder.name == _ARGOS_SUBFOLDER and (folder.parent / "metadata.json").is_file()
    return folder.parent if is_in_package else folder


def open_folder(path: FilePath) -> Folder:
    """`path` is the folder, its model.bin, or an Argos package. Raises InputError unless it can translate."""
    folder = Path(path)
    if folder.is_file():
        if folder.name != _WEIGHTS:
            raise InputError(f"{path} is a packed Argos model; unzip it, and give the folder that comes out.")
        folder = folder.parent
    if not (folder / _WEIGHTS).exists() and (folder / _ARGOS_SUBFOLDER).is_dir():
        folder /= _ARGOS_SUBFOLDER
    if not (folder / _WEIGHTS).is_file():
        raise InputError(f"{folder} has no {_WEIGHTS}, which holds a CTranslate2 model's weights.")
    try:
        states = [(file.name, file.stat()) for file in sorted(folder.iterdir()) if file.is_file()]
        stamp = tuple((name, state.st_ino, state.st_size, state.st_mtime_ns) for name, state in states)
        return _read_folder(folder, stamp)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read ({error.strerror}).") from error


def read_object(path: Path) -> dict[str, Any]:
    """A JSON file of settings."""
    content = _read_json(path)
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected a JSON object; copy it again.")
    return content


def _is_torch_file(path: Path) -> bool:
    """A checkpoint may be named model.bin too. It is a zip file or a pickle."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(2).startswith((b"PK", b"\x80"))
    return False


def _holds_vocabulary(folder: Path) -> bool:
    return any(_vocabulary_file(folder, side) for side in ("shared", "source", "target"))


@functools.lru_cache(maxsize=16)
def _read_folder(folder: Path, _stamp: object) -> Folder:
    """The stamp changes with the files, so that a changed folder is read again."""
    index = read_index(folder / _WEIGHTS)
    if index.spec not in _TRANSLATORS:
        kind = _OTHER_MODELS.get(index.spec, f"a {index.spec}")
        raise InputError(f"{folder} holds {kind}; a member must be a text-to-text encoder-decoder.")
    files = [folder / _WEIGHTS]
    if index.version < 6:
        config = _config_from_attributes(index)
    else:
        files.append(folder / "config.json")
        config = _read_config(files[-1])
    tables = [*_embeddings(index, "encoder"), *_embeddings(index, "decoder")]
    if len(tables) < 2:
        raise InputError(f"{folder / _WEIGHTS} lacks its embeddings; convert the model again.")
    numbered = [f"source_{number}" for number in range(1, len(tables))]
    sides = [*(numbered if len(numbered) > 1 else ["source"]), "target"]
    vocabularies = []
    for side, table in zip(sides, tables, strict=True):
        file = _vocabulary_file(folder, "shared") or _vocabulary_file(folder, side)
        if not file:
            raise InputError(
                f"{folder} has no {side}_vocabulary.json or .txt, and no shared_vocabulary; "
                f"copy it from where {_WEIGHTS} was converted."
            )
        files.append(file)
        vocabularies.append(_read_vocabulary(file, table.shape[0], config["unk_token"]))
    return Folder(folder, index, config, vocabularies[:-1], vocabularies[-1], tuple(dict.fromkeys(files)))


def _embeddings(index: ModelIndex, side: str) -> list[Variable]:
    """The words' table, and then each feature's."""
    if only := index.find(f"{side}/embeddings/weight"):
        return [only]
    numbered = (index.find(f"{side}/embeddings_{number}/weight") for number in itertools.count())
    return list(filter(None, itertools.takewhile(bool, numbered)))


def _config_from_attributes(index: ModelIndex) -> dict[str, Any]:
    """What CTranslate2 kept inside model.bin before its release 3.0."""
    defaults = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    tokens = {name: index.text(name, default) for name, default in defaults.items()}
    start = tokens["bos_token" if index.number("with_target_bos", 1) else "eos_token"]
    return tokens | {
        "add_source_bos": bool(index.number("with_source_bos")),
        "add_source_eos": bool(index.number("with_source_eos")),
        "decoder_start_token": None if index.number("user_decoder_start_tokens") else start,
    }


def _read_config(path: Path) -> dict[str, Any]:
    cure = "copy the one that CTranslate2's converter wrote"
    if not path.is_file():
        raise InputError(f"{path.parent} has no {path.name}, which names the model's special tokens; {cure}.")
    config = read_object(path)
    needed = dict.fromkeys(("unk_token", "bos_token", "eos_token"), str)
    for key, kind in (needed | dict.fromkeys(("add_source_bos", "add_source_eos"), bool)).items():
        if not isinstance(config.get(key), kind):
            raise InputError(f"{path} has no {key}; {cure}.")
    return {"decoder_start_token": None} | config


def _vocabulary_file(folder: Path, side: str) -> Path | None:
    files = (folder / f"{side}_vocabulary.{suffix}" for suffix in ("json", "txt"))
    return next(filter(os.path.isfile, files), None)


def _read_vocabulary(path: Path, rows: int, unknown: str) -> list[str]:
    """CTranslate2 does not check the count, and a lost or added line shifts every later token."""
    if path.suffix == ".json":
        tokens = _read_json(path)
        if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
            raise InputError(f"{path}: expected a JSON list of tokens; copy it again.")
    else:
        # As CTranslate2 reads it: only a line feed ends a token, which may be any other space or break.
        tokens = path.read_bytes().decode(errors="replace").removesuffix("\n").split("\n")
        if all(token.endswith("\r") for token in tokens):
            tokens = [token[:-1] for token in tokens]
        elif _has_mixed_line_ends(tokens):
            raise InputError(
                f"{path} has Windows line ends on only some lines, which CTranslate2 would take for part of "
                "their tokens; save it with one kind of line end."
            )
    if unknown not in tokens and len(tokens) < rows:
        tokens.append(unknown)
    if len(tokens) < rows or any(tokens[rows:]):
        raise InputError(
            f"{path} has {len(tokens):,} tokens, but {_WEIGHTS} has {rows:,}; it is cut off, changed, "
            "or another model's."
        )
    return tokens[:rows]


def _has_mixed_line_ends(tokens: Sequence[str]) -> bool:
    """Training on a Windows text gives tokens that do end so, but those stand beside their plain forms."""
    stripped = {token[:-1] for token in tokens if token.endswith("\r")} - {""}
    return 2 * len(stripped.difference(tokens)) > len(stripped)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}); copy it again.") from None
