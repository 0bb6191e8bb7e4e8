"""How a member decodes: the host's options, in the host's spelling and, but for two, with its defaults."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from annotated_types import Ge, Interval

from onmt_postens.errors import InputError
from onmt_postens.files.validation import validated

RUNTIME_ENSEMBLES = ("EnsSum", "EnsMul")
#: The most checkpoints that a GPU multiplies as one stack. It bounds the memory of a step's logits.
MOST_STACKED = 16
#: As the value of -transforms, it turns off those that a model stores.
NO_TRANSFORMS = "none"
SUBWORD_TRANSFORMS = ("sentencepiece", "bpe", "onmt_tokenize")

SAMPLING_OPTIONS = ("random_sampling_topk", "random_sampling_topp", "random_sampling_temp")

Count = Annotated[int, Ge(1)]
#: Each takes a row as wide as the vocabulary, so that more would need gigabytes for one line.
Hypotheses = Annotated[int, Interval(ge=1, le=10_000)]
Finite = Annotated[float, Interval(gt=-math.inf, lt=math.inf)]


@dataclass(frozen=True)
class OwnTokenisation:
    """What became of the transforms that a model stores."""

    #: The checkpoint or folder that stores them.
    model: str
    #: Where they were added to the host's options, those options as the user gave them; otherwise None.
    given_options: Mapping[str, Any] | None
    #: What marks its pieces, if that is none of the usual marks.
    mark: str = ""
    #: Why it cannot be given raw text, to follow the model's name.
    fault: str | None = None
    #: The prefixes or suffixes of which every training source had one, and the flags that add the first.
    tags: tuple[str, ...] = ()
    tag_flags: str = ""


class Sampling(NamedTuple):
    """They apply in this order. A limit of 0 is none."""

    temperature: float
    top_k: int
    top_p: float
    epsilon: float


@dataclass(frozen=True)
class DecodeSettings:
    """The common options are fields, which can be read without importing the host."""

    beam_size: Hypotheses = 5
    n_best: Hypotheses = 1
    min_length: Annotated[int, Ge(0)] = 0
    max_length: Count = 250
    #: The host's 1.25 cuts any output that is much longer than its source.
    max_length_ratio: Finite = 0.0
    length_penalty: Literal["none", "wu", "avg"] = "avg"
    alpha: Annotated[float, Interval(ge=-100, le=100)] = 1.0
    #: Off in the host. `checked` turns it off for a model that cannot follow it.
    replace_unk: bool = True
    ban_unk_token: bool = False
    seed: int = -1
    #: Above 0, it samples among the words that are at least so likely.
    epsilon_cutoff: Annotated[float, Interval(ge=0, lt=1)] = 0.0
    #: None leaves it to the decoder.
    batch_size: Count | None = None
    batch_type: Literal["sents", "tokens"] = "sents"
    speed: Literal["exact", "fast"] = "exact"
    engine: Literal["auto", "host"] = "auto"
    #: Every other option of the host's that was given.
    host_options: Mapping[str, Any] = field(default_factory=dict)
    #: Those of `REPLACEABLE_DEFAULTS` that were given, which a model with defaults of its own must follow;
    #: and "transforms", if the user asked for none.
    stated_defaults: frozenset[str] = field(default=frozenset(), compare=False)
    own_tokenisation: OwnTokenisation | None = field(default=None, compare=False)
    #: An entry's `long_source: cut`. Otherwise a source that the model cannot read whole is refused.
    cuts_long_source: bool = False

    def updated(self, options: Mapping[str, Any]) -> "DecodeSettings":
        """These settings with some changed. The host's parser checks the options that are not fields."""
        options = dict(options)
        if validated(bool, options.pop("no_replace_unk", False), "--no_replace_unk", strict=True):
            options["replace_unk"] = False
        common, others = {}, dict(self.host_options)
        for name, value in options.items():
            if name not in COMMON_OPTIONS:
                others[name] = value
            elif repr(value) != repr(getattr(self, name)):
                common[name] = validated(COMMON_OPTIONS[name], value, f"-{name}", strict=True)
        stated_defaults = self.stated_defaults.difference(options) | defaults_among(options)
        if options.get("transforms") in ([], (), NO_TRANSFORMS, [NO_TRANSFORMS], (NO_TRANSFORMS,)):
            del others["transforms"]
            stated_defaults |= {"transforms"}
        return dataclasses.replace(self, **common, host_options=others, stated_defaults=stated_defaults)

    @property
    def applies_own_subwords(self) -> bool:
        return self.own_tokenisation is not None and self.own_tokenisation.given_options is not None

    def without_own_subwords(self) -> "DecodeSettings":
        """Those that hold for a source that is in pieces already."""
        if self.own_tokenisation is None or self.own_tokenisation.given_options is None:
            return self
        return dataclasses.replace(
            self, host_options=self.own_tokenisation.given_options, own_tokenisation=None
        )

    def changed(self) -> dict[str, Any]:
        """The options that are not at their defaults, by the host's names."""
        common = {name: getattr(self, name) for name in COMMON_OPTIONS}
        changed = {name: value for name, value in common.items() if value != getattr(DecodeSettings, name)}
        return changed | dict(self.host_options)

    def files(self) -> dict[str, str]:
        """The options whose values are paths."""
        return {
            name: value for name, value in self.host_options.items() if value and names_a_file(name, value)
        }

    @property
    def samples(self) -> bool:
        return bool(self.epsilon_cutoff) or any(map(self.host_options.get, SAMPLING_OPTIONS[:2]))

    @property
    def sampling(self) -> Sampling:
        top_k, top_p, temperature = map(self.host_options.get, SAMPLING_OPTIONS, (0, 0, 1))
        top_k = max(0, top_k) if temperature else 1
        return Sampling(float(temperature or 1), top_k, top_p if 0 < top_p < 1 else 0, self.epsilon_cutoff)

    def length_cap(self, source_length: int) -> int:
        """The most tokens that a line's output may have: the host's rule, on the line's own length."""
        if self.max_length_ratio <= 0:
            return self.max_length
        return int(min(self.max_length, source_length * self.max_length_ratio + 5))

    def length_divisor(self, tokens: int) -> float:
        """An output's score is its log-probability over this. `tokens` includes its end mark."""
        length = tokens + 1  # The host counts the start mark too.
        base = {"none": 1, "avg": length, "wu": (5 + length) / 6}[self.length_penalty]
        return float(np.float64(base) ** self.alpha)


#: The fields, with the type of each.
COMMON_OPTIONS: dict[str, Any] = {
    item.name: item.type
    for item in dataclasses.fields(DecodeSettings)
    if item.name not in ("host_options", "stated_defaults", "own_tokenisation", "cuts_long_source")
}
#: The defaults for the options that a model may have its own for. Giving one of these is a choice.
REPLACEABLE_DEFAULTS: dict[str, Any] = {
    name: getattr(DecodeSettings, name)
    for name in ("min_length", "max_length", "replace_unk", "ban_unk_token")
} | {"block_ngram_repeat": 0}


@dataclass(frozen=True)
class CheckpointSearch:
    """One search, over one checkpoint or several at once: what either decoder is given."""

    member: str
    checkpoints: tuple[str, ...]
    settings: DecodeSettings
    #: How several checkpoints are joined at each step: one of RUNTIME_ENSEMBLES, or None for the host's way.
    runtime_ensemble: str | None
    random_stream: int
    #: On a GPU: the names of members, one a checkpoint, that are stacked and yet search apart.
    stacked_members: tuple[str, ...] = ()
    #: The checkpoints' weights in the runtime ensemble, which sum to 1; none if they are equal.
    shares: tuple[float, ...] = ()


def defaults_among(options: Mapping[str, Any]) -> frozenset[str]:
    return frozenset(name for name, default in REPLACEABLE_DEFAULTS.items() if options.get(name) == default)


def canonical_rule(name: str) -> str:
    """The paper's spelling of a runtime ensemble's name."""
    for rule in RUNTIME_ENSEMBLES:
        if str(name).lower() == rule.lower():
            return rule
    raise InputError(f"--runtime_ensemble: expected {' or '.join(RUNTIME_ENSEMBLES)}, found {name!r}.")


def names_a_file(option: str, value: Any) -> bool:
    """Whether the host takes this option's value as a path."""
    return isinstance(value, str) and option.endswith(("_model", "_vocab", "_path", "_table"))
