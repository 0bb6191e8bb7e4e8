"""A message gives an option's name, and the front end that is running spells it."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

#: Python's functions spell these out.
_ARGUMENTS = {"ref": "references", "src": "sources"}
_in_python = ContextVar("in_python", default=False)


def spelled(name: str, value: str | int | None = None) -> str:
    """As `--metric bleu`, or as `metric="bleu"`. The value of a switch is True."""
    if not _in_python.get():
        return f"--{name}" if value is None or value is True else f"--{name} {value}"
    name = _ARGUMENTS.get(name, name)
    if value is None:
        return f"`{name}`"
    return f'`{name}="{value}"`' if isinstance(value, str) else f"`{name}={value}`"


def by_front(command: str, *, python: str) -> str:
    """For advice that differs in more than its spelling."""
    return python if _in_python.get() else command


@contextlib.contextmanager
def spelling(*, python: bool) -> Iterator[None]:
    """For the errors, warnings and notes of this thread. Without it, options are spelled as flags."""
    token = _in_python.set(python)
    try:
        yield
    finally:
        _in_python.reset(token)
