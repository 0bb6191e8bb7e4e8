import csv
import json

import pytest
import sacrebleu

from tests.helpers import assert_refused, read, write, write_systems

REFERENCES = ["police arrest a man", "heavy rain falls in the north"]


@pytest.fixture
def files(tmp_path):
    return write_systems(
        tmp_path,
        a=["police hold man", "rain"],
        b=["police arrested a man", "rain falls in the north"],
        c=["police arrest suspect", "heavy rain falls"],
    )


@pytest.fixture
def reference(tmp_path):
    return write(tmp_path / "ref.txt", REFERENCES)


def rows(result):
    assert result.status == 0, result.err
    return {row["name"]: row for row in json.loads(result.out)["rows"]}


def test_score_gives_f_in_percent_and_each_line(command, files, reference, tmp_path):
    result = command("score", *files[:2], "--ref", reference, "--json", "--per_line", tmp_path / "lines.tsv")
    first, second = json.loads(result.out)
    assert first["file"] == str(files[0])
    assert first["rouge1"] == pytest.approx(100 * (4 / 7 + 2 / 7) / 2)
    assert (first["rouge2"], second["rouge1_precision"]) == (0, 100)
    assert "stemmer:porter" in first["signature"]
    lines = list(csv.DictReader(read(tmp_path / "lines.tsv"), delimiter="\t"))
    assert [float(line["rouge1"]) for line in lines] == pytest.approx(
        [400 / 7, 200 / 7, 100, 1000 / 11], abs=1e-4
    )


def test_bleu_and_chrf_are_sacrebleus(command, files, reference):
    (row,) = json.loads(command("score", files[1], "--ref", reference, "--json", "--bleu", "--chrf").out)
    assert row["bleu"] == pytest.approx(sacrebleu.corpus_bleu(read(files[1]), [REFERENCES]).score)
    assert row["chrf"] == pytest.approx(sacrebleu.corpus_chrf(read(files[1]), [REFERENCES]).score)


def test_perls_tokens_are_blind_only_on_request(command, tmp_path):
    text = write(tmp_path / "ru.txt", ["полиция задержала мужчину"])
    blind = command("score", text, "--ref", text, "--json", "--rouge_tokens", "perl")
    assert json.loads(blind.out)[0]["rouge1"] == 0
    assert "--rouge_tokens unicode" in blind.err
    seeing = command("score", text, "--ref", text, "--json")
    assert (json.loads(seeing.out)[0]["rouge1"], seeing.err) == (100, "")


def test_compare_agrees_with_select_and_score(command, files, reference, tmp_path):
    table = rows(command("compare", *files, "--ref", reference, "--json"))
    assert {"a", "PostCosB", "MajVote", "LexRank", "PostRouge", "MaxRef", "Mean", "Max", "Min"} <= set(table)
    for method in ("PostCosB", "MajVote", "PostChrf"):
        command("select", *files, "--method", method, "--output", tmp_path / "out")
        (scored,) = json.loads(command("score", tmp_path / "out", "--ref", reference, "--json").out)
        assert table[method]["rouge2"] == pytest.approx(scored["rouge2"])
    assert table["a"]["baseline"] == "b"


def test_weights_and_fusion_add_rows_beside_the_plain_method(command, files, reference, tmp_path):
    weights = write(tmp_path / "w.json", ['{"version": 1, "weights": {"a": 1, "b": 0, "c": 0}}'])
    table = rows(command("compare", *files, "--ref", reference, "--json", "--weights", weights, "--fuse"))
    assert (
        table["PostCosB+weights"]["rouge1"]
        == table["PostCosB+weights+fuse"]["rouge1"]
        == table["a"]["rouge1"]
    )
    assert table["PostCosB"]["rouge1"] > table["a"]["rouge1"]


@pytest.mark.parametrize(
    ("suffix", "start"), [("md", "| Name"), ("tsv", "name\tkind"), ("json", "{"), ("txt", "Name ")]
)
def test_the_format_follows_the_suffix(command, files, reference, tmp_path, suffix, start):
    command("compare", *files, "--ref", reference, "--output", tmp_path / f"table.{suffix}")
    assert (tmp_path / f"table.{suffix}").read_text().startswith(start)


@pytest.mark.parametrize("name", ["score", "compare"])
def test_references_that_cannot_serve_are_named(command, files, tmp_path, name):
    assert_refused(command(name, *files, "--ref", write(tmp_path / "r", ["x"])), "a.txt has 2", "r has 1")
    assert_refused(command(name, *files, "--ref", write(tmp_path / "r", ["", ""])), "only blank lines")


def test_the_strong_pool_gives_the_perl_scripts_figures(command, shared):
    files, reference = (
        sorted(shared.glob("data/pools/gigaword-strong/*")),
        shared / "data/sumdata/Giga/task1_ref0.txt",
    )
    table = rows(
        command(
            "compare", *files, "--ref", reference, "--json", "--method", "PostCosB", "PostVmfB", "MajVote"
        )
    )
    expected = {
        "Max": (37.99, 19.46, 35.66),
        "MajVote": (37.21, 18.93, 34.82),
        "PostCosB": (38.69, 19.96, 36.09),
        "PostVmfB": (38.57, 20.02, 36.03),
    }
    for name, figures in expected.items():
        assert [table[name][f"rouge{order}"] for order in "12L"] == pytest.approx(figures, abs=0.01)
