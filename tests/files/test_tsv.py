import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens.files.pool import Pool
from tests.helpers import assert_refused, read_json_lines, write

ROWS = [["ship runs aground", "ship aground", "a ship runs aground"], ["vote is off", "vote off", "no vote"]]
PLAIN = ["\t".join(row) for row in ROWS]


def rows_of(path):
    return [list(row) for block in Pool([path]).blocks(named=False) for row in block]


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


def test_another_separator_is_noticed(command, tmp_path):
    assert "semicolons" in command("select", write(tmp_path / "p.tsv", map(";".join, ROWS * 2))).err


def test_an_uneven_row_is_named_by_its_line(command, tmp_path):
    path = write(tmp_path / "p.tsv", ['a\t"b', 'c"\td', *PLAIN, "e\tf"])
    assert_refused(command("select", path), "p.tsv, line 5: has 2 columns")


@pytest.mark.parametrize(
    "names",
    [["bart", "pegasus", "llama"], ["System A", "System B", "System C"], ["gpt-4o", "T5 large", "r2"]],
)
def test_a_header_is_noticed_and_can_name_the_members(command, tmp_path, names):
    path = write(tmp_path / "p.tsv", ["\t".join(names), *PLAIN])
    assert "--input_format tsv_header" in command("select", path).err
    result = command("select", path, "--input_format", "tsv_header", "--details", tmp_path / "d")
    assert (result.out, result.err) == ("ship runs aground\nvote off\n", "")
    assert [each["member"] for each in read_json_lines(tmp_path / "d")[0]["candidates"]] == names


@pytest.mark.parametrize("lines", [PLAIN, ["Thanks.\tThanks!\tCheers.", *PLAIN], ["7\t-7\t8", "yes\tno\t4"]])
def test_a_first_row_of_texts_is_no_header(command, tmp_path, lines):
    assert command("select", write(tmp_path / "p.tsv", lines)).err == ""


@pytest.mark.parametrize("cells", [["q2", "q1"], ["-0.5", "-2.25"]])
def test_a_column_of_ids_or_scores_is_noticed(command, tmp_path, cells):
    path = write(tmp_path / "p.tsv", map("\t".join, zip(cells, PLAIN, strict=True)))
    assert "column 1" in command("select", path).err
