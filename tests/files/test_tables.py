import csv
import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens.files.tables import Column, Table, render

COLUMNS = [Column("name", "Name"), Column("score", "Score", ".2f"), Column("hidden")]
TABLE = Table(
    [*COLUMNS, Column("mark", "Mark", is_data=False)],
    [{"name": "日本_a", "score": -1.236, "hidden": 3, "mark": "x"}, {"name": "b", "score": float("nan")}],
    ["A note."],
)


def one_name(name, style):
    return render(Table(COLUMNS, [{"name": name, "score": 1.0}]), style)


def test_text():
    assert render(TABLE) == "Name    Score  Mark\n日本_a  -1.24  x\nb\n\nA note.\n"


def test_markdown():
    assert render(TABLE, "markdown").splitlines() == [
        "| Name   |   Score | Mark   |",
        "|:-------|--------:|:-------|",
        "| 日本_a |   -1.24 | x      |",
        "| b      |         |        |",
        "",
        "- A note.",
    ]


@pytest.mark.parametrize("style", ["text", "markdown"])
@pytest.mark.parametrize("name", ["007", "1e3", "0.10", "nan", "True", "  indented"])
def test_a_name_is_no_number(name, style):
    row = one_name(name, style).splitlines()[-1].removeprefix("| ")
    assert row.startswith(name + " ")
    assert "1.00" in row


@pytest.mark.parametrize("style", ["text", "markdown"])
def test_a_table_without_rows_has_its_headings(style):
    assert re.findall(r"\w+", render(Table(COLUMNS, []), style)) == ["Name", "Score"]


def test_tsv():
    assert render(TABLE, "tsv") == "name\tscore\thidden\n日本_a\t-1.236\t3\nb\t\t\n"


def test_json():
    rows = [{"name": "日本_a", "score": -1.236, "hidden": 3}, {"name": "b", "score": None, "hidden": None}]
    assert json.loads(render(TABLE, "json")) == {"version": 1, "rows": rows, "notes": ["A note."]}


@pytest.mark.parametrize("name", ["=1+1", "+top", "-lr0.1", "@best", ' "quoted'])
def test_a_name_is_no_formula_in_tsv(name):
    assert one_name(name, "tsv").splitlines()[1].split("\t")[0] == "'" + name


def test_a_name_is_no_markup_in_markdown():
    cell = one_name("<b>a|b</b> *c* [d](e) _f_ `g`", "markdown").splitlines()[2]
    assert cell.startswith(r"| \<b\>a\|b\</b\> \*c\* \[d\](e) \_f\_ \`g\` |")


@given(st.text('a\t\n\r"|\\\x1b\u2028='))
def test_no_name_breaks_the_grid(name):
    rows = list(csv.reader(io.StringIO(one_name(name, "tsv")), delimiter="\t"))
    assert [len(row) for row in rows] == [3, 3]
    assert [re.sub(r"\\.", "", line).count("|") for line in one_name(name, "markdown").splitlines()] == [
        3
    ] * 3
    assert [line.isprintable() for line in one_name(name, "text").splitlines()] == [True, True]
