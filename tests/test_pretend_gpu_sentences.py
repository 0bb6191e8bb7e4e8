"""Where each command runs its sentence model."""

import shutil

import pytest
import torch

from onmt_postens import Ensemble, select
from onmt_postens.cli import translate_flags
from onmt_postens.cli.translate_plan import plan_from
from tests.helpers import PROJECT, assert_refused, random_lines, require_extra, write, write_systems
from tests.pretend_gpu import pretend_gpu

T5 = PROJECT / "tests/compatibility/eac4b42/models/t5"
LINE = ["red cats sit down", "cats sit", "dogs"]
MODEL = ["--sentence_model", T5]


@pytest.fixture
def used():
    """`used()` gives the GPUs, of two, that have worked since its last call."""
    require_extra("sentence", "sentence_transformers")

    def since():
        # A run tries its GPU with a sum, which is no model's work.
        devices = {device for (device, _), calls in gpu.work.items() if calls > 10}
        gpu.work.clear()
        return devices

    with pretend_gpu(count=2) as gpu:
        yield since


@pytest.fixture
def systems(tmp_path):
    return write_systems(tmp_path, **{name: random_lines(30, seed) for seed, name in enumerate("abc")})


@pytest.mark.slow
def test_select_takes_a_gpu_unless_it_is_given_a_device(command, systems, used):
    outputs = set()
    for flags, devices in ("", {"cuda:0"}), ("--device 1", {"cuda:1"}), ("--device cpu", set()):
        result = command("select", *systems, "--method", "PostSent", *MODEL, *flags.split())
        assert (result.status, used()) == (0, devices)
        outputs.add(result.out)
    assert len(outputs) == 1
    select(LINE, "PostSent", sentence_model=T5, device="cuda:1")
    assert used() == {"cuda:1"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["compare", "tune", "learn"])
def test_the_commands_with_references_follow_the_device(command, systems, used, tmp_path, name):
    flags = [
        "--ref",
        shutil.copy(systems[0], tmp_path / "truth"),
        "--output",
        tmp_path / "out",
        *["--method", "PostSent"] * (name != "learn"),
    ]
    result = command(name, *systems, *flags, *MODEL, "--device", 1)
    assert (result.status, used()) == (0, {"cuda:1"}), result.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "devices"), [("", set()), ("--devices 1", {"cuda:1"}), ("-gpu 1", {"cuda:1"})]
)
def test_translate_follows_the_devices_and_mentions_an_idle_gpu(translate, used, tmp_path, flags, devices):
    write(tmp_path / "echo.py", ["def echo(): return list"])  # It leaves the GPU to the sentence model.
    members = write(tmp_path / "m.yaml", [f"- {{python: 'echo.py:echo', name: {name}}}" for name in "abc"])
    translate([], "--members", members, "--post_ensemble", "PostSent", *MODEL, "--workers", 1, *flags.split())
    assert used() == devices
    assert ("runs on the CPU" in translate.result.err) == (not devices)


@pytest.mark.slow
def test_a_server_without_members_follows_the_devices(used):
    flags = translate_flags.parse(["--post_ensemble", "PostSent", *map(str, MODEL), "--devices", "1"])
    with Ensemble.from_plan(plan_from(*flags)) as ensemble:
        ensemble.select([LINE])
    assert used() == {"cuda:1"}


def test_a_device_that_cannot_be_used_is_refused(command, systems):
    assert_refused(command("select", *systems, "--device", "cpu"), "without a pretrained model")
    for device, cause in {
        "0,1": "one GPU",
        "tpu": "one GPU",
        torch.cuda.device_count(): "torch sees",
    }.items():
        assert_refused(command("select", *systems, "--method", "PostSent", *MODEL, "--device", device), cause)
