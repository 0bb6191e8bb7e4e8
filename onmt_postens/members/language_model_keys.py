"""The keys that mean the same for an endpoint and for a causal Hugging Face model."""

from typing import Annotated, Any, Literal

from annotated_types import Interval, MinLen

from onmt_postens.decoder.settings import Count
from onmt_postens.errors import InputError

Text = Annotated[str, MinLen(1)]
Api = Literal["chat", "completions"]
CutOff = Literal["keep", "drop"]
KEY_TYPES: dict[str, Any] = {
    "temperature": Annotated[float, Interval(ge=0, le=100)],
    "top_p": Annotated[float, Interval(gt=0, le=1)],
    "max_tokens": Count,
    "stop": list[Text] | Text,
}


def refuse_source_in_system(system: str | None) -> None:
    if "{src}" in (system or ""):
        raise InputError("system: is the same for every line; put {src} in `prompt:`.")


def identical_samples(count: int) -> InputError:
    return InputError(
        f"at temperature 0 its {count} samples would be the same; raise it, or give `samples: 1`."
    )
