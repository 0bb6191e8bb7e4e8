"""Files that are not one bare text a line, as the commands meet them."""

import csv
import io
import json
import subprocess

import pytest

from onmt_postens.files.inputs import InputFiles
from onmt_postens.files.line_pool import line_pool
from onmt_postens.files.texts import read_sources, read_texts
from tests.helpers import OURS, assert_refused, read, write, write_systems

TEXTS = ["storm closes two schools", "mayor quits, aides say", "rates rise in 2031", "union ends strike"]
SCORES = ["-0.4125", "-12.5", "-1e-05", "0.0"]


def rouge1(result):
    assert result.status == 0, result.err
    return json.loads(result.out)[0]["rouge1"]


@pytest.fixture
def reference(tmp_path):
    return write(tmp_path / "ref.txt", TEXTS)


@pytest.fixture
def score(command, reference):
    return lambda path, *flags: command("score", path, "--ref", reference, "--json", *flags)


def table(rows, separator):
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator).writerows(rows)
    return stream.getvalue().splitlines()


@pytest.mark.parametrize("name", ["out.txt", "out.tsv"])
@pytest.mark.parametrize("form", ["{t}\t{s}", "{s}\t{t}", "{t}\ttensor({s})"])
def test_a_column_of_scores_is_left_out(command, score, tmp_path, name, form):
    path = write(tmp_path / name, [form.format(t=t, s=s) for t, s in zip(TEXTS, SCORES, strict=True)])
    result = score(path)
    assert rouge1(result) == 100
    assert name in result.err and "warning" not in result.err
    assert rouge1(score(path, "--input_format", "text")) < 100
    assert command("select", path, path, path).out.splitlines() == TEXTS
    assert command("select", path, path, path, "--input_format", "text").out.splitlines() == read(path)


@pytest.mark.parametrize("form", ["{s}\t{t}\t{s}", "{t} ||| {s}"])
def test_scores_beside_a_reference_and_an_empty_text(tmp_path, form):
    texts = ["", *TEXTS[1:]]
    path = write(tmp_path / "r", [form.format(t=t, s=s) for t, s in zip(texts, SCORES, strict=True)])
    assert list(line_pool(InputFiles([], references=[path])).references[0].texts) == texts


@pytest.mark.parametrize("odd", ["\tn/a", "\t", "", "\t#DIV/0!"])
def test_a_line_that_lacks_its_score_is_refused(score, tmp_path, odd):
    path = write(tmp_path / "out", [TEXTS[0] + odd, *(f"{text}\t-0.5" for text in TEXTS[1:])])
    assert_refused(score(path), "out, line 1")


def test_scores_beside_answers_that_are_numbers(tmp_path):
    assert list(read_texts(write(tmp_path / "out", ["1984\t-0.2", "7\t-1.5"]))) == [["1984", "7"]]


def test_equal_scores_do_not_vote(command, tmp_path):
    files = write_systems(tmp_path, a=["red\t-0.5"], b=["blue sky\t-0.5"], c=["blue sea\t-7.25"])
    assert command("select", *files).out == "blue sky\n"


@pytest.mark.parametrize("name", ["d.jsonl", "d.txt", "d.tsv", "d.gz"])
def test_details_under_any_name(command, score, reference, tmp_path, name):
    other = write(tmp_path / "other.txt", ["x"] * 4)
    copy = write(tmp_path / "copy.txt", TEXTS)
    assert command("select", other, reference, copy, "--details", tmp_path / name).status == 0
    assert rouge1(score(tmp_path / name)) == 100
    assert command("select", tmp_path / name).out.splitlines() == TEXTS


def test_a_damaged_line_of_details_is_named(score, tmp_path):
    path = write(tmp_path / "d", ['{"text": "a", "candidates": ["a"]}', '{"text": "b", "cand'])
    assert_refused(score(path), "d, line 2: not valid JSON")


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.txt"])
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("header", [["seg_id", "hypothesis"], ["", "text"], ["ID", "Output"]])
def test_a_table_with_a_header_needs_no_flag(command, score, tmp_path, name, separator, header):
    path = write(tmp_path / name, table([header, *enumerate(TEXTS)], separator))
    assert rouge1(score(path)) == 100
    assert command("select", path, "--output_format", "text").out.splitlines() == TEXTS
    assert command("select", path, "--input_format", "text").out.splitlines() == read(path)


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.txt"])
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("ids", [["doc-7", "doc-2", "doc-9", "doc-1"], [3, 1, 2, 0]])
def test_ids_without_a_header_are_refused(command, score, tmp_path, name, separator, ids):
    path = write(tmp_path / name, table(zip(ids, TEXTS, strict=True), separator))
    for result in (score(path), command("select", path)):
        assert_refused(result, name, "header", "--input_format text")


@pytest.mark.parametrize(
    ("lines", "remedy"),
    [
        ([f"{text} -0.{number}1" for number, text in enumerate(TEXTS)], "with a tab"),
        ([f"(0.{number}15) {text}" for number, text in enumerate(TEXTS)], "with a tab"),
        ([f"{text}\t{number}.5" for number, text in enumerate(TEXTS)], "--input_format with_score"),
        ([f"{TEXTS[number]}\t{number}" for number in (2, 0, 3, 1)], "header"),
        (["Summary", *TEXTS[1:]], "--text_field Summary"),
        ([f"PRED {number}: {text}" for number, text in enumerate(TEXTS)], "texts alone"),
        ([f"utt000{number} {text}" for number, text in enumerate(TEXTS)], "texts alone"),
        ([str([{"summary_text": text}]) for text in TEXTS], "texts alone"),
        ([str(text.encode()) for text in TEXTS], "texts alone"),
    ],
)
def test_what_is_ambiguous_is_refused_with_each_reading(command, score, tmp_path, lines, remedy):
    path = write(tmp_path / "o.txt", lines)
    for result in (score(path), command("select", path)):
        assert_refused(result, "o.txt", remedy, "--input_format text")
    assert command("select", path, "--input_format", "text").out.splitlines() == lines


@pytest.mark.parametrize("title", ["prediction", "system_a", "gpt-4o", "output"])
def test_a_title_is_no_text(command, tmp_path, title):
    files = write_systems(tmp_path, a=[title, *TEXTS], b=[title, *TEXTS], c=["x y"] * 4)
    source = write(tmp_path / "src", ["source", *TEXTS])
    assert command("select", *files, "--src", source).out.splitlines() == TEXTS
    assert rouge1(command("score", files[2], "--ref", files[0], "--json")) == 0


def test_the_flag_for_a_doubtful_title_reads_below_it(score, tmp_path):
    assert rouge1(score(write(tmp_path / "o.txt", ["Summary", *TEXTS]), "--text_field", "Summary")) == 100


@pytest.mark.parametrize("form", ["{}\t{}", "{1}\t{0}", "{} ||| {}"])
def test_years_are_part_of_the_text(command, tmp_path, form):
    cities = [f"city{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
    lines, others = (
        [form.format(city, first + at) for at, city in enumerate(cities)] for first in (1890, 1700)
    )
    out, ref = write_systems(tmp_path, out=lines, ref=others)
    assert rouge1(command("score", out, "--ref", ref, "--json")) == 50
    assert command("select", ref, out, write(tmp_path / "copy", lines)).out.splitlines() == lines


@pytest.mark.parametrize("title", [[], [["text"]], [["Translation"]]])
def test_a_csv_of_one_column_loses_its_quoting(command, tmp_path, title):
    path = write(tmp_path / "o.csv", table([*title, *zip(TEXTS)], ","))
    assert command("select", path, "--output_format", "text").out.splitlines() == TEXTS


@pytest.mark.parametrize(
    "lines",
    [
        ["1,200 flee the flood", "3,500 lose power", "7,000 march"],
        ["Yes, he said", "No, she said", "Well, maybe"],
        ["2019, a dry year", "2020, a wet one"],
        ["18", "3.5", "-7", "1,5"],
        ["the price is 3.5", "it costs 12.99"],
        ["Input, output", "a line\twith a tab", "and one without"],
        ["{name} wins", "[applause]"],
        ["model", "zebra", "giraffe"],
        ["get_index", "set_name", "run"],
        ["error", *TEXTS],
        [f"{number}. {text}" for number, text in enumerate(TEXTS * 2, 1)],
        [f'"{text}"' for text in TEXTS],
        [json.dumps({"answer": text}) for text in TEXTS],
        ["Oslo\t-3", "Rome\t-1", "Bern\t-8"],
    ],
)
def test_plain_text_is_left_alone(tmp_path, caplog, lines):
    assert list(read_texts(write(tmp_path / "t.txt", lines))) == [lines]
    assert not caplog.records


def test_a_source_is_not_cut(tmp_path):
    source = write(tmp_path / "src", [f"{text}\t-0.5" for text in TEXTS])
    assert list(line_pool(InputFiles([], sources=source)).sources.texts) == read(source)


def test_scores_in_a_pipe(tmp_path):
    lines = "".join(f"{text}\t-0.5\n" for text in TEXTS)
    piped = subprocess.run([*OURS, "select", "--n_best", "4"], input=lines, capture_output=True, text=True)
    assert piped.stdout == f"{TEXTS[0]}\n"


def test_real_text_gets_no_warning(shared, caplog):
    folders = [shared / "expected", *(shared / "data" / name for name in ("pools", "rated", "sumdata"))]
    paths = [path for folder in folders for path in folder.rglob("*.txt")]
    assert len(paths) > 100
    for path in paths:
        next(read_texts(path))
        next(read_sources(path))
    assert not caplog.records


@pytest.mark.parametrize(("flag", "method"), [("--log_probs", "MaxLik"), ("--lm_scores", "LMRank")])
def test_positive_log_probabilities_are_refused(command, tmp_path, flag, method):
    files = write_systems(tmp_path, a=["x", "y"], b=["z", "w"])
    for numbers, errors in [([0, -2], 0), ([-1, 2.5], 1), ([4, 2.5], 1)]:
        scores = write(tmp_path / "numbers", numbers)
        records = [json.dumps([{"text": "x", flag[2:-1]: number}]) for number in numbers]
        for form in ([*files, flag, scores, scores], [write(tmp_path / "p.jsonl", records)]):
            result = command("select", *form, "--method", method)
            assert (result.status, result.err.count("losses")) == (errors, errors)


@pytest.mark.parametrize("texts", [["大雨警报", "港口关闭"], ["yes", "no"]])
def test_scores_beside_short_texts_in_a_tsv(command, tmp_path, texts):
    path = write(tmp_path / "a.tsv", [f"{text}\t-0.5" for text in texts])
    assert command("select", path, path, path).out.splitlines() == texts


def test_scores_after_bars_without_spaces(score, tmp_path):
    assert rouge1(score(write(tmp_path / "out", [f"{text}|||-1.5" for text in TEXTS]))) == 100


@pytest.mark.parametrize(
    "lines",
    [
        ["language model;speech translation", "beam search;pruning", "parsing;grammar"],
        ["model,corpus,noise", "beam search,pruning", "parsing,grammar"],
        [f"{1990 + year}, the harbour froze" for year in range(6)],
    ],
)
def test_plain_text_that_resembles_a_table_is_not_refused(command, tmp_path, lines):
    path = write(tmp_path / "out.txt", lines)
    assert rouge1(command("score", path, "--ref", path, "--json")) == 100


@pytest.mark.parametrize(
    "form",
    [
        '<seg id="4">{}</seg>',
        "{}<|im_end|>",
    ],
)
def test_special_tokens_are_not_scored(score, tmp_path, form):
    path = write(tmp_path / "out", map(form.format, TEXTS))
    result = score(path)
    assert (rouge1(result), result.err) == (100, "")


def test_pieces_with_word_ends_are_joined_for_scores_and_in_a_vote(command, score, reference, tmp_path):
    lines = [" ".join(f"{word[0]} {word[1:]}</w>" for word in text.split()) for text in TEXTS]
    path = write(tmp_path / "out", lines)
    assert rouge1(score(path, "--join_subwords")) == 100
    others = write(tmp_path / "others", ["nothing here"] * len(TEXTS))
    assert command("select", others, path, reference).out.splitlines() == list(TEXTS)
