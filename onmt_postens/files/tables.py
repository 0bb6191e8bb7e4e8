"""One table as aligned text, Markdown, LaTeX, TSV, JSON or HTML. Names in it stay text in every format."""

import html
import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onmt_postens.files.escapes import printable

FORMATS = ("text", "markdown", "latex", "tsv", "json")

# An underscore inside a word marks nothing, and file names are full of them.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|@|(?<=www)\.")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[*"}  # After a row's end, they would be its options.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "μ": r"$\mu$", "±": r"$\pm$"}
)


@dataclass(frozen=True, slots=True)
class Column:
    #: The key in each row, and the column's name in TSV and JSON.
    key: str
    #: Its heading in text and Markdown. None keeps it out of those two.
    title: str | None = None
    #: The format of its numbers in text and Markdown; None for a column of words.
    number_format: str | None = None
    #: False for a column that only dresses up others for reading, which TSV and JSON leave out.
    is_data: bool = True
    #: For a metric's scores: 1 if higher is better, and -1 if lower is.
    sign: int = 0


@dataclass(frozen=True, slots=True)
class Table:
    columns: Sequence[Column]
    #: A value that is absent, None or NaN is an empty cell.
    rows: Sequence[Mapping[str, Any]]
    #: Lines to read with the table. TSV has no place for them.
    notes: Sequence[str] = ()


def render(table: Table, style: str = "text") -> str:
    """The table in one of `FORMATS`, ending in a newline. TSV and JSON keep the numbers unrounded."""
    return {"text": _text, "markdown": _markdown, "latex": _latex, "tsv": _tsv, "json": _json}[style](table)


def records(table: Table) -> list[dict[str, Any]]:
    """The rows as plain data, with None in empty cells."""
    keys = [column.key for column in table.columns if column.is_data]
    return [{key: _value(row, key) for key in keys} for row in table.rows]


def html_table(table: Table) -> str:
    """For a notebook."""
    columns, (headings, *body) = for_reading(table)

    def row(tag: str, cells: Sequence[str]) -> str:
        sides = ["left" if column.number_format is None else "right" for column in columns]
        return "".join(
            f'<{tag} style="text-align: {side}">{html.escape(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )

    rows = "".join(f"<tr>{row('td', cells)}</tr>\n" for cells in body)
    notes = "".join(f"<div>{html.escape(printable(note))}</div>\n" for note in table.notes)
    # These classes keep MathJax from reading a name between dollar signs as a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">\n'
        f"<table>\n<thead><tr>{row('th', headings)}</tr></thead>\n"
        f"<tbody>\n{rows}</tbody>\n</table>\n{notes}</div>"
    )


def tsv_cell(value: object) -> str:
    """A cell that no spreadsheet takes for a formula, or for the start of a quotation."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@", '"')) else text


def _text(table: Table) -> str:
    columns, cells = for_reading(table)
    # The headings go in as a row, since tabulate would set headers further apart.
    lines = [_laid_out(columns, cells, tablefmt="plain")]
    if table.notes:
        lines += ["", *map(printable, table.notes)]
    return "\n".join(lines) + "\n"


def _markdown(table: Table) -> str:
    columns, cells = for_reading(table)
    escaped = [list(map(_escaped, row)) for row in cells]
    lines = [_laid_out(columns, escaped, tablefmt="pipe", headers="firstrow")]
    if table.notes:
        lines += ["", *(f"- {_escaped(printable(note))}" for note in table.notes)]
    return "\n".join(lines) + "\n"


def _latex(table: Table) -> str:
    """In booktabs' style. Each metric's best is bold, and a rule parts rows of different "kind"."""
    columns, cells = for_reading(table)
    heading, *body = [[cell.translate(_LATEX) for cell in row] for row in cells]
    rivals = [place for place, row in enumerate(table.rows) if row.get("kind") != "measurement"]
    for index, column in enumerate(columns):
        if column.sign < 0:
            heading[index] += r" $\downarrow$"
        if column.sign and len(rivals) > 1:
            best = body[max(rivals, key=lambda place: column.sign * table.rows[place][column.key])][index]
            for place in rivals:
                if body[place][index] == best:
                    body[place][index] = rf"\textbf{{{best}}}"
    sides = "".join("l" if column.number_format is None else "r" for column in columns)
    lines = [
        r"% From onmt_postens. Needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{{sides}}}",
        r"\toprule",
    ]
    lines.append(" & ".join(heading) + r" \\")
    for _, group in itertools.groupby(zip(table.rows, body, strict=True), lambda pair: pair[0].get("kind")):
        lines += [r"\midrule", *(" & ".join(row) + r" \\" for _, row in group)]
    lines += [r"\bottomrule", r"\end{tabular}", *(f"% {printable(note)}" for note in table.notes)]
    return "\n".join(lines) + "\n"


def _tsv(table: Table) -> str:
    keys = [column.key for column in table.columns if column.is_data]
    rows = [keys, *(record.values() for record in records(table))]
    return "".join("\t".join(map(tsv_cell, row)) + "\n" for row in rows)


def _json(table: Table) -> str:
    return json.dumps({"version": 1, "rows": records(table), "notes": list(table.notes)}, indent=2) + "\n"


def _value(row: Mapping[str, Any], key: str) -> Any:
    value = row.get(key)
    return None if isinstance(value, float) and math.isnan(value) else value


def for_reading(table: Table) -> tuple[list[Column], list[list[str]]]:
    """The titled columns, and their cells as text with the headings first."""

    def cell(value: Any, column: Column) -> str:
        if value is None:
            return ""
        return printable(value) if isinstance(value, str) else format(value, column.number_format or "")

    columns = [column for column in table.columns if column.title is not None]
    body = [[cell(_value(row, column.key), column) for column in columns] for row in table.rows]
    return columns, [[cell(column.title, column) for column in columns], *body]


def _laid_out(columns: Sequence[Column], cells: Sequence[Sequence[str]], **style: Any) -> str:
    from tabulate import tabulate  # Slow to import, and TSV and JSON do without it.

    alignments = ["left" if column.number_format is None else "right" for column in columns]
    # The cells are finished text: a member named 1e3 or 007 must not be read as a number.
    return tabulate(cells, colalign=alignments, disable_numparse=True, preserve_whitespace=True, **style)


def _escaped(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text)
