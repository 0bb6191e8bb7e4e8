"""Several lines' candidates end to end, which is how selectors take them."""

import copy
import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from onmt_postens.candidates import CUT_OFF, REFUSED, Candidate
from onmt_postens.errors import InputError
from onmt_postens.scorers.answers.finders import AnswerFinder
from onmt_postens.scorers.patterns import SlowPattern
from onmt_postens.scorers.reasoning import all_without_reasoning
from onmt_postens.selection.constraints import Constraints

MAX_CANDIDATES = 4096

#: One line's candidates. A plain string stands for a `Candidate` with nothing but its text.
Line = Sequence[Candidate | str]
#: The source of each line, or None where the user gave no sources.
Sources = Sequence[str] | None

Found = TypeVar("Found")

_BY_CANDIDATE = "candidates written replies texts is_empty is_cut_off is_refusal filled breaches".split()
# Few enough for a batch's arrays to stay in the processor's cache.
_BATCH_CANDIDATES = 2048
#: A certain text's log-probability may be rounded to a little above 0.
_ROUNDING = 1e-4
#: The values of `finish_reason` as the large services spell them, in small letters.
_CUT_OFF = {CUT_OFF, "max_tokens", "max_output_tokens", "model_length"}
_REFUSED = {REFUSED, "content_filter", "safety", "recitation", "prohibited_content"}


class LineError(InputError):
    """One line's candidates cannot be used. `index` is its place in the call, for callers that stream."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(index, problem)
        self.index, self.problem = index, problem

    def __str__(self) -> str:
        return f"line {self.index + 1}: {self.problem}"


class Batch:
    """Line N holds the candidates from `bounds[N]` up to `bounds[N + 1]`."""

    def __init__(
        self,
        lines: Sequence[Line],
        first: int = 0,
        sources: Sources = None,
        find: AnswerFinder | None = None,
        constraints: Constraints | None = None,
    ) -> None:
        #: How many lines of the call came before these.
        self.first = first
        self.sources = sources
        self._find, self._constraints = find, constraints
        self.candidates = list(itertools.chain.from_iterable(lines))
        self._lay_out(np.array(list(map(len, lines))))
        self._kinds = set(map(type, self.candidates))
        #: Whether all are strings, which have neither members nor ranks.
        self.plain = self._kinds == {str}
        #: The texts as their members wrote them.
        self.written = cast(list[str], self.candidates) if self.plain else self._texts()
        self.is_empty = ~_are_filled(self.written)
        self.is_cut_off = self.is_refusal = np.zeros(len(self.written), dtype=bool)
        if not self.plain:
            self._read_fields()
        #: Without reasoning and refusals, unless that leaves a line nothing.
        self.replies = self._or_else(self._replies(), self.written)
        #: What `find` found in each reply, "" where it found nothing.
        self.answers = self._answers(find) if find else None
        #: The parts that vote: the answers on a line that has any, and otherwise the replies.
        self.texts = self._or_else(self.answers, self.replies) if self.answers else self.replies
        #: Which candidates hold more than white space in the part that votes.
        self.filled = ~self.is_empty if self.texts is self.written else _are_filled(self.texts)
        #: How often each reply goes against the constraints, if there are any.
        self.breaches = self._breaches(constraints) if constraints else None

    def values(self, field: str) -> Sequence[Any]:
        """Each candidate's field; None for a plain string."""
        if self.plain:
            return [None] * len(self.candidates)
        if self._kinds == {Candidate}:
            return self.once(field, lambda batch: list(map(operator.attrgetter(field), batch.candidates)))
        return [getattr(candidate, field, None) for candidate in self.candidates]

    def only(self, kept: np.ndarray) -> "Batch":
        """The same lines with some of their candidates, and at least one each."""
        chosen, sizes = kept.tolist(), np.add.reduceat(kept.astype(int), self.bounds[:-1])
        if self.texts is self.written:
            part = copy.copy(self)
            for name in _BY_CANDIDATE:
                if isinstance(value := getattr(self, name), list):
                    setattr(part, name, list(itertools.compress(value, chosen)))
                elif value is not None:
                    setattr(part, name, value[kept])
            part._lay_out(sizes)
        else:  # Which part of a text votes depends on the others on its line.
            left = itertools.compress(self.candidates, chosen)
            lines = [list(itertools.islice(left, size)) for size in sizes.tolist()]
            part = Batch(lines, self.first, self.sources, self._find, self._constraints)
            if part.texts != list(itertools.compress(self.texts, chosen)):
                return part
        part._whole = self, kept
        return part

    @property
    def whole(self) -> "Batch":
        """The batch that `only` cut its texts from, or else itself."""
        return self._whole[0] if self._whole else self

    def once(
        self,
        key: Hashable,
        compute: Callable[["Batch"], Found],
        narrow: Callable[[Found, "Batch", np.ndarray], Found] | None = None,
    ) -> Found:
        """What `compute` finds, kept. For a batch from `only`, `narrow` cuts it from the whole batch's."""
        if key not in self._found:
            if self._whole and narrow:
                whole, kept = self._whole
                self._found[key] = narrow(whole.once(key, compute, narrow), whole, kept)
            else:
                self._found[key] = compute(self)
        return self._found[key]

    def spans(self) -> Iterator[tuple[int, int]]:
        """Where each line starts and stops."""
        return itertools.pairwise(self.bounds.tolist())

    def equal_votes(self) -> np.ndarray:
        """Each candidate's share of its line's vote, when all count the same."""
        return 1 / self.sizes[self.line_of]

    def error(self, position: int, problem: str, kind: type[LineError] = LineError) -> LineError:
        """An error about the candidate at `position`, which `problem` goes on to describe."""
        line = int(self.line_of[position])
        member = getattr(self.candidates[position], "member", "")
        who = f"candidate {position - self.bounds[line] + 1}" + (f" ({member})" if member else "")
        return kind(self.first + line, f"{who} {problem}")

    def _lay_out(self, sizes: np.ndarray) -> None:
        self.sizes = sizes
        self.bounds = np.concatenate(([0], np.cumsum(sizes)))
        #: Each candidate's line.
        self.line_of = np.repeat(np.arange(len(sizes)), sizes)
        self._found: dict[Hashable, Any] = {}
        self._whole: tuple[Batch, np.ndarray] | None = None

    def _texts(self) -> list[str]:
        if self._kinds == {Candidate} and set(map(type, self.values("text"))) == {str}:
            return list(self.values("text"))
        texts = [item.text if isinstance(item, Candidate) else item for item in self.candidates]
        for position, text in enumerate(texts):
            if not isinstance(text, str):
                raise self.error(position, f"is of type {type(text).__name__}, not a string or a Candidate")
        return texts

    def _read_fields(self) -> None:
        reasons = self.values("finish_reason")
        if any(reasons):
            reasons = [str(reason).lower() for reason in reasons]
            self.is_cut_off = np.array([reason in _CUT_OFF for reason in reasons])
            self.is_refusal = np.array([reason in _REFUSED for reason in reasons])
        for field in ("log_prob", "lm_score"):
            values = self.values(field)
            for position, value in enumerate(values if any(values) else ()):
                if isinstance(value, float | int) and value > _ROUNDING:
                    raise self.error(
                        position,
                        f"has the {field} {value:g}, but a log-probability is at most 0; "
                        "if these are losses or perplexities, put a minus sign before each",
                    )

    def _replies(self) -> list[str]:
        replies = cast(list[str], all_without_reasoning(self.written))
        if self.is_refusal.any():
            return ["" if refuses else text for text, refuses in zip(replies, self.is_refusal, strict=True)]
        return replies

    def _answers(self, find: AnswerFinder) -> list[str]:
        """What a cut text said last is no final answer, and counts only if none on its line finished."""
        is_finished = _are_filled(self.replies) & ~self.is_cut_off
        counts = is_finished | ~np.logical_or.reduceat(is_finished, self.bounds[:-1])[self.line_of]
        answers: list[str] = []
        try:
            for text, own in zip(self.replies, counts.tolist(), strict=True):
                answers.append(find(text) if own else "")
        except SlowPattern as error:
            raise self.error(len(answers), str(error)) from None
        return answers

    def _breaches(self, constraints: Constraints) -> np.ndarray:
        found: list[int] = []
        for line, (start, stop) in enumerate(self.spans()):
            try:
                found += constraints.breaches(
                    self.replies[start:stop], self.sources[line] if self.sources else None
                )
            except SlowPattern as error:
                raise LineError(self.first + line, f"a text {error}") from None
        return np.array(found)

    def _or_else(self, parts: list[str], wholes: list[str]) -> list[str]:
        """The parts, but the wholes on a line where all parts are blank."""
        if parts is wholes:
            return wholes
        has_parts = np.logical_or.reduceat(_are_filled(parts), self.bounds[:-1])[self.line_of].tolist()
        return [part if has else whole for part, whole, has in zip(parts, wholes, has_parts, strict=True)]


def _are_filled(texts: Sequence[str]) -> np.ndarray:
    """Going through bytes is several times faster."""
    return np.frombuffer(bytes(map(bool, map(str.strip, texts))), dtype=bool)


class SharedLines(list[Sequence[Candidate]]):
    """For many selectors: its batches are kept, with what has been counted in them. It must not change."""

    def __init__(self, lines: Iterable[Sequence[Candidate]]) -> None:
        super().__init__(lines)
        self.kept: dict[Hashable, list[Batch]] = {}


def batches(
    lines: Sequence[Line],
    sources: Sources = None,
    find: AnswerFinder | None = None,
    constraints: Constraints | None = None,
) -> Iterator[Batch]:
    """The lines in order, several at a time. A line that is no list of candidates is a LineError."""
    if not isinstance(lines, SharedLines) or find or constraints:
        return _batches(lines, sources, find, constraints)
    if (key := None if sources is None else tuple(sources)) not in lines.kept:
        lines.kept[key] = list(_batches(lines, sources, None, None))
    return iter(lines.kept[key])


def _batches(
    lines: Sequence[Line], sources: Sources, find: AnswerFinder | None, constraints: Constraints | None
) -> Iterator[Batch]:
    if sources is not None and len(sources) != len(lines):
        raise InputError(f"found {len(sources):,} sources for {len(lines):,} lines; give one for each.")
    size = first = 0
    for index, line in enumerate(lines):
        if isinstance(line, str | bytes | Candidate):
            raise LineError(index, "found one text; expected a list of candidates")
        if not 0 < len(line) <= MAX_CANDIDATES:
            raise LineError(
                index, f"found {len(line):,} candidates; a line needs from 1 to {MAX_CANDIDATES:,}"
            )
        size += len(line)
        if size >= _BATCH_CANDIDATES or index == len(lines) - 1:
            held = slice(first, index + 1)
            yield Batch(lines[held], first, None if sources is None else sources[held], find, constraints)
            size, first = 0, index + 1
