"""The file of member weights that `tune` writes and `--weights` reads."""

import json
import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.files.lines import read_lines
from onmt_postens.files.streams import FilePath, display_name

VERSION = 1
_MOST_CHARACTERS = 1 << 20
_SHAPE = 'expected {"version": 1, "weights": {"NAME": NUMBER, ...}}, as onmt_postens tune writes'


@dataclass(frozen=True)
class WeightsFile:
    weights: Mapping[str, float]
    #: The method that they were fitted for.
    method: str | None = None
    #: That method's numeric and named settings, such as "f_beta". Never a path, and never code.
    options: Mapping[str, Any] = field(default_factory=dict)

    def to_json(self, report: Mapping[str, Any]) -> str:
        """The file's text. `report` is for people; nothing reads it back."""
        record = {"version": VERSION, "method": self.method, "options": self.options, "weights": self.weights}
        return json.dumps(record | {"tuning": report}, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def read_weights(path: FilePath, encoding: str | None = None) -> WeightsFile:
    """The checked content of a weights file."""
    name, text = display_name(path), ""
    for line in read_lines(path, encoding):
        text += line + "\n"
        if len(text) > _MOST_CHARACTERS:
            raise InputError(f"{name} is over {_MOST_CHARACTERS:,} characters long; {_SHAPE}")

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        content: dict[str, Any] = {}
        for key, value in pairs:
            if key in content:
                raise InputError(f"{name}: {key!r} is given twice; keep one")
            content[key] = value
        return content

    try:
        record = json.loads(text, object_pairs_hook=without_repeats, parse_int=float)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: not valid JSON ({error.msg}); {_SHAPE}") from None
    except RecursionError:
        record = None
    if not isinstance(record, dict) or "version" not in record:
        raise InputError(f'{name} has no "version"; {_SHAPE}')
    if record["version"] not in (VERSION, str(VERSION)):
        found = json.dumps(record["version"]).removesuffix(".0")[:40]
        raise InputError(
            f'{name}: "version" is {found}, but only {VERSION} can be read; upgrade onmt_postens'
        )
    weights, method, options = record.get("weights"), record.get("method"), record.get("options") or {}
    if not isinstance(weights, dict) or not isinstance(options, dict) or not isinstance(method, str | None):
        raise InputError(f'{name}: "weights", "method" or "options" is missing or of a wrong type; {_SHAPE}')
    return WeightsFile(checked_weights(weights, name), method, options)


def checked_weights(weights: Mapping[Any, Any], source: str) -> dict[str, float]:
    """The weights as floats of which the largest is 1, so that no sum of them can overflow."""
    checked = {}
    for member, weight in weights.items():
        try:
            number = float(weight) if isinstance(weight, str | numbers.Real) else math.nan
        except (ValueError, OverflowError):
            number = math.nan
        if isinstance(weight, bool) or not 0 <= number < math.inf:
            found = repr(weight)[:40]
            raise InputError(f"{source}: the weight of {member} is {found}; expected a number of 0 or more")
        checked[str(member)] = number
    if not (largest := max(checked.values(), default=0)):
        raise InputError(f"{source}: no weight is above 0, so no member has a vote")
    return {member: weight / largest for member, weight in checked.items()}
