"""Candidates as they wait for selection: one row of JSON for each member and line."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onmt_postens.candidates import REFUSED, Candidate, Candidates
from onmt_postens.runtime.spool import SpooledRows

_FIELDS = ("text", "log_prob", "length", "search_score")
#: Written only where they are set.
_RARE_FIELDS = ("sampled", "finish_reason", "prompt_tokens", "completion_tokens")
#: How much is unpacked at a time, however many members there are: some 16,000 headlines.
_BYTES_AT_ONCE = 1 << 21


class Voter(NamedTuple):
    """What a member's candidates share. It is not in their rows, so a change decodes nothing again."""

    name: str
    weight: float | None = None


def to_rows(lines: Candidates, is_ranked: bool = True) -> list[bytes]:
    """A candidate's rank is its place in the row, unless each is to have a vote of its own."""
    rank = {} if is_ranked else {"rank": 0}
    entries = ([_entry(each) | rank for each in line] for line in lines)
    return [json.dumps(line, default=lambda number: number.item()).encode() for line in entries]


def has_refusal(row: bytes) -> bool:
    return any(each.get("finish_reason") == REFUSED for each in json.loads(row))


def side_by_side(members: Sequence[tuple[Voter, SpooledRows]]) -> Iterator[Candidates]:
    """The members' rows for one chunk, in pieces. Each line has all their candidates, in order."""
    line_bytes = [sum(sizes) for sizes in zip(*(rows.sizes for _, rows in members), strict=True)]
    first = held = 0
    for stop, size in enumerate(line_bytes, 1):
        held += size
        if held >= _BYTES_AT_ONCE or stop == len(line_bytes):
            yield _unpacked(members, first, stop)
            first = stop
            held = 0


def _entry(candidate: Candidate) -> dict[str, object]:
    entry = {name: getattr(candidate, name) for name in _FIELDS}
    return entry | {name: value for name in _RARE_FIELDS if (value := getattr(candidate, name))}


def _unpacked(members: Sequence[tuple[Voter, SpooledRows]], first: int, stop: int) -> Candidates:
    lines: Candidates = [[] for _ in range(first, stop)]
    for (name, weight), rows in members:
        for line, row in zip(lines, rows.read(first, stop), strict=True):
            line += [
                Candidate(member=name, weight=weight, rank=each.pop("rank", rank), **each)
                for rank, each in enumerate(json.loads(row))
            ]
    return lines
