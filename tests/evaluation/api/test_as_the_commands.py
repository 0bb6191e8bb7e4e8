"""The functions give the commands' figures and files, and sacrebleu's."""

import csv
import importlib
import inspect
import json
import pickle
import re
import shutil
import zlib
from pathlib import Path

import pandas as pd
import pytest
import sacrebleu

import onmt_postens
from onmt_postens import Ensemble, PostEnsembleError, compare, learn, score, select, select_many, tune
from tests.helpers import SOURCES, read, write
from tests.labelled import MEMBERS, by_member, labelled, write_scores
from tests.pages import Page


@pytest.fixture
def run(command):
    def call(*arguments, **options):
        flags = [part for name, value in options.items() for part in (f"--{name}", value) if part is not True]
        result = command(*arguments, *flags)
        assert result.status == 0, result.err
        return result.out

    return call


def rating(candidate, number):
    """It prefers short texts, and varies by line."""
    return number % 7 - len(candidate.text.split()) / 4


def test_bleu_and_chrf_are_sacrebleus():
    outputs = ["The cat sat on a mat.", "Zwölf Boxkämpfer jagen Viktor.", "It rains,\nand rains again today."]
    first = ["The cat sat on the mat.", "Zwölf Boxkämpfer jagen Eva.", "It rains and rains again today."]
    second = ["A cat sat on a mat!", None, "Today it rains, and rains again."]
    found = score(outputs, {"first": first, "second": second}, bleu=True, chrf=True)
    assert found["bleu"] == pytest.approx(sacrebleu.corpus_bleu(outputs, [first, second]).score)
    assert found["chrf"] == pytest.approx(sacrebleu.corpus_chrf(outputs, [first, second]).score)


@pytest.mark.parametrize(
    "options",
    [{}, {"bleu": True, "chrf": True, "bleu_tokenizer": "char", "stemmer": "none", "byte_limit": 30}],
)
def test_score(data, run, options):
    second = write(Path("second"), data.sources)
    printed = run("score", *data.systems, "--ref", data.ref, second, json=True, per_line="lines", **options)
    found = score(data.outputs, {"ref": data.references, "second": data.sources}, **options)
    for row, own, name in zip(found, json.loads(printed), MEMBERS, strict=True):
        del own["file"]
        assert row == {"name": name, **own}
    written = list(csv.DictReader(read(Path("lines")), delimiter="\t"))
    for row, own in zip(found.per_line(), written, strict=True):
        del row["name"], own["file"]
        assert row == pytest.approx({key: float(value) for key, value in own.items()}, abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"chrf": True, "baseline": "bob", "resamples": 200, "seed": 3, "method": "PostRouge"},
        {"metric": "bleu", "paired_test": "ar", "resamples": 200, "method": "PostBleu"},
    ],
)
def test_compare(data, run, options):
    extra = write(Path("gpt-3.5.txt"), data.sources)
    flags = ["compare", *data.systems, "--ref", data.ref, "--src", data.src, "--extra", extra]
    printed = run(*flags, json=True, report="command.html", **options)
    found = compare(
        data.outputs, data.references, sources=data.sources, extra={"gpt-3.5": data.sources}, **options
    )
    assert list(found) == json.loads(printed)["rows"]
    assert found.report("python.html") is None
    assert Path("python.html").read_text() == found.report() == Path("command.html").read_text()


def test_compare_by_scores(data, run):
    write_scores(Path("scores"), data.lines, rating)
    printed = run(
        "compare", *data.systems, scores="scores", lower_is_better=True, method="MajVote", json=True
    )
    table = pd.DataFrame(by_member(data.lines, rating))
    found = compare(data.outputs, method=["majvote"], scores=table.iloc[:, ::-1], lower_is_better=True)
    assert list(found) == json.loads(printed)["rows"]
    assert found["MaxRef"]["score"] == pytest.approx(table.min(axis=1).mean())


@pytest.mark.parametrize(
    "options", [{}, {"method": "PostChrf", "f_beta": 1.5, "metric": "chrf", "lines": 30, "seed": 1}]
)
def test_tune(data, run, options):
    printed = run("tune", *data.systems, ref=data.ref, output="command.json", **options)
    tuned = tune(data.outputs, data.references, **options)
    tuned.save("python.json")
    assert Path("python.json").read_bytes() == Path("command.json").read_bytes()
    assert f"{tuned}\n" == printed
    saved = json.loads(Path("command.json").read_text())
    assert (tuned.weights, tuned.method, tuned.figures) == (
        saved["weights"],
        saved["method"],
        saved["tuning"],
    )
    best = run("select", *data.systems, weights="command.json").splitlines()
    for weights in (tuned, pickle.loads(pickle.dumps(tuned))):
        assert [each.text for each in select_many(data.outputs, weights=weights)] == best


def test_weights_tuned_on_unnamed_texts_fit_unnamed_texts(data):
    lines = list(zip(*data.outputs.values(), strict=True))
    tuned = tune(lines, data.references)
    assert list(tuned.weights) == ["1", "2", "3", "4"]
    assert select_many(lines, weights=tuned) == select_many(lines, weights=list(tuned.weights.values()))


def test_learn_from_references(data, run):
    run("learn", *data.systems, ref=data.ref, src=data.src, output="command.json")
    learned = learn(data.lines, data.references, sources=data.sources)
    learned.save("python.json")
    assert Path("python.json").read_bytes() == Path("command.json").read_bytes()
    found = select_many(data.outputs, sources=data.sources, selector=learned)
    assert found == select_many(data.lines, sources=data.sources, selector="command.json")
    assert select(data.lines[1], source=data.sources[1], selector=learned).text == found[1].text
    kept = learned[learned.figures["kept"]]
    assert kept["remark"] == "kept"
    assert kept["gain_low"] < kept["gain"] < kept["gain_high"]
    with pytest.raises(PostEnsembleError, match="give it as `selector`"):
        select_many(data.lines, weights=learned)


def test_learn_from_scores_and_outside_scores(data, run):
    def noise(candidate, number):
        return zlib.crc32(f"{candidate.member}{number}".encode()) % 11

    write_scores(Path("scores"), data.lines, noise)
    write_scores(Path("qe"), data.lines, noise)
    docs = [number // 4 for number in range(40)]
    options = {"lower_is_better": True, "lines": 36}
    flags = {"scores": "scores", "outside_scores": "qe", "docs": write(Path("docs"), docs)}
    run("learn", *data.systems, output="command.json", **flags, **options)
    table = pd.DataFrame(by_member(data.lines, noise))
    by_line = table.to_numpy()
    learned = learn(data.outputs, scores=table, outside_scores={"qe": by_line}, docs=docs, **options)
    learned.save("python.json")
    assert Path("python.json").read_bytes() == Path("command.json").read_bytes()
    found = select_many(data.lines, selector=learned, outside_scores={"qe": table.to_dict("records")})
    assert [row[each.index] for row, each in zip(by_line, found, strict=True)] == list(by_line.min(axis=1))


def test_log_probs_serve_maxlik(data):
    table = pd.DataFrame(by_member(data.lines, rating)) - 7
    best = [data.outputs[name][number] for number, name in table.idxmax(axis=1).items()]
    found = compare(data.outputs, data.references, "MaxLik", log_probs=table)
    assert found["MaxLik"]["rouge2"] == pytest.approx(score(best, data.references)["rouge2"])


def test_an_ensemble_takes_tuned_weights(trio):
    with Ensemble(trio) as ensemble:
        lines = ensemble.candidates(SOURCES)
    tuned = tune(2 * lines, 2 * [line[2].text or "w1" for line in lines])
    with Ensemble(trio, weights=tuned) as ensemble:
        assert ensemble.translate(SOURCES) == [each.text for each in select_many(lines, weights=tuned)]


def test_the_manuals_blocks_run(tmp_path, monkeypatch, trio):
    monkeypatch.chdir(tmp_path)
    data = labelled(130)
    outputs = by_member(data.lines, lambda each, _: each.text)
    pd.DataFrame({"source": data.sources, "reference": data.references, **outputs}).to_csv(
        "outputs.csv", index=False
    )
    Path("models").mkdir()
    for number, path in enumerate(trio, 1):
        shutil.copy(path, f"models/seed0{number}.pt")
    page = Page("python.md")
    # A block that starts with a comment is a file, and tests/test_extending.py runs those.
    exec("\n".join(text for text in page.blocks("python") if not text.startswith("#")), {})
    best = pd.read_csv("best.csv", index_col=0)
    assert list(best.index) == list(range(65, 130))
    assert [outputs[name][number] for number, name in best["system"].items()] == list(best["text"])
    promises = page.text.partition("## What stays compatible")[2]
    assert all(f"`{name}`" in promises for name in onmt_postens.__all__)


@pytest.mark.parametrize("function", [score, compare, tune, learn])
def test_each_flag_is_an_option_unless_it_is_about_files(function):
    about_files = re.compile(
        r"help|config|quiet|verbose|debug|files|json|encoding|allow_missing|.*(format|_field)"
    )
    parser = importlib.import_module(f"onmt_postens.cli.{function.__name__}")._parser()
    for name in {action.dest for action in parser._actions} - set(inspect.signature(function).parameters):
        with pytest.raises(PostEnsembleError) as raised:
            function(None, **{name: "x"})
        is_unknown = re.search(r"has no option .*(leave it out|did you mean)", str(raised.value))
        assert not is_unknown or about_files.fullmatch(name)
