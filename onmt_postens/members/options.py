"""The host's rarer options. Those that our own engines follow are declared here, so they need no host."""

import argparse
import difflib
import functools
import math
from collections.abc import Mapping
from typing import Any

from onmt_postens.decoder.settings import COMMON_OPTIONS, NO_TRANSFORMS, SUBWORD_TRANSFORMS
from onmt_postens.errors import InputError
from onmt_postens.installation import require_host


def _of_both_sides(**options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {f"{side}_{name}": declared for name, declared in options.items() for side in ("src", "tgt")}


_SUBWORD_OPTIONS = _of_both_sides(
    subword_model={}, subword_vocab={"default": ""}, vocab_threshold={"type": int, "default": 0}
)
_ONMT_TOKENIZER_OPTIONS = _of_both_sides(
    subword_type={"default": "none", "choices": ["none", "sentencepiece", "bpe"]},
    onmttok_kwargs={"default": "{'mode': 'none'}"},
) | {"gpt2_pretok": {"action": "store_true"}}
_LANGUAGE_OPTIONS = _of_both_sides(lang={"default": ""})
#: As argparse takes them, with the host's types and defaults.
OWN_OPTIONS: dict[str, dict[str, Any]] = {
    "transforms": {"nargs": "*", "default": []},
    **_SUBWORD_OPTIONS,
    **_ONMT_TOKENIZER_OPTIONS,
    **_LANGUAGE_OPTIONS,
    "phrase_table": {"default": ""},
    "tgt_file_prefix": {"action": "store_true"},
    "precision": {"default": "", "choices": ["", "fp32", "fp16", "int8"]},
    "block_ngram_repeat": {"type": int, "default": 0},
    "random_sampling_topk": {"type": int, "default": 0},
    "random_sampling_topp": {"type": float, "default": 0.0},
    "random_sampling_temp": {"type": float, "default": 1.0},
}


def first_of_the_hosts(options: Mapping[str, Any]) -> str | None:
    """An option or transform that only the host knows, as a flag."""
    if others := [name for name in options if name not in OWN_OPTIONS]:
        return f"-{others[0]}"
    names = options.get("transforms") or ()
    for name in names if isinstance(names, list | tuple) else [names]:
        if name not in (*SUBWORD_TRANSFORMS, NO_TRANSFORMS):
            return f"-transforms {name}"
    return None


def changed_own_options(flags: argparse.Namespace) -> dict[str, Any]:
    values = {name: getattr(flags, name) for name in OWN_OPTIONS}
    return {name: value for name, value in values.items() if value != _own_actions()[name].default}


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options from YAML or Python as the host's parser would give them, less those at their defaults."""
    actions = _own_actions()
    if flag := first_of_the_hosts(options):
        require_host(flag)
        from onmt_postens.host.options import member_actions

        actions = member_actions(options)
    for name in (name for name in options if name not in actions):
        close = difflib.get_close_matches(str(name), [*actions, *COMMON_OPTIONS], n=1)
        raise InputError(f"unknown option {name!r}" + (f"; did you mean {close[0]}?" if close else "."))
    checked = {name: _checked_value(actions[name], value) for name, value in options.items()}
    if (temperature := checked.get("random_sampling_temp", 1)) < 0:
        raise InputError(f"-random_sampling_temp: expected 0 or more, found {temperature}.")
    return {name: value for name, value in checked.items() if value != actions[name].default}


def acts_on_text(option: str) -> bool:
    """Whether it acts only before and after the search."""
    return option in ("transforms", "phrase_table") or bool(_transforms_that_read(option))


def idle_transform_options(options: Mapping[str, Any]) -> dict[str, list[str]]:
    """Those whose transform is not among -transforms, each with the transforms that would read it."""
    used = set(options.get("transforms", ()))
    # A config that training shares has these, and decoding never filters.
    readers = {name: _transforms_that_read(name) for name in options if not name.endswith("_seq_length")}
    return {name: names for name, names in readers.items() if names and used.isdisjoint(names)}


def _transforms_that_read(option: str) -> list[str]:
    if option in _ONMT_TOKENIZER_OPTIONS:
        return ["onmt_tokenize"]
    if option in _LANGUAGE_OPTIONS:
        return ["normalize"]
    if option in _SUBWORD_OPTIONS or option.endswith(("_subword_nbest", "_subword_alpha")):
        return list(SUBWORD_TRANSFORMS)
    if option in OWN_OPTIONS:
        return []
    from onmt_postens.host.options import transforms_by_option

    return transforms_by_option().get(option, [])


@functools.cache
def _own_actions() -> dict[str, argparse.Action]:
    parser = argparse.ArgumentParser()
    return {name: parser.add_argument(f"--{name}", **declared) for name, declared in OWN_OPTIONS.items()}


def _checked_value(action: argparse.Action, value: Any) -> Any:
    name = action.dest
    if value is None:
        return action.default
    if action.nargs == 0 or (action.type is bool and isinstance(value, bool)):
        if not isinstance(value, bool):
            raise InputError(f"-{name}: expected true or false, found {value!r}.")
        return value
    many = action.nargs in ("+", "*")
    items = value if many and isinstance(value, list | tuple) else [value]
    try:
        converted = [action.type(str(item)) if callable(action.type) else str(item) for item in items]
    except ValueError as error:
        raise InputError(f"-{name}: cannot use {value!r} ({error}).") from error
    if any(isinstance(item, float) and not math.isfinite(item) for item in converted):
        raise InputError(f"-{name}: expected a finite number, found {value!r}.")
    if action.choices is not None and not all(item in action.choices for item in converted):
        raise InputError(f"-{name}: expected one of {', '.join(map(str, action.choices))}, found {value!r}.")
    return converted if many else converted[0]
