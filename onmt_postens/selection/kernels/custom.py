"""Kernels that are the user's own function: `--utility`, and `--similarity` for one pair at a time."""

import math
import reprlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from onmt_postens.errors import InputError, PostEnsembleError, line_count
from onmt_postens.selection.batch import Batch, LineError
from onmt_postens.selection.kernels.base import Kernel, TextKernel
from onmt_postens.spelling import by_front, spelled
from onmt_postens.user_code.failures import FAILURES, as_list, described
from onmt_postens.user_code.loading import FunctionName, UserFunction

#: (each line's texts, their sources or None) -> for each line an n x n matrix, or n scores.
UtilityFunction = Callable[[list[list[str]], list[str] | None], Any]
#: (a candidate, another one in the place of the reference) -> a number; higher is more alike.
Similarity = Callable[[str, str], float]


class UserCodeError(LineError):
    """The user's function failed on a line."""


class UtilityKernel(Kernel):
    """Calls the function once a batch. Where it returns n scores and no matrix, they are c(s) already."""

    is_unscaled = True
    judges_fusion = True
    tells_two_apart = True

    def __init__(self, function: UserFunction, *, is_named: bool = False) -> None:
        """A named one is a scorer of ours, whose errors are worded already, and whose NaN means unrated."""
        self._function, self._is_named, self.label = function, is_named, function.label
        self._label = f"{spelled('utility')} {function.label}"

    def matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        for result in self._results(batch):
            if result.ndim == 1:
                raise InputError(f"{self._label} is a reranker, whose scores no weights can change")
            yield result

    def shortcut(self, batch: Batch, shares: np.ndarray | None) -> np.ndarray:
        shares = batch.equal_votes() if shares is None else shares
        scores = []
        for result, (start, stop) in zip(self._results(batch), batch.spans(), strict=True):
            scores.append(result @ shares[start:stop] if result.ndim == 2 else result)
        return np.concatenate(scores)

    def _results(self, batch: Batch) -> list[np.ndarray]:
        """One for each line. A line with no text at all has nothing to decide, and is not sent."""
        spans = list(batch.spans())
        by_line = [np.broadcast_to(0.0, (stop - start, stop - start)) for start, stop in spans]
        sent = [line for line, (start, stop) in enumerate(spans) if batch.filled[start:stop].any()]
        if not sent:
            return by_line
        texts = [batch.texts[slice(*spans[line])] for line in sent]
        sources = None if batch.sources is None else [batch.sources[line] for line in sent]
        try:
            results = as_list(self._function(texts, sources))
        except FAILURES as error:
            if self._is_named and isinstance(error, PostEnsembleError):
                raise
            # Calling it again to find the line would pay for the scores twice.
            problem = f"{self._label} raised {described(error)}"
            if len(sent) > 1:
                problem += f" on one of the {line_count(sent[-1] - sent[0] + 1)} from this one"
            if batch.sources is None and "NoneType" in str(error):
                option = by_front("--src, or `sources`", python="`sources`")
                problem += f"; its `sources` were None, since none were given ({option})"
            raise UserCodeError(batch.first + sent[0], problem) from error
        if results is None or len(results) != len(sent):
            found = "no list" if results is None else f"a list of {len(results):,}"
            raise UserCodeError(
                batch.first + sent[0],
                f"{self._label} returned {found} for the {line_count(len(sent))} from this one; "
                "expected one result a line",
            )
        for line, result in zip(sent, results, strict=True):
            by_line[line] = self._checked(result, int(batch.sizes[line]), batch.first + line)
        return by_line

    def _checked(self, result: Any, count: int, line: int) -> np.ndarray:
        numbers = _numbers(result)
        if numbers is None or numbers.shape not in ((count,), (count, count)):
            found = reprlib.repr(result) if numbers is None else f"the shape {numbers.shape}"
            raise UserCodeError(
                line,
                f"{self._label} returned {' '.join(found.split())} for {count} candidates; "
                f"expected {count} scores or a {count} x {count} matrix",
            )
        if not (self._is_named or np.isfinite(numbers).all()):
            place = np.argwhere(~np.isfinite(numbers))[0]
            found = "NaN" if np.isnan(numbers[tuple(place)]) else "infinity"
            raise UserCodeError(
                line, f"{self._label} returned {found} for candidate {place[0] + 1}; expected a finite number"
            )
        return numbers


class SimilarityKernel(TextKernel):
    """Calls the function once for each ordered pair of a line's distinct texts. An empty text scores 0."""

    tells_two_apart = True

    def __init__(self, similarity: Similarity | str) -> None:
        self._function = loaded_function(spelled("similarity"), similarity, "text, other")
        self._label = f"{spelled('similarity')} {self._function.label}"

    def between(self, lines: list[list[str]], first: int) -> Iterator[np.ndarray]:
        for line, texts in enumerate(lines, first):
            yield np.array([[self._call(text, other, line) for other in texts] for text in texts])

    def _call(self, text: str, other: str, line: int) -> float:
        if not text.strip() or not other.strip():
            return 0.0
        try:
            value = self._function(text, other)
        except FAILURES as error:
            raise UserCodeError(line, f"{self._label} raised {described(error)}") from error
        try:
            number = math.nan if isinstance(value, str | bytes) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise UserCodeError(line, f"{self._label} returned {repr(value)[:40]}; expected a finite number")
        return number


def loaded_function(flag: str, given: Callable[..., Any] | str, parameters: str) -> UserFunction:
    """Checked now, since its first call may come after hours of decoding."""
    try:
        if isinstance(given, UserFunction):
            function = given
        elif callable(given):
            function = UserFunction(given, getattr(given, "__name__", type(given).__name__))
        else:
            function = FunctionName.parse(str(given)).load()
    except InputError as error:
        raise InputError(f"{flag}: {error}") from error
    if problem := function.signature_problem(None, None):
        raise InputError(f"{flag} {function.label} must take ({parameters}): {problem}")
    return function


def _numbers(result: Any) -> np.ndarray | None:
    """None unless it is a regular array of numbers."""

    def plain(value: Any) -> Any:
        # numpy cannot take a tensor that is on a GPU or has a gradient, but every tensor has `tolist`.
        if hasattr(value, "tolist"):
            return value.tolist()
        return [plain(item) for item in value] if isinstance(value, list | tuple) else value

    try:
        numbers = np.array(result if isinstance(result, np.ndarray) else plain(result))
    except ValueError:  # Its rows differ in length.
        return None
    return numbers.astype(float) if numbers.dtype.kind in "biuf" else None
