"""`compare` and `tune` where BLEU or chrF leads, against sacrebleu's command and functions."""

import json
import os
import random
import subprocess
import sys

import numpy as np
import pytest
import sacrebleu
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from onmt_postens.scorers import aggregate, paired_tests
from onmt_postens.scorers.chrf import Chrf
from tests.helpers import WORDS, assert_refused, read, write, write_systems

NAMES = {"bleu": "BLEU", "chrf": "chrF2"}


@pytest.fixture(autouse=True)
def no_seed(monkeypatch):
    monkeypatch.delenv("SACREBLEU_SEED", raising=False)


def table(result):
    assert result.status == 0, result.err
    return {row["name"]: row for row in json.loads(result.out)["rows"]}


def noisy_pool(folder, count=60, seed=0, shares=(0.3, 0.3, 0.32, 0.4)):
    generator = random.Random(seed)
    references = [generator.choices(WORDS, k=generator.randint(2, 14)) for _ in range(count)]
    systems = {
        f"m{number}": [
            " ".join(generator.choice(WORDS) if generator.random() < share else word for word in line[cut:])
            for line in references
            for cut in [generator.randint(0, 2)]
        ]
        for number, share in enumerate(shares)
    }
    return write_systems(folder, **systems), write(folder / "ref", map(" ".join, references))


@pytest.mark.slow
@pytest.mark.parametrize(("test", "references"), [("bs", "A"), ("bs", "AB"), ("ar", "A"), ("ar", "AB")])
def test_wmt22_agrees_with_sacrebleus_command(command, shared, test, references):
    """These two are close enough for p to be far from its least value."""
    folder = shared / "data/pools/wmt22-de-en"
    files = [folder / f"systems/{name}.txt" for name in ("Online-A", "Online-B")]
    samples = "1000"
    if os.environ.get("ONMT_POSTENS_EVERY_LINE"):
        samples = "10000" if test == "ar" else samples
        files = list(dict.fromkeys([*files, *sorted(folder.glob("systems/*"))]))
    paths = [folder / f"ref.{name}.txt" for name in references]
    flags = ["-m", "bleu", "chrf", f"--paired-{test}", "--paired-ar-n", samples, "--format", "json"]
    printed = subprocess.run(
        [sys.executable, "-m", "sacrebleu", *paths, "-i", *files, *flags], capture_output=True, check=True
    )
    flags = ["--metric", "bleu", "--chrf", "--paired_test", test, "--resamples", samples, "--method=MajVote"]
    ours = table(command("compare", *files, "--ref", *paths, "--baseline", "Online-A", "--json", *flags))
    theirs = json.loads(printed.stdout)
    for file, system in zip(files, theirs, strict=True):
        for key, name in NAMES.items():
            row, expected = ours[file.stem], system[name]
            assert (row[key], row[f"{key}_p"]) == pytest.approx((expected["score"], expected["p_value"]))
            if test == "bs":
                interval = (row[f"{key}_mean"], row[f"{key}_ci"])
                assert interval == pytest.approx((expected["mean"], expected["ci"]), abs=1e-4)
    assert any(system[name]["p_value"] > 0.01 for system in theirs[1:] for name in NAMES.values())


@pytest.mark.parametrize("seed", [None, 1, 2])
@pytest.mark.parametrize("test", ["bs", "ar"])
def test_any_pool_agrees_with_sacrebleus_tests(command, tmp_path, monkeypatch, test, seed):
    """Small steps show that drawing in parts changes no draw."""
    for module in (aggregate, paired_tests):
        monkeypatch.setattr(module, "DRAWS_AT_ONCE", 500)
    files, reference = noisy_pool(tmp_path, 57, seed or 0)
    if seed == 1:
        monkeypatch.setenv("SACREBLEU_SEED", "1")
    flags = ["--paired_test", test, "--resamples", 300, *["--seed", 2] * (seed == 2), "--baseline", "m0"]
    ours = table(
        command("compare", *files, "--ref", reference, "--metric", "chrf", "--bleu", "--json", *flags)
    )
    if seed == 2:
        monkeypatch.setenv("SACREBLEU_SEED", "2")
    systems = {file.stem: read(file) for file in files}
    systems["PostCosB"] = command("select", *files).out.splitlines()
    metrics = {"b": BLEU(references=[read(reference)]), "c": CHRF(references=[read(reference)])}
    signatures, results = PairedTest(list(systems.items()), metrics, None, test, 300)()
    for key, name in NAMES.items():
        assert ours["m0"][f"{key}_signature"] == f"{key}|{signatures[name]}"
        for system, expected in zip(systems, results[name], strict=True):
            row = ours[system]
            assert (row[key], row[f"{key}_p"]) == pytest.approx((expected.score, expected.p_value))
            if test == "bs":
                interval = (row[f"{key}_mean"], row[f"{key}_ci"])
                assert interval == pytest.approx((expected.mean, expected.ci), abs=1e-4)


def test_the_seed_and_the_defaults_are_sacrebleus(command, tmp_path, monkeypatch):
    files, reference = noisy_pool(tmp_path, shares=(0.3, 0.3))

    def run(*flags):
        return command("compare", *files, "--ref", reference, "--method=MajVote", "--json", *flags)

    assert "|bs:1000|seed:12345|" in table(run("--metric=bleu"))["m0"]["bleu_signature"]
    assert "1|ar:10000|seed:12345|" in table(run("--metric=bleu", "--paired_test=ar"))["m0"]["bleu_signature"]
    monkeypatch.setenv("SACREBLEU_SEED", "None")
    first, second = (table(run("--metric=bleu"))["m0"] for _ in range(2))
    assert "|seed:none|" in first["bleu_signature"]
    assert first["bleu_mean"] != second["bleu_mean"]
    assert run("--metric=bleu", "--seed=0").out == run("--metric=bleu", "--seed=0").out
    monkeypatch.setenv("SACREBLEU_SEED", "abc")
    assert_refused(run("--metric=bleu"), "SACREBLEU_SEED", "abc")
    assert run("--bleu").status == 0


@pytest.mark.parametrize("metric", NAMES)
def test_the_lead_chooses_the_baseline_and_the_measurements(command, tmp_path, metric):
    """Reversed words have a perfect ROUGE-1, and little else."""
    files, reference = noisy_pool(tmp_path, shares=(0.1, 0.3, 0.4))
    files += write_systems(tmp_path, backward=[" ".join(line.split()[::-1]) for line in read(reference)])
    assert table(command("compare", *files, "--ref", reference, "--json"))["m0"]["baseline"] == "backward"
    rows = table(command("compare", *files, "--ref", reference, "--json", "--metric", metric))

    corpus, sentence = (getattr(sacrebleu, f"{scope}_{metric}") for scope in ("corpus", "sentence"))
    scores = [corpus(read(file), [read(reference)]).score for file in files]
    best = [
        max(texts, key=lambda text: sentence(text, [wanted]).score)
        for wanted, *texts in zip(read(reference), *map(read, files), strict=True)
    ]
    expected = [max(scores), min(scores), np.mean(scores), corpus(best, [read(reference)]).score]
    assert [rows[name][metric] for name in ("Max", "Min", "Mean", "MaxRef")] == pytest.approx(expected)
    assert (rows["m1"]["baseline"], rows["Max"]["rouge1"]) == ("m0", rows["m0"]["rouge1"])
    assert rows["Mean"][f"{metric}_low"] < rows["Mean"][metric] < rows["Mean"][f"{metric}_high"]


@pytest.mark.parametrize("test", ["bs", "ar"])
def test_a_copy_of_the_baseline_is_not_called_significant(command, tmp_path, test):
    (file,), reference = noisy_pool(tmp_path, shares=[0.3])
    copies = write_systems(tmp_path, copy=read(file), near=["w1", *read(file)[1:]])
    flags = ["--metric=bleu", "--paired_test", test, "--resamples=100", "--baseline=m0", "--json"]
    result = command("compare", file, *copies, "--ref", reference, *flags)
    assert table(result)["copy"]["bleu_p"] is None
    assert "p means little for near" in result.out


def test_each_distinct_text_is_counted_once(command, tmp_path, monkeypatch):
    files, reference = noisy_pool(tmp_path)
    counted, count = [], Chrf.statistics
    monkeypatch.setattr(Chrf, "statistics", lambda *given: counted.extend(given[1]) or count(*given))
    command("compare", *files, "--ref", reference, "--metric=chrf", "--report", tmp_path / "report.html")
    assert len(counted) == sum(len(set(texts)) for texts in zip(*map(read, files), strict=True))


@pytest.mark.parametrize("metric", NAMES)
def test_tune_gives_corpus_figures(command, tmp_path, metric):
    files, reference = noisy_pool(tmp_path, 100, shares=(0.1, 0.6, 0.6, 0.6, 0.6))
    flags = ["--metric", metric, "--seed=7", *["--bleu_tokenizer=char"] * (metric == "bleu")]
    result = command("tune", *files, "--ref", reference, "--output", tmp_path / "w.json", *flags)
    corpus = json.loads((tmp_path / "w.json").read_text())["tuning"]["corpus"]
    judge = BLEU(tokenize="char") if metric == "bleu" else CHRF()

    def score(texts):
        return judge.corpus_score(texts, [read(reference)]).score

    assert corpus["alone"] == pytest.approx({file.stem: score(read(file)) for file in files})
    assert corpus["equal_weights"] == pytest.approx(score(command("select", *files).out.splitlines()))
    weighted = score(command("select", *files, "--weights", tmp_path / "w.json").out.splitlines())
    assert corpus["held_out"] == pytest.approx(weighted, abs=1)
    assert corpus["gains"][0]["gain"] == pytest.approx(corpus["held_out"] - corpus["equal_weights"])
    assert corpus["gains"][0]["gain"] > 0
    assert str(judge.get_signature()).replace("|", "|bs:1000|seed:7|", 1) in result.out
    assert f"{corpus['alone']['m1']:.2f}" in result.out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("compare --paired_test ar", "add --metric bleu"),
        ("compare --metric chrf --bleu_tokenizer zh", "only for BLEU"),
        ("tune --metric chrf --bleu_tokenizer zh", "only for BLEU"),
        ("tune --seed 1", "does not resample ROUGE"),
    ],
)
def test_a_flag_without_effect_is_refused(command, tmp_path, words, cause):
    files, reference = noisy_pool(tmp_path)
    name, *flags = words.split()
    assert_refused(command(name, *files, "--ref", reference, "--output", tmp_path / "out", *flags), cause)
