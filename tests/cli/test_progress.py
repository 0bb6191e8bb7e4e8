"""What long commands say while they work, and when they are interrupted."""

import re
import signal
import subprocess

import pytest
import yaml

from tests.helpers import OURS, PROJECT, wait_until, write

#: A member that is never done, as one that takes minutes over a batch.
STUCK = """
import pathlib, threading
def member():
    def work(lines):
        pathlib.Path(__file__).with_name("started").touch()
        threading.Event().wait()
    return work
"""


def started(*arguments, **options):
    return subprocess.Popen(
        [*OURS, *arguments],
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts its background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    )


def last_words(process):
    process.send_signal(signal.SIGINT)
    said = process.communicate(timeout=120)[1]
    assert process.returncode == 130
    return said


@pytest.fixture
def stuck(tmp_path):
    write(tmp_path / "stuck.py", [STUCK])
    members = write(tmp_path / "members.yaml", [f"- {{python: 'stuck.py:member', name: {n}}}" for n in "abc"])
    files = ["-src", write(tmp_path / "in", ["rain", "snow"]), "-output", tmp_path / "out"]
    return ["translate", "--members", members, "--post_ensemble", *files]


def test_a_slow_member_gives_a_sign_of_life_without_a_terminal(stuck):
    with started(*stuck) as process:
        try:
            assert process.stderr.readline().startswith("decoded 0 of 6 lines")
        finally:
            said = last_words(process)
    assert "resume" not in said  # Nothing was saved.


def test_ctrl_c_says_that_a_saved_run_resumes(stuck, tmp_path):
    with started(*stuck, "--candidates_dir", tmp_path / "saved") as process:
        try:
            wait_until((tmp_path / "started").exists)
        finally:
            said = last_words(process)
    assert f"again to resume: the finished chunks in {tmp_path / 'saved'}" in said


@pytest.mark.slow
def test_training_gives_its_epoch_the_trainers_loss_and_the_time_left(prepared, hold, tmp_path):
    options = yaml.safe_load((PROJECT / "configs/demo/train.yaml").read_text())
    config = write(tmp_path / "train.yaml", [yaml.safe_dump(options | {"report_every": 1})])
    flags = ["-config", config, "--data", prepared, "--out", tmp_path, "--members", "1", "--epochs", "3"]
    with hold.before("os.rename", "*/model_step_*.pt"), started("train", *flags, env=hold.environment) as run:
        try:
            hold.wait_for(1, run)
        finally:
            said = last_words(run)
    assert f"again to resume: the finished epochs in {tmp_path}" in said
    *_, loss = map(float, re.findall(r"seed01: epoch 1 of 3, loss ([\d.]+); .* left", said))
    steps = list(map(float, re.findall(r"xent: ([\d.]+)", (tmp_path / "runs/seed01/train.log").read_text())))
    assert min(steps) - 0.06 <= loss <= max(steps) + 0.06  # The trainer's log has one decimal.
