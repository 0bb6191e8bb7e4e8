"""A kernel that is the user's own function."""

import importlib
import math
import os
import runpy
from collections.abc import Callable

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.selection.base import LineError
from onmt_postens.selection.kernels.overlap import TextKernel

#: (a candidate, another one in the place of the reference) -> a number; higher is more alike.
Similarity = Callable[[str, str], float]


class CustomKernel(TextKernel):
    """Calls the function once for each ordered pair of a line's distinct texts. An empty text scores 0."""

    def __init__(self, similarity: Similarity | str) -> None:
        self._function = load_function(similarity) if isinstance(similarity, str) else similarity
        if not callable(self._function):
            raise InputError(f"--similarity: {similarity!r} is not a function of two texts")

    def between(self, texts: list[str], line: int) -> np.ndarray:
        return np.array([[self._call(text, other, line) for other in texts] for text in texts])

    def _call(self, text: str, other: str, line: int) -> float:
        if not text.strip() or not other.strip():
            return 0.0
        try:
            value = self._function(text, other)
        except Exception as error:
            raise LineError(line, f"--similarity raised {_described(error)}") from error
        try:
            number = math.nan if isinstance(value, str | bytes) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise LineError(line, f"--similarity returned {repr(value)[:40]}; expected a finite number")
        return number


def load_function(name: str) -> Similarity:
    """What `module:function` or `file.py:function` names. This runs that module's code."""
    place, _, attribute = name.rpartition(":")
    if not place or not attribute:
        raise InputError(f"--similarity: found {name!r}; expected FILE.py:FUNCTION or MODULE:FUNCTION")
    if place.endswith(".py") and not os.path.isfile(place):
        raise InputError(f"--similarity: there is no file {place}")
    try:
        names = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
    except Exception as error:
        raise InputError(f"--similarity: loading {place} raised {_described(error)}") from error
    if attribute not in names:
        raise InputError(f"--similarity: {place} defines no {attribute}")
    return names[attribute]


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
