"""Reads what a user's function returned, and says where it went wrong."""

import importlib
import os
import traceback
from collections.abc import Callable, Sequence
from typing import Any

#: A script that calls sys.exit must not end the run without a word.
FAILURES = (Exception, SystemExit)


def described(error: BaseException) -> str:
    """On one line: the exception, and the line of the user's own file that it came from."""
    cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}".removesuffix(": ")
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((package, "<frozen", os.path.dirname(importlib.__file__)))
    ]
    if not frames:
        return cause
    # The first file is the one that we called; later ones are libraries that it called.
    deepest = [frame for frame in frames if frame.filename == frames[0].filename][-1]
    return f"{cause} (at {os.path.basename(deepest.filename)}:{deepest.lineno})"


def failing_line(call: Callable[[slice], object], count: int) -> int | None:
    """After `call` has raised on `count` lines: a line on which it raises alone, found by halving."""
    start, stop = 0, count
    while stop - start > 1:
        middle = (start + stop) // 2
        if _raises(call, slice(start, middle)):
            stop = middle
        elif _raises(call, slice(middle, stop)):
            start = middle
        else:
            return None
    return start


def as_list(result: Any) -> Sequence[Any] | None:
    """The items of a list, array, tensor or generator; None for whatever else a function returned."""
    if hasattr(result, "tolist"):
        result = result.tolist()
    if isinstance(result, str | bytes | dict | set) or not hasattr(result, "__iter__"):
        return None
    return list(result)


def _raises(call: Callable[[slice], object], lines: slice) -> bool:
    try:
        call(lines)
    except FAILURES:
        return True
    return False
