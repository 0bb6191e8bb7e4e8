"""What the four functions return: the commands' tables, as data and for the eye."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.evaluation.checkup import Checkup
from onmt_postens.evaluation.comparison import Comparison
from onmt_postens.evaluation.learning import Learning
from onmt_postens.evaluation.learning_report import learning_table
from onmt_postens.evaluation.scoring import FileScores, scores_table
from onmt_postens.evaluation.tuning import Tuning
from onmt_postens.files.atomic import atomic_text
from onmt_postens.files.replacing import Kind, refuse_replacing
from onmt_postens.files.streams import FilePath
from onmt_postens.files.tables import Column, Table, html_table, records, render
from onmt_postens.files.weights import WeightsFile
from onmt_postens.selection.learned.selector_file import SelectorFile
from onmt_postens.spelling import spelling


class Result:
    """A table. A loop gives its rows as dicts, and `result[name]` is the row with that "name"."""

    def __init__(self, table: Table) -> None:
        #: The lines that are printed under the table.
        self.notes = list(table.notes)
        self._table = table

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(records(self._table))

    def __len__(self) -> int:
        return len(self._table.rows)

    def __contains__(self, name: object) -> bool:
        return any(row["name"] == name for row in self)

    def __getitem__(self, name: str) -> Any:
        for row in self:
            if row["name"] == name:
                return row
        raise KeyError(f"{name!r} is none of the rows: {', '.join(row['name'] for row in self)}")

    def to_pandas(self) -> Any:
        """A DataFrame with the rows' names as its index."""
        try:
            import pandas
        except ImportError:
            raise InputError(
                "to_pandas needs `pip install pandas`; list(result) gives the rows without it"
            ) from None
        return pandas.DataFrame(list(self)).set_index("name")

    def __repr__(self) -> str:
        return render(self._table).rstrip("\n")

    def _repr_html_(self) -> str:
        return html_table(self._table)


class Scores(Result):
    """A row a system. With only one, `scores["rouge1"]` is its figure."""

    def __init__(self, systems: Sequence[FileScores], ids: Sequence[Any] | None) -> None:
        super().__init__(_named_by(scores_table(systems), "System"))
        self._systems, self._ids = systems, ids

    def __getitem__(self, name: str) -> Any:
        if len(self) == 1 and name not in self:
            return next(iter(self))[name]
        return super().__getitem__(name)

    def per_line(self) -> list[dict[str, Any]]:
        """Every line's scores, with its system's "name", its "line" from 1, and its "id" if it has one."""
        return [
            {"name": row["name"], "line": index + 1}
            | ({} if self._ids is None else {"id": self._ids[index]})
            | dict(zip(system.by_line, scores, strict=True))
            for row, system in zip(self, self._systems, strict=True)
            for index, scores in system.rows()
        ]


class Compared(Result):
    """A row for each system, method and measurement."""

    def __init__(self, comparison: Comparison | Checkup) -> None:
        super().__init__(comparison.table())
        self._comparison = comparison

    def report(self, path: FilePath | None = None) -> str | None:
        """Writes the HTML page that explains the ensemble, or returns it if there is no `path`."""
        with spelling(python=True):
            if path is None:
                return self._comparison.report()
            refuse_replacing({"report": (path, Kind.REPORT)})
            with atomic_text(path) as file:
                file.write(self._comparison.report())
        return None


class _Fitted(Result):
    """Also the content of the command's file, and so is taken wherever that is."""

    def __init__(self, table: Table, figures: Mapping[str, Any], text: str) -> None:
        super().__init__(table)
        #: What the file keeps for people to read, such as "expected_gain".
        self.figures = copy.deepcopy(figures)
        self._text = text

    def save(self, path: FilePath) -> None:
        """Writes the file that the command writes."""
        refuse_replacing({"save": (path, Kind.SELECTOR if isinstance(self, SelectorFile) else Kind.WEIGHTS)})
        with atomic_text(path) as file:
            file.write(self._text)


class Tuned(_Fitted, WeightsFile):
    """A row a member. Give it as `weights`."""

    def __init__(self, tuning: Tuning) -> None:
        fitted = tuning.fitted
        WeightsFile.__init__(
            self, fitted.weights, fitted.method, fitted.options, fitted.dropped, tuning.report
        )
        _Fitted.__init__(self, tuning.table(), tuning.report, fitted.to_json(tuning.report))


class Learned(_Fitted, SelectorFile):
    """A row for each model that was tried. Give it as `selector`."""

    def __init__(self, learning: Learning, report: dict[str, Any]) -> None:
        SelectorFile.__init__(self, learning.selector.setting, learning.selector.model, learning=report)
        table = _with_bounds(_named_by(learning_table(learning, report), "Model"), report["held_out"])
        _Fitted.__init__(self, table, report, learning.selector.to_json(report))


def _named_by(table: Table, title: str) -> Table:
    """Its first column gets the key "name"."""
    first, *others = table.columns
    rows = [{**row, "name": row[first.key]} for row in table.rows]
    return Table([Column("name", title), *others], rows, table.notes)


def _with_bounds(table: Table, trials: Sequence[Mapping[str, Any]]) -> Table:
    """The interval as two numbers, in place of its text."""
    columns = [dataclasses.replace(each, is_data=each.key != "interval") for each in table.columns]
    keys = ("gain_low", "gain_high")
    rows = [
        {**row, **(dict(zip(keys, trial["interval"], strict=True)) if row["interval"] else {})}
        for row, trial in zip(table.rows, trials, strict=True)
    ]
    return Table([*columns, *map(Column, keys)], rows, table.notes)
