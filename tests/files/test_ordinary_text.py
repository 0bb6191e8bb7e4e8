"""Text that only resembles a table, a title or records is never cut in silence."""

import json

import pytest

from onmt_postens import select
from tests.helpers import assert_refused, write, write_systems

SENTENCES = [
    "the ferry leaves at nine today",
    "rain closes two roads in the north",
    "the mayor will not resign",
]


@pytest.fixture
def select_copies(command, tmp_path):
    def call(lines, suffix="txt"):
        return command("select", *(write(tmp_path / f"{name}.{suffix}", lines) for name in "abc"))

    return call


@pytest.mark.parametrize(
    "lines",
    [
        ["machine translation, open source", "parsing, syntax", "vision, robots"],
        ["user_id, name", "city, country", "day, month"],
        ["The answer is 0.125", "The answer is 0.375", "The answer is 0.625"],
        ["card_id", "lost_card", "top_up"],
        [json.dumps({"product_id": number, "summary": "fine"}) for number in (3, 1, 2)],
    ],
)
def test_it_is_read_whole(select_copies, lines):
    assert select_copies(lines).out.splitlines() == lines


@pytest.mark.parametrize("first", ["gold", "google", "M25", "input_ids"])
def test_a_first_line_that_may_be_an_answer_is_not_dropped(select_copies, first):
    assert_refused(select_copies([first, *SENTENCES]), "--text_field", "--input_format text")


def test_json_answers_with_an_id_are_in_doubt(select_copies):
    lines = [json.dumps({"id": number, "text": "Oslo", "label": "LOC"}) for number in range(3)]
    assert_refused(select_copies(lines), "--text_field", "--input_format text")


def test_one_column_of_long_texts_is_no_source(select_copies):
    lines = [" ".join([sentence] * 3) for sentence in SENTENCES]
    assert select_copies(lines, "tsv").out.splitlines() == lines


@pytest.mark.parametrize("header", ["Big23\tLAB-GA\tLAB-MH", "beam\tbeam-lp\tgreedy", "00\t01\t02"])
def test_a_row_of_files_names_does_not_vote(command, tmp_path, header):
    table = write(tmp_path / "all.tsv", [header, *("\t".join([sentence] * 3) for sentence in SENTENCES)])
    assert_refused(command("select", table), "tsv_header")


def test_a_stray_word_edge_joins_nothing(command, tmp_path):
    output, reference = write_systems(
        tmp_path, out=["the dog ▁ran home", "rain"], ref=["the dog ran home", "rain"]
    )
    assert json.loads(command("score", output, "--ref", reference, "--json").out)[0]["rouge1"] == 100


@pytest.mark.parametrize("metric", ["wer", "ter"])
def test_a_short_failure_does_not_win_by_an_error_rate(metric):
    assert select(["Sorry", *SENTENCES[1:2] * 4], utility=metric).text == SENTENCES[1]
