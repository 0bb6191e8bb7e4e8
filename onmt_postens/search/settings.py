"""How a member decodes: the host's options, in the host's spelling and with its defaults."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from onmt_postens.errors import InputError

CHOICES = {
    "length_penalty": ("none", "wu", "avg"),
    "batch_type": ("sents", "tokens"),
    "speed": ("exact", "fast"),
    "engine": ("auto", "host"),
}
_LEAST = {"beam_size": 1, "n_best": 1, "max_length": 1, "batch_size": 1, "min_length": 0}


@dataclass(frozen=True)
class DecodeSettings:
    """The common options are fields, which can be read without importing the host."""

    beam_size: int = 5
    n_best: int = 1
    min_length: int = 0
    max_length: int = 250
    max_length_ratio: float = 1.25
    length_penalty: str = "avg"
    alpha: float = 1.0
    replace_unk: bool = False
    ban_unk_token: bool = False
    seed: int = -1
    #: None leaves it to the decoder.
    batch_size: int | None = None
    batch_type: str = "sents"
    speed: str = "exact"
    engine: str = "auto"
    #: Every other option of the host's that was given.
    host_options: Mapping[str, Any] = field(default_factory=dict)

    def updated(self, options: Mapping[str, Any]) -> "DecodeSettings":
        """These settings with some changed. The host's parser checks the options that are not fields."""
        common = {name: _checked(name, value) for name, value in options.items() if name in COMMON_OPTIONS}
        others = {name: value for name, value in options.items() if name not in COMMON_OPTIONS}
        return dataclasses.replace(self, **common, host_options={**self.host_options, **others})

    @property
    def samples(self) -> bool:
        return any(self.host_options.get(name) for name in ("random_sampling_topk", "random_sampling_topp"))

    def length_cap(self, source_length: int) -> int:
        """The most tokens that a line's output may have: the host's rule, on the line's own length."""
        if self.max_length_ratio <= 0:
            return self.max_length
        return int(min(self.max_length, source_length * self.max_length_ratio + 5))


#: The fields, with the type of each.
COMMON_OPTIONS: dict[str, type] = {
    item.name: int if item.default is None else type(item.default)
    for item in dataclasses.fields(DecodeSettings)
    if item.name != "host_options"
}


def _checked(name: str, value: Any) -> Any:
    kind = COMMON_OPTIONS[name]
    if name == "batch_size" and value is None:
        return None
    if kind is float and type(value) is int:
        value = float(value)
    if name in CHOICES:
        expected, valid = " or ".join(CHOICES[name]), value in CHOICES[name]
    elif name in _LEAST:
        expected, valid = (
            f"a whole number of {_LEAST[name]} or more",
            type(value) is int and value >= _LEAST[name],
        )
    else:
        expected = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        valid = isinstance(value, int | float) and type(value) is kind and math.isfinite(value)
    if not valid:
        raise InputError(f"-{name}: expected {expected}, found {value!r}.")
    return value


def names_a_file(option: str, value: Any) -> bool:
    """Whether the host takes this option's value as a path."""
    return isinstance(value, str) and option.endswith(("_model", "_vocab", "_path", "_table"))
