"""`compare` without references: who wins, how alike the members are, and what is amiss with any."""

from collections.abc import Sequence

import numpy as np

from onmt_postens.errors import InputError, line_count
from onmt_postens.evaluation.member_traits import FLAWS, Traits, likeness, win_shares
from onmt_postens.evaluation.methods import compared_methods
from onmt_postens.evaluation.recording import recorded_warnings
from onmt_postens.evaluation.references import read_labelled
from onmt_postens.evaluation.report.lines import browsed_lines
from onmt_postens.evaluation.report.page import checkup_page
from onmt_postens.evaluation.report.subsets import Run
from onmt_postens.evaluation.scoreboard import members_answers
from onmt_postens.files.pool import PoolReader
from onmt_postens.files.tables import Column, Table
from onmt_postens.selection.building import resolved
from onmt_postens.selection.given import named_by_place
from onmt_postens.selection.settings import SelectionSettings
from onmt_postens.spelling import spelled

_COLUMNS = [
    Column("name", "Member"),
    Column("wins", "Wins", ".1f"),
    Column("sole_wins", "Alone", ".1f"),
    Column("likeness", "Alike", ".1f"),
    Column("closest", "Closest"),
    Column("same", "Same", ".1f"),
    *(Column(key, heading, ".1f") for key, (heading, *_) in FLAWS.items()),
    Column("length", "Words", ".2f"),
    Column("lines"),
]


class Checkup:
    """It offers what a `Comparison` does. Of `methods`, the first selects."""

    def __init__(self, read_pool: PoolReader, methods: Sequence[str], settings: SelectionSettings) -> None:
        with recorded_warnings() as self._warnings:
            labelled = read_labelled(read_pool())
            pool = list(map(named_by_place, labelled.lines))
            if len(answers := members_answers(pool)) < 2:
                raise InputError(
                    f"found no two members that answer every line; give more, or {spelled('ref')}"
                )
            compared = compared_methods(methods[:1] or [str(resolved(settings).method)], pool, settings)
            self._method = compared.main
            self._run = Run(compared.selectors[compared.main], pool, labelled.sources, [])
            self._selections = self._run.selector.select_many(pool, labelled.sources)
        self._names, traits = list(answers), Traits(answers, labelled.sources)
        self._likeness = likeness([[each.text for each in own] for own in answers.values()])
        wins, sole_wins = win_shares(pool, self._selections)
        self._rows = []
        for place, (name, own) in enumerate(answers.items()):
            others = np.delete(range(len(answers)), place)
            closest = others[self._likeness[place, others].argmax()]
            self._rows.append(
                {
                    "name": name,
                    "wins": float(wins[name]),
                    "sole_wins": float(sole_wins[name]),
                    "lines": len(pool),
                }
                | {"likeness": 100 * self._likeness[place, others].mean(), "closest": self._names[closest]}
                | {"same": traits.same[place, closest], **traits.flaws[name]}
                | {"length": np.mean([len(each.text.split()) for each in own])}
            )
        self._findings = [*traits.findings(), *compared.notes()]

    def remarks(self) -> list[str]:
        return self._findings or ["No member is a copy, constant, often empty or cut off."]

    def table(self) -> Table:
        return Table(_COLUMNS, self._rows, [*self.remarks(), *self._legend()])

    def report(self) -> str:
        lines = browsed_lines(None, self._run, self._selections)
        table = Table(_COLUMNS, self._rows, self._legend())
        return checkup_page(
            table, self._method, self._run, self.remarks(), self._warnings, self._likeness, lines
        )

    def _legend(self) -> list[str]:
        return [
            f"In percent of {line_count(len(self._run.pool))}, the member wrote {self._method}'s winner "
            "(Wins), as no other did (Alone); the closest member's text (Same); its own commonest text; "
            "or the source.",
            "Alike is its mean word cosine with the others, in percent. Agreeing is not being right: "
            f"to see whether selecting helps, give {spelled('ref')} or {spelled('scores')}.",
        ]
