import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens import select_many
from onmt_postens.errors import InputError
from onmt_postens.files.inputs import InputFiles
from onmt_postens.files.line_pool import line_pool
from tests.helpers import assert_refused, read_json_lines, write

ROWS = [["ship runs aground", "ship aground", "a ship runs aground"], ["vote is off", "vote off", "no vote"]]
PLAIN = ["\t".join(row) for row in ROWS]
WINNERS = "ship runs aground\nvote off\n"


def rows_of(path):
    return [list(row) for block in line_pool(InputFiles([path])).blocks(False) for row in block]


def saved_by_csv(path, rows, **style):
    with open(path, "w", newline="") as file:
        csv.writer(file, delimiter="\t", **style).writerows(rows)
    return path


@pytest.mark.parametrize("before", [0, 1, 1500])
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(
    "text", ["two\nlines", "a\ttab", "gap\n\nbetween", 'said "no"', "long\n" * 20_000], ids=len
)
def test_a_quoted_cell_stays_one_cell(tmp_path, before, place, text):
    special = [text if column == place else "plain words" for column in range(3)]
    rows = [*ROWS * before, special, *ROWS]
    assert rows_of(saved_by_csv(tmp_path / "p.tsv", rows)) == rows


@given(
    st.lists(st.lists(st.text('ab "\t\n').map("x{}".format), min_size=3, max_size=3), min_size=1, max_size=6)
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows):
    rows = [['a "b"', "c", "d"], *rows]
    assert rows_of(saved_by_csv(tmp_path_factory.mktemp("tsv") / "p.tsv", rows)) == rows


def test_quotes_around_every_cell_are_removed(tmp_path):
    assert rows_of(saved_by_csv(tmp_path / "p.tsv", ROWS * 2, quoting=csv.QUOTE_ALL)) == ROWS * 2


def test_a_texts_own_quotes_are_kept(tmp_path):
    rows = [['"We will stay', "We stay", '"Stay," he said'], ['until May."', '"Until May."', "to May"], *ROWS]
    assert rows_of(write(tmp_path / "p.tsv", map("\t".join, rows))) == rows


@pytest.mark.parametrize("header", [[], ["gpt;llama;mistral"]])
def test_another_separator_is_read(command, tmp_path, header):
    path = write(tmp_path / "p.tsv", [*header, *map(";".join, ROWS)])
    assert command("select", path).out == WINNERS


def test_an_uneven_row_is_named_by_its_line(command, tmp_path):
    path = write(tmp_path / "p.tsv", ['a\t"b', 'c"\td', *PLAIN, "e\tf"])
    assert_refused(command("select", path), "p.tsv, line 5: has 2 columns")


@pytest.mark.parametrize(
    "names",
    [["bart", "pegasus", "llama"], ["System A", "System B", "System C"], ["gpt-4o", "T5 large", "r2"]],
)
@pytest.mark.parametrize("title", [[], ["Report of May\t\t", "\t\t"], ["Report", ""]])
def test_a_header_names_the_members(command, tmp_path, names, title):
    path = write(tmp_path / "p.tsv", [*title, "\t".join(names), *PLAIN])
    assert command("select", path, "--details", tmp_path / "d").out == WINNERS
    assert [each["member"] for each in read_json_lines(tmp_path / "d")[0]["candidates"]] == names


@pytest.mark.parametrize(
    "lines",
    [
        PLAIN,
        ["Thanks.\tThanks!\tCheers.", *PLAIN],
        ["7\t-7\t8", "yes\tno\t4"],
        ["cat\tcats\tcat", *PLAIN],
        ["A\tB\tC", "B\tB\tD"],
    ],
)
def test_a_first_row_of_texts_is_no_header(command, tmp_path, lines):
    assert command("select", write(tmp_path / "p.tsv", lines)).err == ""


def test_a_title_without_a_header_is_refused(command, tmp_path):
    path = write(tmp_path / "p.tsv", ["Report of May\t\t", "\t\t", *PLAIN * 2])
    assert_refused(command("select", path), "title", "--input_format tsv")


def test_a_row_that_may_be_a_header_is_refused_with_both_flags(command, tmp_path):
    path = write(tmp_path / "p.tsv", ["anna\tboris\tchen", *PLAIN])
    assert_refused(command("select", path), "--input_format tsv_header", "--input_format tsv ")
    assert command("select", path, "--input_format", "tsv_header").out == WINNERS
    assert command("select", path, "--input_format", "tsv").out == f"anna\n{WINNERS}"


@pytest.mark.parametrize(
    "cells",
    [
        ["q2", "q1"],
        [1, 2],
        ["-0.5", "-2.25"],
        [f"a long article on the {word} and on much else" for word in "abcd"],
    ],
)
def test_a_column_of_ids_scores_or_sources_does_not_vote(command, tmp_path, cells):
    path = write(tmp_path / "p.tsv", [f"{cell}\t{row}" for cell, row in zip(cells, PLAIN * 2, strict=False)])
    assert_refused(command("select", path), "column 1", "--input_format tsv")


@pytest.mark.parametrize("name", ["question", "Source", "source_text", "reference"])
def test_a_named_source_is_refused_in_every_table(command, tmp_path, name):
    frame = pd.DataFrame(ROWS, columns=list("abc")).assign(**{name: ["what is it", "who is it"]})
    with pytest.raises(InputError, match=f"'{name}' looks like no system"):
        select_many(frame)
    for path, separator in ((tmp_path / "p.tsv", "\t"), (tmp_path / "p.csv", ",")):
        frame.to_csv(path, sep=separator, index=False)
        for flags in ([], ["--input_format", "tsv_header"]):
            assert_refused(command("select", path, *flags), f"'{name}' looks like no system", "--text_field")
        assert command("select", path, "--text_field", "a,b,c", "--output_format", "text").out == WINNERS
