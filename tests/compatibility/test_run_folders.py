"""The folders of `train` and `paper` that eac4b42 wrote, somewhere other than where it wrote them."""

import json
from pathlib import Path

import pytest

from tests.compatibility.recorded import assert_kept, files_under, recorded
from tests.helpers import read

DATA = ["--data", "moved/data"]


@pytest.fixture(autouse=True)
def moved(in_a_copy):
    Path("paper").rename("moved")


def record(path):
    return json.loads(Path(path).read_bytes())


@pytest.mark.parametrize(
    ("family", "runs"),
    [
        ("Random", {"seed01": "seed01", "seed02": "seed02"}),
        ("Self", {"epoch01": "seed01"}),
        ("Hetero", {"l1_h4_e4": "l1_h4_e4"}),
        ("Bagging", {"bag01": "bag01"}),
    ],
)
def test_a_finished_run_is_not_trained_again(command, family, runs):
    before = files_under("moved/runs")
    flags = ["--out", "moved", "--family", family, "--members", len(runs)]
    result = command("train", "-config", "preset/train.yaml", *DATA, *flags)
    assert result.status == 0, result.err
    assert files_under("moved/runs") == before
    accuracy = record(f"moved/{family}/family.json")["validation_accuracy"]
    for member, run in runs.items():
        checkpoint = Path(f"moved/runs/{run}/model_step_3.pt")
        assert Path(f"moved/{family}/{member}.pt").read_bytes() == checkpoint.read_bytes()
        assert accuracy[member] == record(f"moved/runs/{run}/run.json")["accuracy"]["1"]


def test_a_stopped_run_resumes_to_the_model_that_it_would_have_reached(command, translate):
    out = Path("stopped").rename("going_on")
    result = command("train", "-config", "adam.yaml", *DATA, "--out", out, "--members", 1)
    assert result.status == 0, result.err
    assert "seed01: resuming after epoch 1" in result.err
    assert list(record(out / "runs/seed01/run.json")["accuracy"]) == ["1", "2", "3"]
    found = translate(
        out / "Random/seed01.pt", "-with_score", "-min_length", 2, lines=read(Path("text/source.txt"))
    )
    now, old = (
        [float(line.split("\t")[1]) for line in own] for own in (found, read(Path("recorded/resumed.txt")))
    )
    assert now == pytest.approx(old, abs=1e-3)


@pytest.mark.parametrize("data", ["corpus", "moved/data"])
def test_a_prepared_corpus_is_not_prepared_again(command, data):
    before = files_under("moved/data")
    result = command("paper", "prepare", "--data", data, "--out", "moved/data")
    assert "SYNTHETIC, 24 training, 6 validation and 4 test pairs" in result.out
    assert files_under("moved/data") == before


@pytest.mark.parametrize(
    ("name", "flags"), [("table1", "--members 2"), ("table1_given", "--models models/m1.pt models/m2.pt")]
)
def test_table_1_is_the_same_from_the_saved_models(command, name, flags):
    kept = [f"moved/{part}" for part in ("data", "runs", "scores")]
    before = files_under(*kept)
    result = command(
        "paper", "table1", "--data", "corpus", "--preset", "preset", "--out", "moved", *flags.split()
    )
    assert result.status == 0, result.err
    assert files_under(*kept) == before
    assert_kept({row["name"]: row for row in record("moved/table1.json")["rows"]}, recorded(name))
