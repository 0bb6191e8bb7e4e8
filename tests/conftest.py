import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from onmt_postens.cli.main import run

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The licensed data and real checkpoints, which live beside the checkout and never in it."""
    folder = Path(os.environ.get("ONMT_POSTENS_SHARED", Path(__file__).resolve().parents[2] / "shared"))
    if not (folder / "data").is_dir():
        reason = f"needs the real data and checkpoints in {folder}"
        if os.environ.get("ONMT_POSTENS_REQUIRE_ALL"):
            pytest.fail(reason)
        pytest.skip(reason)
    return folder


@pytest.fixture
def command(capfd):
    """Run `onmt_postens ARGS...` in this process; gives .status, .out and .err."""

    def call(*arguments):
        capfd.readouterr()
        status = run([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return call
