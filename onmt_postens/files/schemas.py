"""What users' JSON may hold. Importing this loads pydantic, so readers do that only when they need it."""

import contextlib
import math
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field
from typing_extensions import NotRequired, TypedDict  # pydantic refuses typing's before Python 3.12.

from onmt_postens.candidates import token_count_or_none


def _as_number(value: Any) -> Any:
    """Exports often quote numbers. pydantic alone would take `true` and NaN for numbers too."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            value = float(value)
    if isinstance(value, bool) or (isinstance(value, float) and math.isnan(value)):
        raise ValueError("expected a number")
    return value


def _as_name(value: Any) -> Any:
    """Members are often numbered."""
    if value is None:
        return ""
    return str(value) if isinstance(value, (int, float)) else value


def _rated(scores: dict[str, float | None] | None) -> dict[str, float] | None:
    """Null and NaN stand for a score that the candidate lacks."""
    rated = {name: own for name, own in (scores or {}).items() if own is not None and not math.isnan(own)}
    if any(map(math.isinf, rated.values())):
        raise ValueError("expected finite numbers")
    return rated or None


def _text_or_none(value: Any) -> str | None:
    return value if isinstance(value, str) else None


Number = Annotated[float, BeforeValidator(_as_number)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_as_number)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_as_number)]
OutsideScores = Annotated[dict[str, float | None] | None, AfterValidator(_rated)]


class CandidateObject(TypedDict):
    """The fields of a `Candidate`. Null stands for the default, and other keys are ignored."""

    text: str
    member: NotRequired[Annotated[str, BeforeValidator(_as_name)]]
    log_prob: NotRequired[Number | None]
    rank: NotRequired[Annotated[Count | None, AfterValidator(lambda rank: rank or 0)]]
    length: NotRequired[Count | None]
    search_score: NotRequired[Number | None]
    lm_score: NotRequired[Number | None]
    sampled: NotRequired[Annotated[bool | None, AfterValidator(bool)]]
    outside_scores: NotRequired[OutsideScores]
    weight: NotRequired[Weight | None]
    # Users' files could hold anything under these names before they were read.
    finish_reason: NotRequired[Annotated[str | None, BeforeValidator(_text_or_none)]]
    prompt_tokens: NotRequired[Annotated[int | None, BeforeValidator(token_count_or_none)]]
    completion_tokens: NotRequired[Annotated[int | None, BeforeValidator(token_count_or_none)]]


class WeightsObject(TypedDict):
    """A weights file. Other keys, such as the report of `tune`, are ignored."""

    version: Any
    weights: dict[Any, Any]
    method: NotRequired[str | None]
    dropped: NotRequired[list[str]]
    options: NotRequired[Annotated[dict[Any, Any], BeforeValidator(lambda options: options or {})]]
