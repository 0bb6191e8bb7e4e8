"""Each scorer in every command, and one that is added from a file of its own."""

import importlib.util
import json
import re

import jiwer
import numpy as np
import pytest
import sacrebleu
from sacrebleu.significance import PairedTest

import onmt_postens
from onmt_postens.scorers.registry import SCORERS
from onmt_postens.scorers.scorer import Scorer
from tests.helpers import assert_refused, read, write, write_systems
from tests.labelled import MEMBERS, by_member, labelled, write_labelled

#: Each from (outputs, one list of lines for each reference).
PEERS = {
    "wer": lambda texts, references: 100 * jiwer.wer(references[0], texts),
    "ter": lambda texts, references: sacrebleu.corpus_ter(texts, references).score,
    "chrf++": lambda texts, references: sacrebleu.corpus_chrf(texts, references, word_order=2).score,
}
NEW_SCORER = """
import numpy as np

from onmt_postens.scorers.scorer import Option, Scorer


class Gap(Scorer):
    name, title = "gap", "Gap"
    lower_is_better = True
    needs_argument = "SCALE"
    options = {"gap_unit": Option("what is counted", ("words", "letters"))}

    def statistics(self, texts, lines):
        parts = list if self.given.get("gap_unit") == "letters" else str.split
        gaps = [len(parts(text)) - len(parts(line.references[0])) for text, line in zip(texts, lines)]
        return np.array([(abs(gap) / float(self.argument), 1) for gap in gaps])
"""


@pytest.fixture
def data(tmp_path):
    """`good` has the fewest errors, and `wordy` the most."""
    data = write_labelled(tmp_path, labelled(40))
    data.texts = by_member(data.lines, lambda each, _: each.text)
    data.texts["good"] = [f"{line} today" for line in data.references]
    data.texts["wordy"] = [f"{source} {source}" for source in data.sources]
    data.systems = write_systems(tmp_path, **data.texts)
    return data


def rows_of(result):
    assert result.status == 0, result.err
    return {row["name"]: row for row in json.loads(result.out)["rows"]}


def page_data(path):
    return json.loads(re.search(r'application/json">(.*?)</script>', path.read_text(), re.S)[1])


@pytest.mark.parametrize("name", PEERS)
@pytest.mark.parametrize("count", [60, pytest.param(None, marks=pytest.mark.slow)])
def test_scores_equal_the_peers_on_wmt22(shared, name, count):
    folder = shared / "data/pools/wmt22-de-en"
    texts = read(folder / "systems/Online-B.txt")[:count]
    references = [read(folder / f"ref.{each}.txt")[:count] for each in "AB"]
    references = references if count and name != "wer" else references[:1]
    ours = onmt_postens.score(texts, dict(zip("AB", references, strict=False)), metric=name)[name]
    assert ours == pytest.approx(PEERS[name](texts, references), abs=1e-9)


def test_of_several_references_wer_takes_the_closest():
    references = {"first": ["a b c d", "x y"], "second": ["a b", "e f g h"]}
    assert onmt_postens.score(["a b c", "e f g"], references, metric="wer")["wer"] == 25


def test_score_writes_each_metric_for_each_line_that_has_a_reference(command, tmp_path):
    outputs, references = (
        ["the mill shut down", "stray", "Rain at last ."],
        ["the old mill shut", "", "rain at last"],
    )
    files = write(tmp_path / "out", outputs), "--ref", write(tmp_path / "ref", references)
    flags = "--metric", "WER", "--metric", "ter", "--bleu", "--per_line", tmp_path / "lines.tsv"
    assert command("score", *files, *flags).status == 0
    heading, *rows = (line.split("\t") for line in read(tmp_path / "lines.tsv"))
    assert (heading[-3:], [row[1] for row in rows]) == (["wer", "ter", "bleu"], ["1", "3"])
    in_python = onmt_postens.score(outputs, references, metric=["wer", "ter"], bleu=True).per_line()
    for row, record, text, reference in zip(rows, in_python, outputs[::2], references[::2], strict=True):
        expected = [PEERS[name]([text], [[reference]]) for name in ("wer", "ter")]
        expected.append(sacrebleu.sentence_bleu(text, [reference]).score)
        assert list(map(float, row[-3:])) == pytest.approx(expected, abs=1e-4)
        assert [record[name] for name in heading[-3:]] == pytest.approx(expected)


@pytest.mark.parametrize("name", PEERS)
def test_compare_and_its_report_know_which_way_is_better(command, data, tmp_path, name):
    flags = "--metric", name, "--method", "PostCosB", "--json", "--report", tmp_path / "r.html"
    rows = rows_of(command("compare", *data.systems, "--ref", data.ref, *flags))
    expected = {member: PEERS[name](texts, [data.references]) for member, texts in data.texts.items()}
    assert {member: rows[member][name] for member in expected} == pytest.approx(expected)
    assert (rows["Max"]["baseline"], rows["Max"][name]) == ("good", pytest.approx(expected["good"]))
    ann = rows["ann"]
    assert ann[f"{name}_gain"] == pytest.approx(-abs(expected["ann"] - expected["good"]))
    assert ann[f"{name}_gain_low"] < ann[f"{name}_gain"] < ann[f"{name}_gain_high"] < 0
    assert abs(rows["MaxRef"][name] - ann[name]) >= abs(expected["good"] - ann[name]) - 1e-9
    page = page_data(tmp_path / "r.html")
    assert (page["members"][page["best_member"]]["name"], page["verdict"]["outcome"]) == ("good", "loss")


def test_a_report_measures_from_the_best_by_each_other_metric(command, data, tmp_path):
    flags = "--metric", "rouge", "--metric", "wer", "--method", "PostCosB", "--report", tmp_path / "r.html"
    rows = rows_of(command("compare", *data.systems, "--ref", data.ref, "--json", *flags))
    gap = f"WER {rows['PostCosB']['wer'] - rows['good']['wer']:+.2f} (lower is better)"
    assert gap in " ".join(page_data(tmp_path / "r.html")["verdict"]["remarks"])


def test_ters_p_is_sacrebleus_with_references_of_unequal_length(data):
    references = [data.references, [" ".join(line.split()[:4]) for line in data.references]]
    systems = {name: data.texts[name] for name in MEMBERS[:3]}
    ours = onmt_postens.compare(
        systems, dict(zip("AB", references, strict=True)), "MajVote", metric="ter", baseline="ann"
    )
    metrics = {"TER": sacrebleu.TER(references=references)}
    theirs = PairedTest(list(systems.items()), metrics, None, test_type="bs", n_samples=1000)()[1]["TER"]
    for name, result in list(zip(systems, theirs, strict=True))[1:]:
        assert [ours[name]["ter"], ours[name]["ter_p"]] == pytest.approx(
            [result.score, result.p_value], abs=2e-3
        )


def test_learn_and_tune_lower_an_error_rate(data):
    rates = {
        member: np.mean([100 * jiwer.wer(*pair) for pair in zip(data.references, texts, strict=True)])
        for member, texts in data.texts.items()
    }
    learned = onmt_postens.learn(data.texts, data.references, metric="wer")
    assert learned.figures["best_member"] == "good"
    assert learned["Best member"]["score"] == pytest.approx(rates["good"])
    assert learned["PostCosB"]["gain"] == pytest.approx(rates["good"] - learned["PostCosB"]["score"])
    tuned = onmt_postens.tune(data.texts, data.references, metric="wer", keep=5)
    assert tuned.figures["alone"] == pytest.approx({name: rates[name] for name in rates if name != "wordy"})
    assert max(tuned.weights, key=tuned.weights.get) == "good"
    corpus = tuned.figures["corpus"]
    assert corpus["gains"][0]["gain"] == pytest.approx(corpus["equal_weights"] - corpus["held_out"])
    assert all(row["score"] > 0 for row in tuned.figures["members"]["by_number_of_members"])


@pytest.mark.parametrize("name", ["wer", "ter", "chrf++", "chrf", "bleu", "rouge"])
def test_a_scorer_is_a_kernel(name):
    texts = [
        "ships wait in the bay",
        "",
        "the port shut on monday",
        "the port shut on friday",
        "a port shut on monday",
    ]
    assert onmt_postens.select(texts, utility=name).index == 2


def test_lines_without_a_reference_are_left_out_everywhere(data):
    references = ["" if number % 4 == 0 else line for number, line in enumerate(data.references)]
    kept = {
        name: [text for text, each in zip(own, references, strict=True) if each]
        for name, own in data.texts.items()
    }
    for function in (onmt_postens.score, onmt_postens.compare, onmt_postens.tune):
        extra = {} if function is onmt_postens.score else {"method": "PostCosB"}
        found = function(data.texts, references, metric="wer", **extra)
        assert list(found) == list(function(kept, list(filter(None, references)), metric="wer", **extra))


def test_a_scorer_is_one_file_and_one_line(command, data, tmp_path, monkeypatch):
    spec = importlib.util.spec_from_file_location("gap", write(tmp_path / "gap.py", [NEW_SCORER]))
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    monkeypatch.setitem(SCORERS, "gap", module.Gap)

    files = *data.systems, "--ref", data.ref, "--metric", "gap=10"
    scores = json.loads(command("score", *files, "--gap_unit", "letters", "--json").out)
    assert scores[-2]["gap"] == pytest.approx(10 * len(" today"))
    assert "scale:10|gap_unit:letters" in scores[-2]["gap_signature"]
    assert onmt_postens.score(data.texts, data.references, metric="gap=10")["good"]["gap"] == pytest.approx(
        10
    )
    rows = rows_of(
        command("compare", *files, "--utility", "gap=10", "--json", "--report", tmp_path / "r.html")
    )
    assert (rows["Max"]["baseline"], rows["Min"]["gap"]) == ("good", pytest.approx(190))
    assert (page_data(tmp_path / "r.html")["metric"]["name"], "PostCustom" in rows) == ("Gap", True)
    for name in ("learn", "tune"):
        result = command(name, *files, "--utility", "gap=10", "--output", tmp_path / f"{name}.json")
        assert "sentence Gap in percent (lower is better)" in result.out, result.err
    assert onmt_postens.select(["a", "b c d e f", "g h"], utility="gap=10").index == 2

    assert_refused(command("select", *data.systems, "--utility", "gaps"), "gap=SCALE", "'gaps'")
    assert_refused(command("score", *files[:-1], "gap"), "gap=SCALE")
    assert_refused(command("score", *files[:-2], "--gap_unit", "words"), "--gap_unit", "--metric gap")
    assert_refused(command("score", *files[:-1], "gaps"), "gap=SCALE", "'gaps'")


def test_a_scorer_without_references_reranks_and_sees_each_text_once(monkeypatch):
    seen = []

    class Shared(Scorer):
        name, title = "shared", "Shared"
        needs_source, needs_references = True, False

        def statistics(self, texts, lines):
            seen.extend(texts)
            return [(text in line.source, 1) for text, line in zip(texts, lines, strict=True)]

    monkeypatch.setitem(SCORERS, "shared", Shared)
    assert onmt_postens.select(["x", "x", "x", "b c"], utility="shared", source="a b c").text == "b c"
    assert seen == ["x", "b c"]
    with pytest.raises(onmt_postens.PostEnsembleError, match="needs the sources"):
        onmt_postens.select(["x", "y", "z"], utility="shared")
    with pytest.raises(onmt_postens.PostEnsembleError, match="needs the sources"):
        onmt_postens.score(["x y"], ["x z"], metric="shared")
    assert onmt_postens.score(["x y"], ["x z"], sources=["x y z"], metric="shared")["shared"] == 100


def test_a_latex_table(command, tmp_path):
    systems = {"a_b&c": ["x y z w"], "[big] 5%": ["x y z q r s"], "c": ["x q q q"]}
    files = *write_systems(tmp_path, **systems), "--ref", write(tmp_path / "ref", ["x y z q"])
    flags = "--metric", "wer", "--method", "MajVote"
    assert command("compare", *files, *flags, "--output", tmp_path / "t.tex").status == 0
    assert (tmp_path / "t.tex").read_text() == command("compare", *files, *flags, "--format", "latex").out
    lines = [line for line in read(tmp_path / "t.tex") if not line.startswith("%")]
    rows = [re.split(r"(?<!\\)&", line.removesuffix(r"\\")) for line in lines if line.endswith(r"\\")]
    assert [[cell.strip() for cell in row[:2]] for row in (*rows[:3], rows[5])] == [
        ["Name", r"WER $\downarrow$"],
        [r"a\_b\&c", r"\textbf{25.00}"],
        [r"{[}big] 5\%", "50.00"],
        ["MaxRef{*}", "25.00"],
    ]
    assert {len(row) for row in rows} == {len(re.fullmatch(r"\\begin\{tabular\}\{([lr]+)\}", lines[0])[1])}
    assert (lines[-2:], lines.count(r"\midrule")) == ([r"\bottomrule", r"\end{tabular}"], 3)
    assert "".join(lines).isascii()
