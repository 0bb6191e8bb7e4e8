"""Reads `src_onmttok_kwargs` and `tgt_onmttok_kwargs`, which the host would run as Python."""

import ast
from typing import Any

from onmt_postens.errors import InputError


def plain_arguments(given: Any) -> dict[str, Any] | None:
    """From a dictionary or its text. None unless all its values are plain ones."""
    if isinstance(given, str):
        try:
            given = ast.literal_eval(given.strip())
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            return None
    if isinstance(given, dict) and all(type(name) is str and _is_plain(given[name]) for name in given):
        return dict(given)
    return None


def require_plain_arguments(option: str, given: Any) -> dict[str, Any]:
    if (arguments := plain_arguments(given)) is None:
        raise InputError(
            f"-{option} is not a dictionary of plain values, such as \"{{'mode': 'aggressive'}}\"; "
            "code in it is never run."
        )
    return arguments


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(type(item) is str for item in value)
    return value is None or type(value) in (bool, int, float, str)
