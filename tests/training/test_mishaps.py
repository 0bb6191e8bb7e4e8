"""Training that runs out of memory or of disk, or is interrupted. The text is synthetic."""

import os
import signal
import subprocess

import pytest

from tests.endpoints import chat, members_file, scripted_endpoint
from tests.helpers import OURS, PROJECT, assert_refused, random_lines, read, write

#: As a GPU fails: in a batch, after others have gone well.
OUT_OF_MEMORY = """
import itertools, torch
calls = itertools.count()
def fail(module, _inputs):
    if type(module).__name__ == "NMTModel" and next(calls) == 2:
        raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
torch.nn.modules.module.register_module_forward_pre_hook(fail)
"""
FILE_LIMIT = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"


@pytest.fixture
def in_workers(tmp_path, monkeypatch):
    """`in_workers(CODE)` has each worker's process start with this code."""

    def prepare(code):
        (tmp_path / "site").mkdir()
        write(tmp_path / "site/sitecustomize.py", [code])
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)

    return prepare


@pytest.fixture
def flags(prepared, tmp_path):
    config = PROJECT / "configs/demo/train.yaml"
    return ["train", "-config", config, "--data", prepared, "--out", tmp_path / "out", "--members", "1"]


def checkpoints(tmp_path):
    """The unfinished ones too."""
    return sorted(path.name for path in tmp_path.glob("out/runs/*/*") if ".pt" in path.name)


@pytest.mark.slow
def test_running_out_of_memory_stops_it_and_names_the_batch_size(command, flags, in_workers, tmp_path):
    in_workers(OUT_OF_MEMORY)
    result = command(*flags)
    assert_refused(result, "seed01", "ran out of memory at batch_size 32 pairs", "lower batch_size")
    assert "finished" not in result.err and not checkpoints(tmp_path)


@pytest.mark.slow
def test_a_student_stops_too_and_its_labels_hold_no_cut_text(command, in_workers, tmp_path):
    in_workers(OUT_OF_MEMORY)
    lines = random_lines(200)

    def answer(asked):
        return chat("cut in the mi", "length") if asked.prompt in lines[:20] else chat(asked.prompt.upper())

    with scripted_endpoint(answer) as server:
        members = members_file(tmp_path, {"openai": server.url, "model": "m"})
        source = write(tmp_path / "in", lines)
        result = command("distill", "--members", members, "--src", source, "--out", tmp_path / "out")
    assert_refused(result, "student", "ran out of memory at batch_size", "--preset")
    labels = [line for path in tmp_path.glob("out/data/*.tgt") for line in read(path)]
    assert len(labels) > 150 and not any(line != line.upper() for line in labels)


@pytest.mark.slow
def test_a_checkpoint_that_cannot_be_written_is_named_and_not_left(command, flags, in_workers, tmp_path):
    in_workers(FILE_LIMIT)
    assert_refused(command(*flags), "seed01/model_step_25.pt: File too large")
    assert not checkpoints(tmp_path)


@pytest.mark.slow
def test_interrupted_runs_leave_only_their_last_checkpoint(flags, hold, tmp_path):
    for last in ("model_step_20.pt", "model_step_40.pt"):
        with (
            hold.before("os.rename", "*/model_step_*.pt", after=1),
            subprocess.Popen([*OURS, *flags, "--family", "Bagging"], env=hold.environment) as run,
        ):
            try:
                hold.wait_for(1, run)
                assert len(checkpoints(tmp_path)) == 2  # The next one is being written.
            finally:
                run.send_signal(signal.SIGTERM)
                run.wait()
        assert checkpoints(tmp_path) == [last]
