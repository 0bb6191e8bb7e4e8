"""Every system and every method on the same outputs."""

import logging
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from logging.handlers import BufferingHandler
from operator import itemgetter

from onmt_postens.candidates import member_order
from onmt_postens.errors import first_few
from onmt_postens.evaluation.methods import compared_methods
from onmt_postens.evaluation.references import LabelledFiles, MetricSettings, build_rouge
from onmt_postens.evaluation.report.analysis import Analysis
from onmt_postens.evaluation.report.page import report_page
from onmt_postens.evaluation.scoreboard import Pool, Row, Scoreboard
from onmt_postens.files.names import member_names
from onmt_postens.files.tables import Column, Table
from onmt_postens.metrics.translation import TRANSLATION_METRICS, TranslationMetric
from onmt_postens.selection.settings import SelectionSettings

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
    resamples: int = 1000
    seed: int = 0


class Comparison:
    def __init__(self, files: LabelledFiles, settings: ComparisonSettings) -> None:
        # The page travels without the terminal's output, so it carries the warnings too.
        recorder = BufferingHandler(capacity=sys.maxsize)
        recorder.setLevel(logging.WARNING)
        package_log = logging.getLogger("onmt_postens")
        package_log.addHandler(recorder)
        try:
            self._compare(files, settings)
        finally:
            package_log.removeHandler(recorder)
        self._warnings = list(dict.fromkeys(record.getMessage() for record in recorder.buffer))

    def _compare(self, files: LabelledFiles, settings: ComparisonSettings) -> None:
        self._labelled = labelled = files.read()
        pool = labelled.lines
        rouge = settings.metrics.rouge_for(labelled)
        self._board = board = Scoreboard(build_rouge(labelled.references, rouge))
        labelled.warn_if_misleading(rouge)
        other_metrics = settings.metrics.translation_metrics(labelled.references)
        self._methods = compared_methods(settings.methods, pool, settings.selection)
        selectors = self._methods.selectors

        members = board.member_rows(pool)
        measurements = board.measurement_rows(pool)
        names = member_names([*files.pool.paths, *files.extras])[len(files.pool.paths) :]
        extras = [
            board.row(name, texts, "system") for name, (_, texts) in zip(names, labelled.extras, strict=True)
        ]
        systems = [_told_apart(row, [*selectors, *_MEASUREMENTS]) for row in (*members, *extras)]
        methods = [
            board.row(name, selector.best_texts(pool, labelled.sources))
            for name, selector in selectors.items()
        ]
        rows = [*systems, *methods, *measurements]
        baseline = settings.baseline or (max(systems, key=board.rouge1) if systems else methods[0])
        table = board.summarise(rows, baseline, resamples=settings.resamples, seed=settings.seed)

        for name, metric in other_metrics.items():
            table = _with_metric(table, name, metric, rows, len(members))

        #: On the rows that are not there, and on which metric leads. They head the table's own notes too.
        self.remarks = [*self._methods.notes, *_members_left_out(pool, members)]
        if other_metrics and systems:
            self.remarks.append(_leading_metric(table, list(other_metrics), settings.baseline))
        self.table = replace(table, notes=[*self.remarks, *table.notes])

    def report(self) -> str:
        """The HTML page that explains the main method."""
        main = self._methods.main
        analysis = Analysis(
            self._board, self._labelled.lines, self._methods.selectors[main], self._labelled.sources
        )
        return report_page(self.table, main, analysis, self._warnings)


def _told_apart(row: Row, taken: Sequence[str]) -> Row:
    """A file may be named after the method that wrote it."""
    return replace(row, name=f"{row.name} (file)") if row.name in taken else row


def _members_left_out(pool: Pool, members: Sequence[Row]) -> list[str]:
    named = member_order(pool)
    if not named:
        return ['Left out the systems, Mean, Max and Min: give each candidate a "member" name.']
    partial = sorted(set(named) - {row.name for row in members})
    return [f"Left out the rows of members that miss some lines: {first_few(partial, 5)}."] if partial else []


def _leading_metric(table: Table, others: Sequence[str], baseline: str | None) -> str:
    systems = [record for record in table.rows if record["kind"] == "system"]
    best = [
        f"by {TRANSLATION_METRICS[name]} is {max(systems, key=itemgetter(name))['name']}" for name in others
    ]
    chosen = "MaxRef, Max and Min" if baseline else "MaxRef, Max, Min and the baseline"
    return f"ROUGE-1 leads: it chooses {chosen}. The best system {', and '.join(best)}."


def _with_metric(
    table: Table, name: str, metric: TranslationMetric, rows: Sequence[Row], members: int
) -> Table:
    """Add a corpus metric's column. The first rows are the members; the row without texts is their Mean."""
    scores = [None if row.texts is None else metric.score(row.texts, row.name) for row in rows]
    mean = statistics.mean(score for score in scores[:members] if score is not None) if members else None
    records = [
        {**record, name: mean if score is None else score, f"{name}_signature": metric.signature}
        for record, score in zip(table.rows, scores, strict=True)
    ]
    columns = [*table.columns, Column(name, TRANSLATION_METRICS[name], ".2f"), Column(f"{name}_signature")]
    return Table(columns, records, [*table.notes, metric.signature])
