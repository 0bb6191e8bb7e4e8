"""Loads a user's function by its name, and says where it went wrong. This runs the user's code."""

import importlib
import importlib.util
import os
import sys
import traceback
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from onmt_postens.errors import InputError

#: A script that calls sys.exit must not end the run without a word.
FAILURES = (Exception, SystemExit)


@dataclass(frozen=True)
class FunctionName:
    """`FILE.py:NAME` or `MODULE:NAME`."""

    place: str
    name: str

    @classmethod
    def parse(cls, text: str, find_file: Callable[[str], str] = os.path.expanduser) -> "FunctionName":
        """`find_file` turns a relative path into the one that is meant."""
        place, _, name = text.rpartition(":")
        is_file = place.endswith(".py")
        if not name.isidentifier() or not (is_file or all(map(str.isidentifier, place.split(".")))):
            raise InputError(f"expected FILE.py:NAME or MODULE:NAME, found {text!r}.")
        if is_file:
            return cls(find_file(place), name)
        # A command's module path does not hold the user's own folder, where a plain name often lies.
        nearby = find_file(f"{place}.py")
        if "." not in place and os.path.isfile(nearby) and not _installed(place):
            return cls(nearby, name)
        return cls(place, name)

    def __str__(self) -> str:
        return f"{self.place}:{self.name}"

    @property
    def is_file(self) -> bool:
        return self.place.endswith(".py")

    def file(self) -> str | None:
        """Where the code lies, if it is in a file."""
        if self.is_file:
            return self.place
        return getattr(self._module(), "__file__", None)

    def load(self) -> Callable[..., Any]:
        function = getattr(self._module(), self.name, None)
        if function is None:
            raise InputError(f"{self.place} defines no {self.name}.")
        if not callable(function):
            raise InputError(f"{self} is of type {type(function).__name__}; expected a function.")
        return function

    def _module(self) -> types.ModuleType:
        if self.is_file and not os.path.isfile(self.place):
            raise InputError(f"there is no file {self.place}.")
        try:
            return _run_file(self.place) if self.is_file else importlib.import_module(self.place)
        except FAILURES as error:
            raise InputError(f"loading {self} raised {described(error)}") from error


def described(error: BaseException) -> str:
    """On one line: the exception, and the line of the user's own file that it came from."""
    cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}".removesuffix(": ")
    package = os.path.dirname(__file__) + os.sep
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


def _installed(module: str) -> bool:
    return module in sys.modules or importlib.util.find_spec(module) is not None


def _run_file(path: str) -> types.ModuleType:
    """Afresh each time and never from a .pyc file, so that what runs is what the file holds now."""
    path = os.path.abspath(path)
    folder, stem = os.path.split(path.removesuffix(".py"))
    if folder not in sys.path:
        sys.path.append(folder)  # It may import its neighbours, as a script may.
    module = types.ModuleType(f"onmt_postens_user_{stem.replace('.', '_')}")
    module.__file__ = path
    sys.modules[module.__name__] = module  # dataclasses and pickle look for it there.
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec"), vars(module))
    return module
