"""Kernels that are the user's own function: `--utility`, and `--similarity` for one pair at a time."""

import math
import reprlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.selection.batch import Batch, LineError
from onmt_postens.selection.kernels.base import Kernel, TextKernel
from onmt_postens.user_code import FAILURES, FunctionName, as_list, described, failing_line

#: (each line's texts, their sources or None) -> for each line an n x n matrix, or n scores.
Utility = Callable[[list[list[str]], list[str] | None], Any]
#: (a candidate, another one in the place of the reference) -> a number; higher is more alike.
Similarity = Callable[[str, str], float]


class UtilityKernel(Kernel):
    """Calls the function once a batch. A reranker's n scores are a kernel that ignores its second text."""

    def __init__(self, utility: Utility | str) -> None:
        self._function, self._label = _loaded("--utility", utility)

    def matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        for result in self._results(batch):
            yield result if result.ndim == 2 else np.repeat(result[:, None], len(result), axis=1)

    def shortcut(self, batch: Batch, shares: np.ndarray | None) -> np.ndarray:
        """A reranker's scores stay exactly its own, which a mean over equal columns would round."""
        shares = batch.equal_votes() if shares is None else shares
        scores = []
        for result, (start, stop) in zip(self._results(batch), batch.spans(), strict=True):
            scores.append(result @ shares[start:stop] if result.ndim == 2 else result)
        return np.concatenate(scores)

    def _results(self, batch: Batch) -> list[np.ndarray]:
        spans = list(batch.spans())

        def call(lines: slice) -> Sequence[Any] | None:
            texts = [batch.texts[start:stop] for start, stop in spans[lines]]
            return as_list(
                self._function(texts, None if batch.sources is None else list(batch.sources[lines]))
            )

        try:
            results = call(slice(None))
        except FAILURES as error:
            line = failing_line(call, len(spans))
            where = f" on the {len(spans):,} lines from this one" if line is None else ""
            hint = "; its `sources` were None, since none were given (--src)" if batch.sources is None else ""
            hint = hint if "NoneType" in str(error) else ""
            problem = f"{self._label} raised {described(error)}{where}{hint}"
            raise LineError(batch.first + (line or 0), problem) from error
        if results is None or len(results) != len(spans):
            found = "no list" if results is None else f"a list of {len(results):,}"
            raise LineError(
                batch.first,
                f"{self._label} returned {found} for the {len(spans):,} lines from this one; "
                "expected one result a line",
            )
        return [
            self._checked(result, stop - start, line)
            for line, (result, (start, stop)) in enumerate(zip(results, spans, strict=True), batch.first)
        ]

    def _checked(self, result: Any, count: int, line: int) -> np.ndarray:
        numbers = _numbers(result)
        if numbers is None or numbers.shape not in ((count,), (count, count)):
            found = reprlib.repr(result) if numbers is None else f"the shape {numbers.shape}"
            raise LineError(
                line,
                f"{self._label} returned {' '.join(found.split())} for {count} candidates; "
                f"expected {count} scores or a {count} x {count} matrix",
            )
        if not np.isfinite(numbers).all():
            place = np.argwhere(~np.isfinite(numbers))[0]
            found = "NaN" if np.isnan(numbers[tuple(place)]) else "infinity"
            raise LineError(
                line, f"{self._label} returned {found} for candidate {place[0] + 1}; expected a finite number"
            )
        return numbers


class SimilarityKernel(TextKernel):
    """Calls the function once for each ordered pair of a line's distinct texts. An empty text scores 0."""

    def __init__(self, similarity: Similarity | str) -> None:
        self._function, self._label = _loaded("--similarity", similarity)

    def between(self, texts: list[str], line: int) -> np.ndarray:
        return np.array([[self._call(text, other, line) for other in texts] for text in texts])

    def _call(self, text: str, other: str, line: int) -> float:
        if not text.strip() or not other.strip():
            return 0.0
        try:
            value = self._function(text, other)
        except FAILURES as error:
            raise LineError(line, f"{self._label} raised {described(error)}") from error
        try:
            number = math.nan if isinstance(value, str | bytes) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise LineError(line, f"{self._label} returned {repr(value)[:40]}; expected a finite number")
        return number


def custom_kernel(utility: Utility | str | None, similarity: Similarity | str | None) -> Kernel:
    if utility is not None and similarity is not None:
        raise InputError("give --utility or --similarity, not both")
    if similarity is not None:
        return SimilarityKernel(similarity)
    assert utility is not None
    return UtilityKernel(utility)


def _loaded(flag: str, function: Callable[..., Any] | str) -> tuple[Callable[..., Any], str]:
    """The function, and what messages call it."""
    if callable(function):
        return function, f"{flag} {getattr(function, '__name__', type(function).__name__)}"
    try:
        return FunctionName.parse(str(function)).load(), f"{flag} {function}"
    except InputError as error:
        raise InputError(f"{flag}: {error}") from error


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
