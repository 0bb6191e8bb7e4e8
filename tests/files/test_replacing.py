"""An output flag that is left without its name must not cost a file."""

import contextlib
import gzip

import pytest

import onmt_postens
from tests.helpers import assert_refused, write
from tests.labelled import labelled, write_labelled


@pytest.fixture
def data(tmp_path):
    return write_labelled(tmp_path / "systems", labelled(24))


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("score", "--per_line"),
        ("score", "--output"),
        ("compare", "--report"),
        ("compare", "--output"),
        ("learn", "--output"),
        ("tune", "--output"),
    ],
)
def test_a_system_survives_the_slip_and_a_rerun_replaces_its_own(command, data, tmp_path, name, flag):
    before = data.systems[0].read_bytes()
    assert_refused(command(name, flag, *data.systems, "--ref", data.ref), flag, data.systems[0], "texts")
    assert data.systems[0].read_bytes() == before
    own = tmp_path / "own.txt"
    own.touch()
    assert command(name, flag, own, *data.systems, "--ref", data.ref).status == 0
    first = own.read_bytes()
    assert command(name, flag, own, *data.systems[1:], "--ref", data.ref).status == 0
    assert own.read_bytes() != first


@pytest.mark.parametrize("name", ["score", "compare"])
def test_any_table_replaces_any_table(command, data, tmp_path, name):
    flags = [*data.systems, "--ref", data.ref, "--output", tmp_path / "table.gz"]
    leads = [["--metric", "bleu"], ["--metric", "chrf", "--format", "markdown"]] if name == "compare" else []
    for more in *(["--format", style] for style in ("text", "markdown", "tsv", "json")), *leads, []:
        result = command(name, *flags, *more)
        assert result.status == 0, result.err


def test_packed_texts_and_our_other_files_survive_too(command, data, tmp_path):
    packed, weights = tmp_path / "a.txt.gz", tmp_path / "weights.json"
    packed.write_bytes(gzip.compress(data.ref.read_bytes()))
    page = write(tmp_path / "index.html", ["<!doctype html>", "<title>Home</title>"])
    flags = [*data.systems, "--ref", data.ref]
    assert command("tune", *flags, "--output", weights).status == 0
    for path, held in (packed, "texts"), (page, "texts"), (weights, "weights"):
        assert_refused(command("compare", *flags, "--report", path), f"which holds {held}")


def test_a_config_is_saved_only_over_a_config(command, data, tmp_path):
    assert_refused(command("translate", "-beam_size", 7, "-save_config", data.ref), "holds texts")
    assert data.ref.read_text().splitlines() == data.references
    for size in (7, 8):
        with contextlib.suppress(SystemExit):
            command("translate", "-beam_size", size, "-save_config", tmp_path / "saved")
        assert str(size) in (tmp_path / "saved").read_text()


def test_python_saves_only_over_its_own(data, tmp_path):
    tuned = onmt_postens.tune(data.lines, data.references)
    for write_to in tuned.save, onmt_postens.compare(data.lines, data.references, "PostCosB").report:
        with pytest.raises(onmt_postens.PostEnsembleError, match="which holds texts"):
            write_to(data.ref)
        for _ in range(2):
            write_to(tmp_path / write_to.__name__)
    assert data.ref.read_text().splitlines() == data.references
