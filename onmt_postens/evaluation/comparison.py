"""Every system and every method on the same outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from onmt_postens.candidates import Candidate, member_order
from onmt_postens.errors import InputError, UsageError, first_few
from onmt_postens.evaluation.fitted import fitted_parts
from onmt_postens.evaluation.given_scores import GivenScores
from onmt_postens.evaluation.labels import refuse_idle_lower_is_better
from onmt_postens.evaluation.leads import calls_a_line, pools_by_lead, with_calls
from onmt_postens.evaluation.member_traits import Traits
from onmt_postens.evaluation.methods import compared_methods
from onmt_postens.evaluation.recording import recorded_warnings
from onmt_postens.evaluation.references import Judge, LabelledPool, MetricSettings, read_labelled
from onmt_postens.evaluation.report.analysis import Analysis
from onmt_postens.evaluation.report.page import report_page
from onmt_postens.evaluation.report.subsets import Run
from onmt_postens.evaluation.rows import Row
from onmt_postens.evaluation.scoreboard import Pool, Scoreboard, members_answers, named_row
from onmt_postens.evaluation.side_by_side import side_by_side
from onmt_postens.evaluation.table_metrics.base import Resampling, TableMetric
from onmt_postens.evaluation.table_metrics.corpus import CorpusMetric
from onmt_postens.evaluation.table_metrics.rouge import RougeMetric
from onmt_postens.files.pool import PoolReader
from onmt_postens.files.tables import Table
from onmt_postens.scorers.registry import ROUGE
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.selection.batch import SharedLines
from onmt_postens.selection.settings import SelectionSettings
from onmt_postens.spelling import by_front, spelled, spelling

Item = TypeVar("Item")

_MEASUREMENTS = ("MaxRef", "Mean", "Max", "Min")


@dataclass(frozen=True)
class ComparisonSettings:
    metrics: MetricSettings
    #: The options of all the methods.
    selection: SelectionSettings
    #: By default, all that can run.
    methods: Sequence[str] = ()
    #: The row to test against; by default the best system.
    baseline: str | None = None
    resampling: Resampling = Resampling()
    #: Whether the pool's ratings lead in place of a metric. They need no references.
    scores: bool = False
    lower_is_better: bool = False

    def __post_init__(self) -> None:
        refuse_idle_lower_is_better(self.lower_is_better, has_scores=self.scores)
        self.resampling.check(self.metrics.specs[0])
        if self.scores and self.metrics.named:
            raise UsageError(
                f"{spelled('scores')} and {spelled('metric')} cannot both lead; "
                f"drop {spelled('metric')}, or use {spelled('bleu', True)} or {spelled('chrf', True)}"
            )
        if self.scores and self.selection.fuse:
            remedy = by_front(
                "write it with `select --fuse`, score that file too",
                python="make it with select_many, score it too",
            )
            raise UsageError(
                f"{spelled('fuse', True)} writes new text, which {spelled('scores')} cannot judge; "
                f"{remedy}, and give it to {spelled('extra')}"
            )


class Comparison:
    def __init__(self, read_pool: PoolReader, settings: ComparisonSettings) -> None:
        with recorded_warnings() as self._warnings:
            self._compare(read_pool, settings)

    def _compare(self, read_pool: PoolReader, settings: ComparisonSettings) -> None:
        pool = read_pool()
        labelled = read_labelled(pool)
        names = [each.name for each in pool.extras]
        extras = {
            name: [Candidate(text, name) for text in texts]
            for name, (_, texts) in zip(names, labelled.extras, strict=True)
        }
        judge = _judge(labelled, settings)
        metrics = reference_metrics(judge, settings.metrics) if judge else []
        judged = judge.lines if judge else range(len(labelled.lines))
        left_out = judge.remarks() if judge else []
        if pool.ratings:
            outputs = [[*line, *more] for line, *more in zip(labelled.lines, *extras.values(), strict=True)]
            markup = metrics[0].markup if metrics else RougeSettings()
            given, rated = GivenScores(pool.ratings, settings.lower_is_better).metric(outputs, markup)
            if unrated := len(labelled.lines) - len(rated):
                count = f"{unrated:,} of the {len(labelled.lines):,}"
                left_out.append(f"Left out {count} lines, on which an output has no score.")
            if not (judged := sorted(set(judged) & set(rated))):
                raise InputError(
                    f"no line has both a reference and all its scores; leave out {spelled('ref')}"
                )
            metrics.insert(0, given)
        board, *others = (Scoreboard(metric, judged) for metric in metrics)
        self._methods = compared_methods(settings.methods, labelled.lines, settings.selection)
        selectors = self._methods.selectors

        self._board, self._pool = board, SharedLines(_only(labelled.lines, judged))
        self._sources = None if labelled.sources is None else _only(labelled.sources, judged)
        self._references = [_only(lines, judged) for _, lines in labelled.references]
        # The verdict in ROUGE has always had its own fixed draws.
        self._verdict_draws = Resampling() if isinstance(board.metric, RougeMetric) else settings.resampling

        for each in (board, *others):
            each.of_all(self._pool)
        members = board.member_rows(self._pool)
        measurements = board.measurement_rows(self._pool)
        extra_rows = [board.row_of(name, _only(own, judged), "system") for name, own in extras.items()]
        systems = [_told_apart(row, [*selectors, *_MEASUREMENTS]) for row in (*members, *extra_rows)]
        methods = [
            board.method_row(name, each, self._pool, self._sources) for name, each in selectors.items()
        ]
        calls = dict.fromkeys(selectors, calls_a_line(self._pool))
        main = selectors[self._methods.main]
        for lead, asked in pools_by_lead(main, self._pool) if main.votes_on_answers else ():
            methods.append(board.method_row(f"Lead {lead}", main, asked, self._sources))
            calls[methods[-1].name] = calls_a_line(asked)
        self._method_rows = {row.name: row for row in methods}
        self._fitted = fitted_parts(settings.selection, labelled)
        rows = [*systems, *methods, *measurements]
        if settings.baseline:
            baseline = named_row(rows, settings.baseline)
        else:
            baseline = max(systems, key=board.merit) if systems else methods[0]
        self._table = side_by_side(board, others, rows, baseline, settings.resampling)

        self._remarks = _members_left_out(self._pool, members)
        if main.votes_on_answers:
            self._table = with_calls(self._table, calls)
            if "Lead 1" in calls:
                flag = spelled("stop_at_lead")
                self._remarks.append(
                    f"Lead N is {self._methods.main} under {flag} N. Calls are a line's mean."
                )
        self._remarks += [each.caveat() for each in self._fitted if each.seen]
        self._remarks += [*left_out, *Traits(members_answers(self._pool), None).copies()]
        if others and systems:
            self._remarks.append(_leading_metric(board, others, systems, settings.baseline))

    def remarks(self) -> list[str]:
        """On what is left out, and on which metric leads. They head the table's own notes too."""
        return [*self._methods.notes(), *self._remarks]

    def table(self) -> Table:
        return replace(self._table, notes=[*self.remarks(), *self._table.notes])

    def report(self) -> str:
        """The HTML page that explains the main method."""
        main = self._methods.main
        selector = self._methods.selectors[main]
        run = Run(selector, self._pool, self._sources, self._references)
        analysis = Analysis(self._board, run, self._method_rows[main], self._method_rows, self._verdict_draws)
        with spelling(python=False):  # The page is the same from either front end.
            table = self.table()
        return report_page(table, main, analysis, self._fitted, self._warnings)


def reference_metrics(judge: Judge, asked: MetricSettings) -> list[TableMetric]:
    """The one that leads comes first."""
    rouge = [RougeMetric(judge.rouge())] if asked.shows_rouge else []
    others = [CorpusMetric(judge.metric(spec)) for spec in asked.others]
    return [*rouge, *others] if asked.specs[0] == ROUGE else [*others, *rouge]


def _judge(labelled: LabelledPool, settings: ComparisonSettings) -> Judge | None:
    asked = settings.metrics
    if labelled.references:
        return labelled.judge(asked)
    if asked.others:
        raise UsageError(
            f"{spelled(asked.others[0], True)} needs the references; give {spelled('ref')}, or drop it"
        )
    if asked.rouge != RougeSettings():
        raise UsageError(
            f"{spelled('scores')} are taken as they are, "
            f"so without {spelled('ref')} ROUGE's flags have no effect"
        )
    return None


def _only(by_line: Sequence[Item], lines: Sequence[int]) -> list[Item]:
    return [by_line[line] for line in lines]


def _told_apart(row: Row, taken: Sequence[str]) -> Row:
    """A file may be named after the method that wrote it."""
    return replace(row, name=f"{row.name} (file)") if row.name in taken else row


def _members_left_out(pool: Pool, members: Sequence[Row]) -> list[str]:
    named = member_order(pool)
    if not named:
        return ['Left out the systems, Mean, Max and Min: give each candidate a "member" name.']
    partial = sorted(set(named) - {row.name for row in members})
    return [f"Left out the rows of members that miss some lines: {first_few(partial, 5)}."] if partial else []


def _leading_metric(
    lead: Scoreboard, others: Sequence[Scoreboard], systems: Sequence[Row], baseline: str | None
) -> str:
    best = [
        f"by {each.metric.name} is {max(map(each.rescored, systems), key=each.merit).name}" for each in others
    ]
    chosen = "MaxRef, Max and Min" if baseline else "MaxRef, Max, Min and the baseline"
    return f"{lead.metric.subject} leads: it chooses {chosen}. The best system {', and '.join(best)}."
