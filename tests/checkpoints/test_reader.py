import argparse
import os
import random

import numpy as np
import pytest
import safetensors.torch
import torch

from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.errors import InputError
from tests.helpers import SOURCES, assert_refused, write
from tests.host_defaults import HOST_DEFAULTS
from tests.models import edited, stock


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_weights_are_those_that_torch_reads(model, tmp_path, dtype):
    def convert(content):
        content["model"] = {name: weight.to(dtype) for name, weight in content["model"].items()}

    path = edited(model(), tmp_path / "a.pt", convert)
    ours, theirs = open_checkpoint(path).weights(), torch.load(path, weights_only=False)["model"]
    assert len(theirs) > 10
    for name, weight in theirs.items():
        np.testing.assert_array_equal(ours[name], weight.float().numpy())


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("engine", ["auto", "host"])
def test_a_checkpoint_cannot_run_code(model, tmp_path, command, engine):
    mark = tmp_path / "ran"
    path = edited(model(), tmp_path / "a.pt", lambda content: content.update(optim=MakesFolder(mark)))
    source = write(tmp_path / "in", SOURCES)
    result = command(
        "translate", "-model", path, "-src", source, "-output", tmp_path / "o", "--engine", engine
    )
    assert_refused(result, path, "mkdir")
    assert not mark.exists()
    torch.load(path, weights_only=False)
    assert mark.exists()


BAD_FILES = {
    "No such file": lambda good, path: None,
    "empty": lambda good, path: path.touch(),
    "cut off": lambda good, path: path.write_bytes(good.read_bytes()[:-900]),
    "git lfs pull": lambda good, path: path.write_text("version https://git-lfs.github.com/spec/v1\n"),
    "no torch archive": lambda good, path: path.write_text("some words\n"),
    "without OpenNMT-py's options": lambda good, path: torch.save({"weight": torch.ones(2)}, path),
    "a layout that is unknown": lambda good, path: torch.save(
        {"opt": argparse.Namespace(), "vocab": [("src", 1)]}, path
    ),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_checkpoint_is_named_before_any_decoding(model, tmp_path, command, cause):
    bad, output = tmp_path / "bad.pt", write(tmp_path / "out", ["earlier"])
    BAD_FILES[cause](model(), bad)
    flags = [
        "-src",
        write(tmp_path / "in", SOURCES),
        "-output",
        output,
        "--candidates_dir",
        tmp_path / "saved",
    ]
    assert_refused(command("translate", "-model", model(), bad, *flags, "--post_ensemble"), bad, cause)
    assert output.read_text() == "earlier\n"
    assert not (tmp_path / "saved").exists()


def test_a_changed_byte_is_reported_or_harmless(model, tmp_path):
    original, weights = model().read_bytes(), open_checkpoint(model()).weights()
    generator, reported = random.Random(0), 0
    for _ in range(60):
        damaged = bytearray(original)
        damaged[generator.randrange(len(damaged))] ^= 0x55
        (tmp_path / "a.pt").write_bytes(damaged)
        try:
            found = open_checkpoint(tmp_path / "a.pt").weights()
        except InputError:
            reported += 1
        else:
            np.testing.assert_equal(found, weights)
    assert reported > 30


@pytest.mark.parametrize("names", [["a.safetensors"], ["a.00.safetensors", "a.01.safetensors"]])
def test_weights_in_safetensors_beside_the_checkpoint(model, translate, tmp_path, names):
    """The host's trainer writes one file, and its converters write shards."""
    content = torch.load(model(), weights_only=False)
    generator = {f"generator.{name}": weight for name, weight in content.pop("generator").items()}
    weights = list((content.pop("model") | generator).items())
    torch.save(content, tmp_path / "a.pt")
    with pytest.raises(InputError, match=r"no \.safetensors file"):
        open_checkpoint(tmp_path / "a.pt")
    for shard, name in enumerate(names):
        safetensors.torch.save_file(dict(weights[shard :: len(names)]), tmp_path / name)
    for engine in ("auto", "host"):
        assert translate(tmp_path / "a.pt", *HOST_DEFAULTS, "--engine", engine) == stock(tmp_path, [model()])

    shard = tmp_path / names[-1]
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{shard.name}.*cut off"):
        open_checkpoint(tmp_path / "a.pt")
