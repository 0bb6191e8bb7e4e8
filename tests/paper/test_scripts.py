"""The shell scripts, from nothing at demo scale and on the real checkpoints."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.image import imread

from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.paper.approximation import approximation
from tests.helpers import PROJECT, assert_refused, read

ROWS = """Single EnsSum EnsMul MaxLik MajVote LexRank LMRank PostCosE PostVmfE PostCosB PostVmfB
    MaxRef Mean Max Min""".split()
CONFIGS = ["--configs", PROJECT / "configs"]


def script(name, *flags, status=0):
    environment = {key: value for key, value in os.environ.items() if key != "VENV"}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [PROJECT / f"scripts/{name}.sh", *flags], env=environment, capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done


def rows(path):
    return {row.get("name", row.get("models")): row for row in json.loads(path.read_text())["rows"]}


@pytest.mark.slow
def test_both_tables_and_both_figures_from_nothing(synthetic, tmp_path):
    flags = ["--data", synthetic, "--out", tmp_path, "--members", "3"]
    first = script("table1", *flags)
    assert "SYNTHETIC" in first.stdout
    table1 = rows(tmp_path / "table1.json")
    assert list(table1) == ROWS
    assert all(
        50 < row["rouge1"] <= table1["MaxRef"]["rouge1"] for name, row in table1.items() if name[:3] != "Ens"
    )

    assert "seed01: training" not in script("table2", *flags).stderr
    table2 = rows(tmp_path / "table2.json")
    assert [table2[name]["Random"] for name in ROWS] == [table1[name]["rouge1"] for name in ROWS]
    assert all(table2["PostCosB"][family] > 50 for family in ("Self", "Hetero", "Bagging"))
    assert open_checkpoint(tmp_path / "Hetero/summed.pt").options["brnn_merge"] == "sum"

    script("figures", *flags)
    assert rows(tmp_path / "figure3.json")[3]["EnsSum"] == pytest.approx(table1["EnsSum"]["rouge1"])
    assert all(imread(tmp_path / f"figure{number}.png").std() > 0.05 for number in (2, 3))
    assert rows(tmp_path / "section4_3.json")["B, kappa fixed"]["over_bound"] == 0

    saved = {path: path.stat().st_mtime_ns for path in (*tmp_path.rglob("*.pt"), *tmp_path.rglob("*.jsonl"))}
    assert script("table1", *flags).stdout == first.stdout
    assert saved == {path: path.stat().st_mtime_ns for path in saved}


@pytest.mark.slow
def test_more_than_ten_models_are_drawn_and_32_get_their_rows(synthetic, model, command, tmp_path):
    (tmp_path / "models").mkdir()
    for number in range(32):
        shutil.copy(model(1 + number % 4), tmp_path / f"models/{number:02}.pt")
    flags = ["--data", synthetic, "--models", tmp_path / "models", "--out", tmp_path, "--draws", 2, *CONFIGS]
    assert "the mean over 2 draws of 10 models" in command("paper", "table1", *flags).out
    assert list(rows(tmp_path / "table1.json")) == [*ROWS, "PostCosE (32 models)", "PostCosB (32 models)"]


@pytest.mark.slow
def test_table_1_of_the_real_checkpoints(shared, tmp_path):
    # LMRank has no figure to agree with, so its model may be a hasty one.
    preset = shutil.copytree(PROJECT / "configs/demo", tmp_path / "preset")
    shutil.copy(PROJECT / "configs/small/translate.yaml", preset)
    (preset / "lm.yaml").write_text(
        (preset / "lm.yaml").read_text().replace("batch_size: 32", "batch_size: 400")
    )
    flags = [
        "--data",
        shared / "data/sumdata",
        "--models",
        shared / "models",
        "--preset",
        preset,
        "--epochs",
        "1",
    ]
    done = script("table1", *flags, "--out", tmp_path)
    assert "Single is seed02" in done.stdout
    expected = {
        "Single": (26.58, 10.87, 25.14),
        "EnsSum": (26.78, 11.37, 25.46),
        "EnsMul": (25.96, 10.81, 24.74),
        "MaxLik": (26.28, 10.95, 24.93),
        "MajVote": (26.62, 11.10, 25.27),
        "PostCosB": (27.03, 11.22, 25.60),
        "PostVmfB": (26.97, 11.18, 25.52),
    }
    table = rows(tmp_path / "table1.json")
    # Those figures give every tie to the earliest member.
    for name, figures in expected.items():
        assert [table[name][f"rouge{order}"] for order in "12L"] == pytest.approx(figures, abs=0.03)
    assert len(read(tmp_path / "table1/PostCosB.txt")) == 1951


def test_trouble_is_reported_before_any_training(synthetic, command, tmp_path, monkeypatch):
    flags = ["paper", "table2", "--out", tmp_path / "out", "--members", 2, *CONFIGS]
    plan = command(*flags, "--data", synthetic, "--dry_run").out
    assert "Training: 7 of 7 runs are left" in plan
    assert "Disk: about" in plan
    assert_refused(command(*flags, "--data", tmp_path / "absent"), "absent does not exist")
    assert list(tmp_path.iterdir()) == []
    monkeypatch.setattr("onmt_postens.training.records.free_bytes", lambda folder: 1_000_000)
    assert_refused(command(*flags, "--data", synthetic), "1.0 MB free")
    assert not (tmp_path / "out/runs").exists()


def test_section_4_3_worked_out_by_hand():
    found = approximation(np.array([[1, 0.5, 0], [0.5, 1, 0.5], [0, 0.5, 1]]), 0.69)
    assert found.normaliser == pytest.approx(0.1418, abs=1e-4)
    assert (found.mu, found.sigma**2, found.error) == pytest.approx((2 / 3, 1 / 6, 0))
    assert found.bound == pytest.approx(0.1418 * 0.69**2 * np.exp(0.69) * (1 / 6 + 4 / 9), rel=1e-3)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_the_gpu_check_fails_without_a_gpu():
    assert "sees 0 GPUs" in script("gpu_check", status=1).stderr


def test_with_wheels_the_gpu_check_runs_on_them_and_installs_nothing(tmp_path):
    command = [PROJECT / "scripts/gpu_check.sh", "--help"]
    environment = {
        "PATH": os.defpath,
        "PYTHON": sys.executable,
        "WHEELS": tmp_path,
        "VENV": tmp_path / "venv",
    }
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and "gpu_wheels.sh" in done.stderr
    with zipfile.ZipFile(tmp_path / "mine-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("sitecustomize.py", "print('from the wheel')")
    printed = subprocess.check_output(command, env=environment, text=True)
    assert "from the wheel" in printed and "--device" in printed
    assert not (tmp_path / "venv").exists()
