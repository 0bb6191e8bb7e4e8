"""A user's regular expression, which must not run without end."""

import re
from collections.abc import Iterator
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.spelling import spelled

#: A pattern with a repeat inside a repeat may take years on one text.
_SECONDS = 2


class SlowPattern(InputError):
    """The message goes on from the name of the text."""


class UserPattern:
    def __init__(self, option: str, pattern: object) -> None:
        import regex  # Unlike `re`, it can be given a time limit.

        self._option, flags = option, regex.MULTILINE
        if isinstance(pattern, re.Pattern):
            names = ("ASCII", "DOTALL", "IGNORECASE", "MULTILINE", "VERBOSE")
            flags = sum(getattr(regex, name) for name in names if pattern.flags & getattr(re, name))
            pattern = pattern.pattern
        if not (isinstance(pattern, str) and pattern):
            raise InputError(f"{spelled(option)}: found {pattern!r}; expected a regular expression")
        try:
            self._compiled = regex.compile(pattern, flags)
        except (regex.error, OverflowError) as error:
            raise InputError(
                f"{spelled(option)}: '{pattern}' is no regular expression ({error}); "
                "put a backslash before a sign that stands for itself"
            ) from None

    def matches(self, text: str) -> Iterator[Any]:
        try:
            yield from self._compiled.finditer(text.replace("\r\n", "\n"), timeout=_SECONDS)
        except TimeoutError:
            raise SlowPattern(
                f"takes {spelled(self._option)} past its limit of {_SECONDS} seconds; "
                r"avoid a repeat inside a repeat, such as (\w+ ?)+"
            ) from None
