import sys
from pathlib import Path

import torch

from onmt_postens import doctor
from tests.helpers import write


def test_a_sound_installation(command, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    result = command("doctor")
    assert result.status == 0, result.out
    assert torch.__version__.partition("+")[0] in result.out
    assert "onmt_translate  ours" in result.out


def test_another_command_earlier_on_the_path(command, monkeypatch, tmp_path):
    write(tmp_path / "onmt_translate", ["from onmt.bin.translate import main"]).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    result = command("doctor")
    assert result.status == 1
    assert f"not ours, so it has no --post_ensemble: {tmp_path}" in result.out
    assert f"export PATH={Path(sys.executable).parent}" in result.out


def test_a_numpy_that_torch_cannot_use(command, monkeypatch):
    versions, real = {"torch": "2.2.2", "numpy": "2.1.0"}, doctor._version
    monkeypatch.setattr(doctor, "_version", lambda name: versions.get(name) or real(name))
    result = command("doctor")
    assert result.status == 1
    assert "install 'numpy<2'" in result.out
