"""Checks a user's values with pydantic, and words its complaint as one of our errors."""

import functools
import reprlib
from collections.abc import Mapping
from typing import Any

from onmt_postens.errors import InputError


def validated(kind: Any, value: Any, name: str = "", *, strict: bool = False) -> Any:
    """`value` as the type `kind`. Errors call it `name`. Unless `strict`, a quoted number is a number."""
    from pydantic import ValidationError  # A tenth of a second, which most commands need not spend.

    try:
        return _adapter(kind).validate_python(value, strict=strict)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in (name, *first["loc"]) if part != "")
        problem = first["msg"].removeprefix("Value error, ").replace("Input should be", "expected", 1)
        found = "" if first["type"] == "missing" else f", found {reprlib.repr(first['input'])}"
        raise InputError(f"{place}: {problem}{found}." if place else f"{problem}{found}.") from None


def refuse_other_version(record: Mapping[str, Any], version: int) -> None:
    """Check a file's "version", if it has one, before its shape, which another version may have changed."""
    found = record.get("version", version)
    if found not in (version, str(version)):
        shown = reprlib.repr(found).removesuffix(".0")
        raise InputError(f'"version" is {shown}, but only {version} can be read; upgrade onmt_postens')


@functools.cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
