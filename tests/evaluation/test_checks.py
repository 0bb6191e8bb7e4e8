"""What `compare` and `tune` say of their files, and what they choose by them."""

import itertools
import json
import os
import subprocess

import pandas
import pytest
import sacrebleu

import onmt_postens
from onmt_postens.evaluation.references import MetricSettings, read_labelled
from onmt_postens.files.inputs import InputFiles
from onmt_postens.files.line_pool import line_pool
from onmt_postens.files.lines import read_lines
from onmt_postens.scorers.settings import RougeSettings
from tests.helpers import OURS, assert_refused, random_lines, read, write, write_systems
from tests.labelled import labelled, write_labelled

REFERENCES = [f"Café {line}." for line in random_lines(40, words=["north", "wind", "rain", "cold", "sun"])]
SYSTEMS = {name: random_lines(40, seed, ["north", "wind", "hail"]) for seed, name in enumerate("abc", 1)}


@pytest.fixture
def tune(command, tmp_path):
    def call(*arguments):
        result = command("tune", *arguments, "--output", tmp_path / "w.json")
        assert result.status == 0, result.err
        return json.loads((tmp_path / "w.json").read_bytes())["tuning"], result

    return call


@pytest.mark.parametrize(
    ("name", "way"),
    [
        *itertools.product(["score", "compare"], ["path", "link", "records", "records with a field"]),
        *[
            ("compare", "saved"),
            ("compare", "details"),
            ("tune", "path"),
            ("learn", "path"),
            ("learn", "details"),
        ],
    ],
)
def test_a_reference_among_the_systems_is_left_out(command, tmp_path, name, way):
    data = write_labelled(tmp_path, labelled(24))
    clean, caught, flags = data.systems, tmp_path / "gold.txt", ["--ref", data.ref]
    if way == "path":
        caught = f"{tmp_path}/./{data.ref.name}"
    elif way == "link":
        (caught := tmp_path / "other.txt").symlink_to(data.ref)
    elif way == "saved":
        caught.write_bytes(" \r\n".join(data.references).encode("utf-16"))
    elif way.startswith("records"):
        field = "output" if way == "records" else "answer"
        clean = [as_records(path, "output") for path in clean]
        caught = as_records(data.ref, field)
        flags = ["--ref", caught, "--id_field", "id", "--text_field", "output"]
        flags += [] if way == "records" else ["--ref_field", field]
    files = [caught, *clean]
    if way == "details":
        assert command("select", data.ref, *clean, "--details", tmp_path / "all.jsonl").status == 0
        files = [tmp_path / "all.jsonl"]
    flags += ["--output", tmp_path / "result.json"]
    results = []
    for given in (clean, files):
        result = command(name, *given, *flags)
        assert result.status == 0, result.err
        results.append((tmp_path / "result.json").read_text())
    assert results[0] == results[1]
    assert "is a reference, so it is left out" in result.err


@pytest.mark.parametrize("name", ["score", "compare", "tune", "learn"])
def test_a_path_that_comes_three_times_counts_once(command, tmp_path, name):
    data, output = write_labelled(tmp_path, labelled(24)), tmp_path / "result.json"
    results = []
    for files in (data.systems, [*data.systems, data.systems[1], data.systems[1]]):
        assert command(name, *files, "--ref", data.ref, "--output", output).status == 0
        results.append(output.read_text())
    assert results[0] == results[1]


def as_records(path, field):
    lines = [json.dumps({"id": number, field: text}) for number, text in enumerate(read(path))]
    return write(path.with_suffix(".jsonl"), lines)


@pytest.mark.parametrize("function", [onmt_postens.score, onmt_postens.compare, onmt_postens.tune])
def test_python_leaves_out_the_references_column(function):
    frame = pandas.DataFrame({"human": REFERENCES, **SYSTEMS})
    for references in (frame["human"], frame[["human"]]):
        assert list(function(frame, references)) == list(function(frame[list(SYSTEMS)], references))


def test_a_member_that_is_always_right_stays(command, tmp_path):
    files = write_systems(tmp_path, **SYSTEMS, perfect=REFERENCES, gold=[*REFERENCES[:-1], "hail"])
    reference = write(tmp_path / "ref", REFERENCES)
    result = command("compare", *files, "--ref", reference, "--method", "PostCosB", "--json")
    scores = {row["name"]: row["rouge1"] for row in json.loads(result.out)["rows"]}
    assert (scores["perfect"], scores["gold"], result.err) == (100, pytest.approx(97.5), "")
    assert json.loads(command("score", reference, "--ref", reference, "--json").out)[0]["rouge1"] == 100


@pytest.mark.parametrize("letters", ["бгджзклм", "βγδζθλμξ", "कखगघचछजझ", "山川田中木林森石"])
def test_compare_and_tune_see_every_script(command, tune, tmp_path, letters):
    def spelled(lines):
        return [line.translate(str.maketrans("abcdefgh", letters)) for line in lines]

    systems = {"good": ["a b c h"] * 20, "fair": ["a b g h"] * 20, "poor": ["e f g h"] * 20}
    files = write_systems(tmp_path, **{name: spelled(lines) for name, lines in systems.items()})
    arguments = *files, "--ref", write(tmp_path / "ref", spelled(["a b c d"] * 20)), "--method", "PostCosB"
    result = command("compare", *arguments, "--json")
    rows = json.loads(result.out)["rows"]
    assert [row["rouge1"] for row in rows[:3]] == pytest.approx([75, 50, 0])
    assert ("tokens:unicode" in rows[0]["signature"], result.err) == (True, "")
    report, result = tune(*arguments)
    assert report["alone"]["good"] == pytest.approx(100 * (3 / 4 + 2 / 3) / 2)
    assert ("tokens:unicode" in result.out, result.err) == (True, "")
    report, result = tune(*arguments, "--rouge_tokens", "perl")
    assert (report["alone"]["good"], "--rouge_tokens unicode" in result.err) == (0, True)


def test_tunes_chrf_is_sacrebleus_without_blanks_or_markup(tune, tmp_path):
    second = [line if number % 2 else "" for number, line in enumerate(SYSTEMS["b"][::-1])]
    references = write(tmp_path / "r1", map("<s> {} </s>".format, REFERENCES)), write(tmp_path / "r2", second)
    arguments = *write_systems(tmp_path, **SYSTEMS), "--ref", *references, "--metric", "chrf"
    expected = [
        sacrebleu.sentence_chrf(output, list(filter(None, given))).score
        for output, *given in zip(SYSTEMS["a"], REFERENCES, second, strict=True)
    ]
    assert tune(*arguments)[0]["alone"]["a"] == pytest.approx(sum(expected) / 40)


@pytest.mark.parametrize("flag", ["--ref", "--src"])
@pytest.mark.parametrize(
    ("lines", "count"),
    [
        (["title", *REFERENCES], 41),
        (REFERENCES[1:], 39),
        (REFERENCES, None),
        ([*REFERENCES, "", ""], None),
        (REFERENCES[:25], None),
    ],
)
def test_tune_looks_past_its_lines_for_a_shift(command, tmp_path, flag, lines, count):
    arguments = *write_systems(tmp_path, **SYSTEMS), "--ref", write(tmp_path / "ref", REFERENCES[:25])
    more = write(tmp_path / "more", lines)
    result = command("tune", *arguments, flag, more, "--lines", 25, "--output", tmp_path / "w.json")
    if count:
        assert_refused(result, f"more has {count} lines and the outputs have 40")
    else:
        assert json.loads((tmp_path / "w.json").read_bytes())["tuning"]["lines"] == 25


def test_outputs_that_differ_past_tunes_lines_are_refused(command, tmp_path):
    files = write_systems(tmp_path, **SYSTEMS, long=random_lines(41))
    flags = ["--ref", write(tmp_path / "ref", REFERENCES), "--lines", 25, "--output", tmp_path / "w.json"]
    assert_refused(command("tune", *files, *flags), "long.txt has 41")


def test_tune_prints_any_name_whatever_the_terminals_encoding(tmp_path):
    files = write_systems(tmp_path, **SYSTEMS, größer=random_lines(40))
    flags = "--ref", write(tmp_path / "ref", REFERENCES), "--output", tmp_path / "w.json"
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([*OURS, "tune", *files, *flags], env=environment, capture_output=True, check=True)
    assert "größer" in done.stdout.decode()


def test_compare_says_which_metric_leads(command, tmp_path):
    files = write_systems(tmp_path, words=["f e d c b a"], order=["a b c d e x"], neither=["x y z"])
    arguments = "compare", *files, "--ref", write(tmp_path / "ref", ["a b c d e f"]), "--bleu"
    rows = {row["name"]: row for row in json.loads(command(*arguments, "--json").out)["rows"]}
    assert rows["Max"]["bleu"] == rows["words"]["bleu"] < rows["order"]["bleu"]
    for said in (command(*arguments).out, command(*arguments, "--format", "tsv").err):
        assert "ROUGE-1 leads" in said
        assert "The best system by BLEU is order." in said


GIGAWORD = "data/sumdata/Giga/task1_ref0.txt"
CLEAN = {
    "data/pools/gigaword-*/*.txt": GIGAWORD,
    "expected/*.txt": GIGAWORD,
    "data/sumdata/DUC2004/task1_ref0.txt": "data/sumdata/DUC2004/task1_ref[123].txt",
    **{
        f"data/{pool}/systems/*.txt": f"data/{pool}/ref*.txt"
        for pool in (
            *("pools/xsum-samples", "pools/wmt22-de-en", "pools/cnndm", "rated/summeval"),
            *("rated/webnlg2020-en", "rated/wmt23-zh-en", "rated/wmt21-ted-en-de", "rated/wmt24-en-cs"),
        )
    },
}


@pytest.mark.parametrize("systems", CLEAN)
def test_clean_data_draws_no_warning(shared, caplog, systems):
    outputs, references = (sorted(map(str, shared.glob(each))) for each in (systems, CLEAN[systems]))
    pool = read_labelled(line_pool(InputFiles(outputs, references=references)))
    judge = pool.judge(MetricSettings(RougeSettings(), tokens_given=False))
    assert judge.settings == RougeSettings(tokens="unicode" if "-en-" in systems else "perl")
    bleu = judge.metric("bleu")
    assert "|tok:13a|" in bleu.signature()
    for path in outputs:
        bleu.warn_if_misread(list(read_lines(path)), path)
    assert not caplog.messages
