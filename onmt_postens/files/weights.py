"""The file of member weights that `tune` writes and `--weights` reads."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.files.json_file import read_json
from onmt_postens.files.streams import FilePath, display_name
from onmt_postens.files.validation import refuse_other_version, validated
from onmt_postens.spelling import spelled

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
    #: The members that `--keep` left out. They have the weight 0, and are not decoded.
    dropped: tuple[str, ...] = ()
    #: What `tune` found, unchecked. Selecting ignores it, and the report quotes it.
    tuning: Any = field(default=None, compare=False, repr=False)

    def to_json(self, report: Mapping[str, Any]) -> str:
        """The file's text. `report` is its `tuning`."""
        record = {"version": VERSION, "method": self.method, "options": self.options, "weights": self.weights}
        dropped = {"dropped": self.dropped} if self.dropped else {}
        return (
            json.dumps({**record, **dropped, "tuning": report}, indent=2, ensure_ascii=False, allow_nan=False)
            + "\n"
        )


def read_weights(path: FilePath, encoding: str | None = None) -> WeightsFile:
    """The checked content of a weights file."""
    name = display_name(path)
    content = read_json(path, encoding, _MOST_CHARACTERS, _SHAPE)
    try:
        record = _checked_record(content)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    weights = checked_weights(record["weights"], name)
    # The user may have given one a weight since.
    dropped = tuple(member for member in record.get("dropped", ()) if not weights.get(member))
    return WeightsFile(
        weights, record.get("method"), record.get("options", {}), dropped, content.get("tuning")
    )


def checked_weights(weights: Mapping[Any, Any], source: str) -> dict[str, float]:
    """The weights as floats of which the largest is 1, so that no sum of them can overflow."""
    from onmt_postens.files.schemas import Weight  # Selecting without weights need not wait for pydantic.

    try:
        checked = {str(member): validated(Weight, weight, str(member)) for member, weight in weights.items()}
    except InputError as error:
        raise InputError(f"{source}: the weight of {error} Give a number of 0 or more.") from None
    largest = max(checked.values(), default=0)
    if not largest:
        raise InputError(f"{source}: no weight is above 0, so no member has a vote")
    return {member: weight / largest for member, weight in checked.items()}


def _checked_record(record: Any) -> dict[str, Any]:
    from onmt_postens.files.schemas import WeightsObject

    if isinstance(record, dict):
        if "model" in record and "weights" not in record:
            raise InputError(f"holds a learned selector; give it to {spelled('selector')}")
        refuse_other_version(record, VERSION)
    try:
        return validated(WeightsObject, record)
    except InputError as error:
        raise InputError(f"{str(error).removesuffix('.')}; {_SHAPE}") from None
