import os

# Before numpy and torch start: the tests run side by side, and their matrices are tiny.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import functools
import gc
import logging
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import pytest
from hypothesis import settings

from onmt_postens.cli.main import run
from onmt_postens.installation import has_host
from onmt_postens.training.corpus import prepare_corpus
from onmt_postens.training.synthetic import write_synthetic_corpus
from tests.helpers import SOURCES, read, unavailable, write
from tests.holding import Hold
from tests.servers import scripted_server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Files of slow tests go first, so that no worker is left alone with one at the end."""
    is_slow = defaultdict(list)
    for item in items:
        is_slow[item.path].append(item.get_closest_marker("slow") is not None)
    share = {path: fmean(marks) for path, marks in is_slow.items()}
    items.sort(key=lambda item: -share[item.path])


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["ONMT_POSTENS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module", autouse=True)
def _short_garbage_collections():
    """Each member that is unloaded costs a collection, which need not walk every library imported so far."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _silent_host():
    """The host's own commands leave it logging to their stderr, which pytest closes after their test."""
    logger = logging.getLogger("onmt")
    logger.handlers.clear()
    logger.setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def shared():
    """The licensed data and real checkpoints, which live beside the checkout and never in it."""
    folder = Path(os.environ.get("ONMT_POSTENS_SHARED", Path(__file__).resolve().parents[2] / "shared"))
    if not (folder / "data").is_dir():
        unavailable(f"needs the real data and checkpoints in {folder}")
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


@pytest.fixture
def hold(tmp_path_factory):
    return Hold(tmp_path_factory.mktemp("hold"))


@pytest.fixture
def scripted():
    with scripted_server() as server:
        yield server


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """`model(seed, **options)` is the path of a tiny checkpoint, built by the host."""
    if not has_host():
        pytest.skip("needs the full install")
    from tests.models import write_checkpoint

    @functools.cache
    def build(seed=1, **options):
        return write_checkpoint(tmp_path_factory.mktemp("model") / f"m{seed}.pt", seed, **options)

    return build


@pytest.fixture
def trio(model):
    return [model(1), model(2), model(3)]


@pytest.fixture
def translate(command, tmp_path):
    """`translate(MODELS, FLAGS..., lines=...)` gives the output's lines, and fails if the command does."""

    def call(models, *flags, lines=SOURCES):
        source, output = write(tmp_path / "source.txt", lines), tmp_path / "output.txt"
        models = models if isinstance(models, list) else [models]
        named = ["-model", *models] if models else []
        call.result = command("translate", *named, "-src", source, "-output", output, *flags)
        assert call.result.status == 0, call.result.err
        return read(output)

    return call


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    """A corpus in the public archive's layout."""
    folder = tmp_path_factory.mktemp("corpus") / "sumdata"
    write_synthetic_corpus(folder)
    return folder


@pytest.fixture(scope="session")
def prepared(synthetic):
    return prepare_corpus(synthetic, synthetic.parent / "prepared").folder
