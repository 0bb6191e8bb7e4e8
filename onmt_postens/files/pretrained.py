"""The files of a Hugging Face or sentence-transformers model, checked before either library reads them.

`trust_remote_code=False` is not enough: a model's JSON has other ways to name code, and a pickle is code.
"""

import importlib
import json
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from onmt_postens.errors import InputError
from onmt_postens.options import Option

MODEL_OPTIONS = {
    "device": Option("for pretrained models: cpu, or a GPU's number (default: a GPU if there is one)"),
    "speed": Option("fast runs a scorer's model in lower precision (default: exact)", ("exact", "fast")),
}

#: Before it, a crafted pickle gets past `weights_only` (CVE-2026-24747).
_SAFE_TORCH = (2, 10)
_CONFIGS = ("config.json", "tokenizer_config.json", "adapter_config.json")
_ENCODER_CONFIGS = tuple(
    f"sentence_{kind}_config.json"
    for kind in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
)
_LAYER_CONFIGS = ("router_config.json", "wordembedding_config.json")
_LIBRARY_CLASS = re.compile(r"sentence_transformers\.(\w+\.)?(models|modules)\.(\w+\.)*[A-Z]\w*")
_TORCH_CLASS = re.compile(r"torch\.nn\.(modules\.\w+\.)?[A-Z]\w*")


@dataclass(frozen=True)
class Pretrained:
    #: Its folder, or its name on the hub.
    name: str
    #: On the hub, the commit, so that the files that are loaded are those that were checked.
    revision: str | None = None

    @classmethod
    def find(cls, name: str, revision: str | None = None, first_file: str = "config.json") -> "Pretrained":
        if os.path.isdir(name):
            return cls(name)
        from huggingface_hub import hf_hub_download

        try:
            return cls(name, Path(hf_hub_download(name, first_file, revision=revision)).parent.name)
        except (OSError, ValueError) as error:
            raise InputError(
                f"{name} is no folder, and the Hugging Face hub did not give it ({brief(error)})."
            ) from error

    def read(self, file: str) -> Any:
        """A JSON file's value; an empty mapping if there is no such file."""
        try:
            path = self.fetch(file)
            return json.loads(Path(path).read_bytes()) if path else {}
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"{self.name}: cannot read its {file} ({brief(error)}).") from error

    def require_no_code(self, sentence_layers: bool = False) -> None:
        """`sentence_layers` is for a model that sentence-transformers will load."""
        try:
            if not sentence_layers:
                self._check_folder("", _CONFIGS, takes_shards=True)
                return
            layers = self.read("modules.json") or [{"path": "", "type": None}]
            for layer in layers:
                self._check_layer("modules.json", layer["path"], layer["type"])
        except (AttributeError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f"{self.name}: its JSON files are not a model's ({error!r}).") from error

    def _check_layer(self, listed_in: str, folder: str, kind: str | None) -> None:
        if kind is not None and not _LIBRARY_CLASS.fullmatch(kind):
            self._refuse(listed_in, f"names the class {kind!r}")
        is_encoder = kind is None or kind.endswith("Transformer")
        configs = _CONFIGS + (_ENCODER_CONFIGS if is_encoder else _LAYER_CONFIGS)
        self._check_folder(folder, configs, takes_shards=is_encoder)
        if kind and kind.endswith(("Router", "Asym")):
            for file in (posixpath.join(folder, name) for name in ("router_config.json", "config.json")):
                for inner, inner_kind in self.read(file).get("types", {}).items():
                    self._check_layer(file, posixpath.join(folder, inner), inner_kind)

    def _check_folder(self, folder: str, configs: tuple[str, ...], takes_shards: bool) -> None:
        # A config may hand over to one for the library's version.
        others = self.read(posixpath.join(folder, "config.json")).get("configuration_files", [])
        for name in (*configs, *others):
            file = posixpath.join(folder, name)
            for key, value in _settings(self.read(file)):
                if _names_code(key, value) or (name in _ENCODER_CONFIGS and _chooses_weights(key)):
                    self._refuse(file, f"sets {key} to {json.dumps(value)[:80]}")
                if key in ("base_model_name_or_path", "tokenizer_name_or_path") and value:
                    self._check_borrowed(name, value)
        if not _torch_reads_pickles_safely() and (pickle := self._pickle(folder, takes_shards)):
            raise InputError(
                f"{self.name} has only {pickle}, which needs torch 2.10: an older one may run code in it. "
                "Save it as safetensors, or install a newer torch (see docs/install.md)."
            )

    def _check_borrowed(self, config: str, model: str) -> None:
        """An adapter's base, or the model whose tokenizer an encoder takes. Elsewhere the name is a note."""
        if config == "adapter_config.json" or config in _ENCODER_CONFIGS:
            Pretrained.find(model).require_no_code()

    def _pickle(self, folder: str, takes_shards: bool) -> str | None:
        """The pickled file that the library would read weights from."""

        def first_held(*names: str) -> str | None:
            return next(filter(self.holds, (posixpath.join(folder, name) for name in names)), None)

        if not first_held("adapter_model.safetensors") and (adapter := first_held("adapter_model.bin")):
            return adapter
        named = self.read(posixpath.join(folder, "config.json")).get("transformers_weights")
        safe = [named] if named else ["model.safetensors", "model.safetensors.index.json"]
        weights = first_held(*(safe if takes_shards else ["model.safetensors"]))
        if not weights:
            return first_held("pytorch_model.bin", "pytorch_model.bin.index.json")
        shards = self.read(weights)["weight_map"].values() if weights.endswith(".json") else []
        return next((shard for shard in shards if not shard.endswith(".safetensors")), None)

    def _refuse(self, file: str, finding: str) -> NoReturn:
        raise InputError(
            f"{self.name}: its {file} {finding}, which could run the model's own code. "
            "That is never done; use a model that needs none."
        )

    def holds(self, file: str) -> bool:
        if not self.revision:
            return os.path.isfile(os.path.join(self.name, file))
        from huggingface_hub import try_to_load_from_cache
        from transformers.utils import has_file

        if cached := try_to_load_from_cache(self.name, file, revision=self.revision):
            return isinstance(cached, str)  # Otherwise it is known not to exist.
        try:
            return has_file(self.name, file, revision=self.revision)
        except OSError as error:
            raise InputError(f"{self.name}: cannot look for its {file} ({brief(error)}).") from error

    def fetch(self, file: str) -> str | None:
        """Its path, or None if there is no such file."""
        if not self.revision:
            return os.path.join(self.name, file) if self.holds(file) else None
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.utils import EntryNotFoundError

        if cached := try_to_load_from_cache(self.name, file, revision=self.revision):
            return cached if isinstance(cached, str) else None
        try:
            return hf_hub_download(self.name, file, revision=self.revision)
        except EntryNotFoundError:
            return None


def torch_device(device: object) -> str | None:
    """The "device" of `MODEL_OPTIONS`, as torch spells it."""
    return None if device is None else f"cuda:{device}" if str(device).isdecimal() else str(device)


def brief(error: Exception) -> str:
    return " ".join(str(error).split())[:400].rstrip(".")


def _settings(value: Any) -> Iterator[tuple[str, Any]]:
    """Every key with its value, at any depth: one config may hold another."""
    if isinstance(value, dict):
        yield from value.items()
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _settings(inner)


def _names_code(key: str, value: Any) -> bool:
    # LightGlue's config loads its detector's, from anywhere, and trusts it if told to (CVE-2026-5241).
    if key in ("trust_remote_code", "keypoint_detector_config"):
        return bool(value)
    if "attn_implementation" in key:  # A repository of kernels (CVE-2026-4372).
        return "/" in str(value)
    if key in ("activation_function", "tokenizer_class") and "." in str(value):
        return not (_TORCH_CLASS if key == "activation_function" else _LIBRARY_CLASS).fullmatch(str(value))
    return False


def _chooses_weights(key: str) -> bool:
    """An encoder passes these to `from_pretrained`, which would then read other files than we checked."""
    return key in (
        "weights_only",
        "use_safetensors",
        "variant",
        "transformers_weights",
        "_configuration_file",
    )


def _torch_reads_pickles_safely() -> bool:
    # The caller is about to load a model. Nothing else in this layer may import torch.
    version = importlib.import_module("torch").__version__
    return tuple(map(int, re.findall(r"\d+", version)[:2])) >= _SAFE_TORCH
