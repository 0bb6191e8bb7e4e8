"""One entry of a members file, from which a kind of member takes its keys."""

import dataclasses
import difflib
import itertools
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from onmt_postens.decoder.settings import DecodeSettings, canonical_rule, names_a_file
from onmt_postens.errors import InputError
from onmt_postens.files.validation import validated
from onmt_postens.files.weights import checked_weights

Model = TypeVar("Model")


def full_prompt(prompt: object) -> str:
    """What the model is sent, with `{src}` for the source. A prompt without it goes before the source."""
    if not isinstance(prompt, str):
        raise InputError(f'prompt: expected text in quotes, such as "summarize: {{src}}"; found {prompt!r}.')
    if "{src}" in prompt:
        return prompt
    if guess := [word for word in ("{}", "{source}", "{text}", "{input}") if word in prompt]:
        raise InputError(f"prompt: found {guess[0]}; the source line goes where {{src}} stands.")
    needs_space = prompt and not prompt[-1].isspace()
    return f"{prompt} {{src}}" if needs_space else f"{prompt}{{src}}"


def weighted(models: Sequence[Model], weights: object) -> tuple[list[Model], tuple[float, ...]]:
    """A runtime ensemble's models that weigh above 0, and their shares; no shares if these are equal."""
    if weights is None:
        return list(models), ()
    if not isinstance(weights, list | tuple) or len(weights) != len(models):
        raise InputError(
            f"weights: expected a list of {len(models)} numbers, one for each model; found {weights!r}."
        )
    values = checked_weights({f"model {at}": each for at, each in enumerate(weights, 1)}, "weights").values()
    shares = tuple(value / sum(values) for value in values if value)
    return list(itertools.compress(models, values)), shares if len(set(shares)) > 1 else ()


class Entry:
    def __init__(
        self, keys: Mapping[str, Any], folder: Path, defaults: DecodeSettings, pool_size: int | None
    ) -> None:
        """`folder` holds the members file, and `defaults` are the command line's settings."""
        self._left = dict(keys)
        self._asked_for: list[str] = []
        self._folder = folder
        self.defaults = defaults
        #: `--pool_size`, if it was given.
        self.pool_size = pool_size

    def __contains__(self, key: str) -> bool:
        return key in self._left

    def take(self, key: str, kind: Any, default: Any = None) -> Any:
        """The key's value as the type `kind`, or `default` if the entry does not have it."""
        self._asked_for.append(key)
        if key not in self._left:
            return default
        value = self._left.pop(key)
        # YAML leaves a quoted number, and 1e-3, as text. But its `yes` is no number.
        return validated(kind, value, key, strict=isinstance(value, bool))

    def take_prompt(self) -> str:
        return full_prompt(self.take("prompt", Any, ""))

    def take_ensemble(self, models: Sequence[str]) -> tuple[list[str], str | None, tuple[float, ...]]:
        """The models that count, the rule that joins them, and their shares."""
        rule, weights = self.take("runtime_ensemble", Any), self.take("weights", Any)
        if len(models) > 1 and not rule:
            raise InputError("several models need `runtime_ensemble: EnsSum` or `EnsMul`.")
        if weights is not None and not rule:
            raise InputError("weights: is for a `runtime_ensemble:`; a member's vote is its `weight:`.")
        kept, shares = weighted(models, weights)
        return kept, canonical_rule(rule) if rule else None, shares

    def path(self, name: str) -> str:
        """A relative path is looked for beside the file first, and then, as the host does, from here."""
        name = os.path.expanduser(name)
        beside = self._folder / name
        return str(beside) if name and (os.path.exists(beside) or not os.path.exists(name)) else name

    def refuse_other_keys(self, settings: Collection[str], why: str) -> None:
        """Only these decoding settings may be left. `why` says why the kind cannot follow others."""
        for key in self._left:
            if key not in settings:
                close = difflib.get_close_matches(key, [*settings, *self._asked_for], 1, 0.8)
                raise InputError(f"{key}: " + (f"unknown key; did you mean {close[0]}?" if close else why))

    def settings(self) -> DecodeSettings:
        """The command line's settings, changed by the keys that have not been taken."""
        cuts = self.take("long_source", Literal["refuse", "cut"]) == "cut"
        options = {
            key: self.path(value) if names_a_file(key, value) else value for key, value in self._left.items()
        }
        return dataclasses.replace(self.defaults.updated(options), cuts_long_source=cuts)
