"""Candidates as they wait for selection: one row of JSON a line, in a spool or a saved chunk alike."""

import json
from collections.abc import Callable, Iterator, Sequence

from onmt_postens.candidates import Candidate
from onmt_postens.search.member import Candidates

Rows = list[bytes]
#: A member's name, and a function that reads its rows for one chunk.
Voter = tuple[str, Callable[[], Rows]]

_FIELDS = ("text", "log_prob", "length", "search_score")
#: How many candidates are unpacked at a time, however many members there are.
_CANDIDATES_AT_ONCE = 16_000


def to_rows(lines: Candidates) -> Rows:
    entries = ([{name: getattr(each, name) for name in _FIELDS} for each in line] for line in lines)
    return [json.dumps(line, default=lambda number: number.item()).encode() for line in entries]


def read_side_by_side(voters: Sequence[Voter], count: int) -> Iterator[Candidates]:
    """A chunk of `count` lines in pieces, each line with all voters' candidates in their order."""
    start, width = 0, len(voters)
    while start < count:
        stop = min(count, start + max(1, _CANDIDATES_AT_ONCE // width))
        lines: Candidates = [[] for _ in range(start, stop)]
        for name, read in voters:
            for line, row in zip(lines, read()[start:stop], strict=True):
                line += [
                    Candidate(member=name, rank=rank, **each) for rank, each in enumerate(json.loads(row))
                ]
        start, width = stop, max(map(len, lines))
        yield lines
