"""What `--stop_at_lead` would have scored, and for how many calls, replayed on saved replies."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from onmt_postens.candidates import Candidate
from onmt_postens.evaluation.scoreboard import Pool
from onmt_postens.files.tables import Column, Table
from onmt_postens.selection.lead import asking_order, calls_until_settled
from onmt_postens.selection.selector import Selector

_LEADS = (1, 2, 3, 4, 6, 8)


def pools_by_lead(selector: Selector, pool: Pool) -> Iterator[tuple[int, Pool]]:
    """The candidates that each lead would have asked for, up to the lead that saves no call."""
    lines = [[dataclasses.replace(each, rank=0) for each in line] for line in pool]  # Each has a whole vote.
    orders = [_asking_order(line, selector.member_weights()) for line in lines]
    ballots = selector.ballots(lines)
    for lead in _LEADS:
        asked = []
        for line, order, own in zip(lines, orders, ballots, strict=True):
            calls = calls_until_settled([own[at] for at in order], lead)
            asked.append([line[at] for at in sorted(order[:calls])])  # As in a run, for the sake of ties.
        if asked == lines:
            return
        yield lead, asked


def calls_a_line(pool: Pool) -> float:
    return sum(map(len, pool)) / len(pool)


def with_calls(table: Table, calls: Mapping[str, float]) -> Table:
    """`calls` are by row. The column takes the place of the words', which say little of an answer."""
    calls = {row["name"]: 1.0 for row in table.rows if row["kind"] == "system"} | dict(calls)
    rows = [{**row, "calls": calls.get(row["name"])} for row in table.rows]
    columns = [Column(each.key) if each.key == "length" else each for each in table.columns]
    return Table([*columns, Column("calls", "Calls", ".2f")], rows, table.notes)


def _asking_order(line: Sequence[Candidate], weights: Mapping[str, float]) -> list[int]:
    """Of positions on the line."""
    sizes: Counter[str] = Counter()
    by_place = {}
    for at, each in enumerate(line):
        by_place[each.member, sizes[each.member]] = at
        sizes[each.member] += 1
    own = {each.member: each.weight for each in line if each.weight is not None}
    return [by_place[place] for place in asking_order(sizes, weights or own)]
