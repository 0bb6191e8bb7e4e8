"""`gpu_check` notices what is wrong, and goes on. scripts/test_decode_extra.sh rehearses all of it."""

import logging
import math
import os
import re
import tempfile
from contextlib import closing
from functools import partial

import pytest

from onmt_postens import PostEnsembleError
from onmt_postens.members.checkpoint.spec import CheckpointSpec
from onmt_postens.runtime.workers import LocalWorker, ProcessWorker
from tests.gpu import cases, check, models, speed
from tests.gpu.__main__ import run
from tests.gpu.agreement import (
    EXACT,
    Output,
    against_each_alone,
    against_the_cpu,
    compared,
)
from tests.gpu.decoding import HOST, LSTM
from tests.gpu.trials import Failure, Trial, Trials
from tests.helpers import SOURCES, write
from tests.pretend_gpu import pretend_gpu

SEARCH = {"max_length": 6, "length_penalty": "none"}


@pytest.fixture
def gpu(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "onmt_postens")  # As in a worker.
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # No real one may stand in for it.
    with pretend_gpu() as pretended:
        yield pretended


def raises(_device):
    raise RuntimeError("no kernel")


def dies(_device):
    os._exit(3)


def spoils_the_device(_device):
    import torch

    torch.ones = None
    raise RuntimeError("device-side assert")


def process(_device):
    return {"process": os.getpid()}


@pytest.mark.slow
def test_it_goes_on_after_an_error_a_crash_and_a_spoilt_device(tmp_path):
    works = [process, raises, process, spoils_the_device, process, dies, process]
    lacking = Trial("lacking", dies, {"a thing": bool})
    with closing(Trials(partial(ProcessWorker, "cpu", 1), tmp_path / "log")) as trials:
        *rows, skipped = trials.run([*(Trial(work.__name__, work) for work in works), lacking])
    assert [row["result"] for row in rows] == ["ok", "FAILED"] * 3 + ["ok"]
    first, second, third, fourth = (row["process"] for row in rows[::2])
    assert first == second != third != fourth
    assert (rows[1]["reason"], skipped["reason"]) == ("RuntimeError: no kernel", "it needs a thing")
    assert "status 3" in rows[5]["reason"]
    assert re.search(r"=== raises\nTraceback.*no kernel", (tmp_path / "log").read_text(), re.DOTALL)


@pytest.mark.parametrize("other", [Output("b", -1), Output("a", -1.02), Output("a", math.nan)])
def test_one_output_in_ten_may_differ_but_not_two(other):
    same = [Output("a", -1)] * 10
    assert min(compared(same, [other, *same[1:]], EXACT).values()) == 90
    with pytest.raises(Failure, match="80%"):
        compared(same, [other, other, *same[2:]], EXACT)


def test_a_device_that_computes_wrongly_fails(model, gpu, monkeypatch):
    trial = partial(
        against_the_cpu, HOST, [model()], SEARCH | {"engine": "host"}, SOURCES[:4], EXACT, "cuda:0"
    )
    assert trial() == {"same_text": 100, "same_score": 100}
    monkeypatch.setattr(
        "onmt_postens.host.loading.mend_attention", lambda model: model.generator.weight.data.mul_(2)
    )
    with pytest.raises(Failure, match="of the scores"):
        trial()


def test_another_engine_than_the_one_named_fails(model):
    with pytest.raises(Failure, match="given to the patched translator"):
        against_the_cpu(LSTM, [model(copy_attn=True)], SEARCH, SOURCES[:2], EXACT, "cpu")


def test_a_stack_that_falls_apart_fails(trio, gpu, monkeypatch):
    trial = partial(against_each_alone, LSTM, trio, SEARCH, SOURCES[:4], EXACT, "cuda:0")
    assert trial() == {"same_text": 100, "same_score": 100}
    load = CheckpointSpec.load
    monkeypatch.setattr(
        CheckpointSpec,
        "load",
        lambda spec, device: (raises if spec.checkpoints[1:] else partial(load, spec))(device),
    )
    with pytest.raises(Failure, match="no kernel"):
        trial()


def test_training_fails_unless_the_cpu_confirms_that_it_learned(model, tmp_path):
    files = [write(tmp_path / "valid", SOURCES)] * 2
    with pytest.raises(Failure, match="and the CPU") as failure:
        models._judged(model(), files, accuracy=200, least=1)
    true = float(re.findall(r"[\d.]+", str(failure.value))[-1])
    assert models._judged(model(), files, true, least=1)["accuracy"] == true
    with pytest.raises(Failure, match="did not learn"):
        models._judged(model(), files, true, least=true + 1)


def test_the_ratios_and_a_time_for_too_few_words():
    times = [(0, None, 8), (0, None, 6), (1, None, 3), (1, "fast", 2), (10, "fast", 4), (10, None, 12)]
    rows = [{"model": "m", "members": count, "speed": kind, "milliseconds": ms} for count, kind, ms in times]
    other = {"model": "other", "members": 1, "speed": None, "milliseconds": 1}
    speed.with_ratios([other, {"result": "FAILED"}, *rows])
    assert [row["against_stock"] for row in rows] == [0.75, 1, 2, 3, 15, 5]
    assert [row.get("against_one") for row in rows] == [None] * 4 + [2, 4]
    assert "against_stock" not in other
    with pytest.raises(Failure, match="2.0 words a line"):
        speed._timed(lambda: ["a b"], speed.TINY.lstm)


def test_two_gpus_are_refused():
    with pytest.raises(PostEnsembleError, match="one GPU"):
        run(["--device", "0,1"])


@pytest.mark.slow
def test_on_the_pretend_gpu_all_passes_that_can_see_it(capfd, gpu, monkeypatch, tmp_path):
    monkeypatch.setattr(check, "ProcessWorker", lambda device, _threads: LocalWorker(device))
    monkeypatch.setattr(speed, "FULL", speed.TINY)
    monkeypatch.setattr(models, "_SAVED_STEPS", (20, 25, 30))
    monkeypatch.setattr(cases, "SMALL_LINES", 8)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(PostEnsembleError) as raised:
        run(["--preset", "demo", "--steps", "6"])
    printed = capfd.readouterr().out
    failed = re.findall(r"^(.*?)  +FAILED$", printed, re.MULTILINE)
    # The preset trains in a process of its own.
    assert [title for title in failed if "CTranslate2" not in title] == ["The preset demo"], printed
    assert len(failed) == 3
    assert printed.count(" ok\n") > 40
    (log_file,) = tmp_path.glob("gpu_check-*")
    assert f"3 cases failed on cuda:0; {log_file} has" in str(raised.value)
