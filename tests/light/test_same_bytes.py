"""The light install against the full one, whose Python is in ONMT_POSTENS_FULL_PYTHON."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import toolkit_files
from tests.helpers import PROJECT, write

LINES = int(os.environ.get("ONMT_POSTENS_COMPARED_LINES", "60"))
INPUTS = {
    "giga": "data/pools/gigaword-strong",
    "test": "data/sumdata/Giga",
    "wmt": "data/pools/wmt22-de-en",
    "ted": "data/rated/wmt21-ted-en-de",
    "lstm": "expected",
}
#: The details of methods that use exp or log, whose last bits differ between numpy 1 and 2 on AVX-512.
INEXACT = r"(PostVmf|kappa|PostBleu|learned).*\.jsonl"
#: Details, reports and the JSON of `score` and `compare`. Other matrix routines can move their last bits.
UNROUNDED = (
    r"(?!records-).*\.jsonl|report.*\.html|python-compare\.txt"
    r"|(score|compare)(-files2rouge|-bleu|-rated|-records)?\.out"
)
FRACTION = re.compile(rb"-?\d+\.\d+(?:e-\d+)?")


def write_inputs(shared, folder):
    for name, source in INPUTS.items():
        for file in filter(Path.is_file, (shared / source).rglob("*")):
            copy = folder / name / file.relative_to(shared / source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[:LINES]))
    systems = [file.read_bytes().splitlines(keepends=True) for file in sorted((folder / "giga").iterdir())]
    (folder / "lists.txt").write_bytes(b"".join(text for line in zip(*systems, strict=True) for text in line))
    (folder / "records").symlink_to(shared.resolve() / "data/records/alpaca_eval")
    (folder / "toolkits").mkdir()
    for seed, name in enumerate(("fairseq", "marian", "moses", "sockeye")):
        write(folder / "toolkits" / name, getattr(toolkit_files, name)(toolkit_files.random_lists(seed)))
    shutil.copyfile(shared / "data/vectors/lee_fasttext.vec", folder / "vectors.vec")
    write(folder / "own.py", ["def likeness(a, b): return 1 / (1 + abs(len(a) - len(b)))"])


def start(python, shared, folder, **variables):
    write_inputs(shared, folder)
    with open(folder / "messages.txt", "w") as messages:
        command = [python, Path(__file__).with_name("write_results.py")]
        return subprocess.Popen(command, cwd=folder, env=os.environ | variables, stderr=messages)


def release_of(python):
    return subprocess.check_output([python, "-c", "import sys; print(sys.version_info[:2])"])


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.mark.parametrize("matrix_routines", ["the same", "each numpy's own"])
def test_every_result_has_the_same_bytes_but_for_the_last_digits_of_some_scores(
    shared, full_python, tmp_path, monkeypatch, matrix_routines
):
    # numpy 1's OpenBLAS does not know the newest processors, and gives them other routines than numpy 2's.
    may_differ = UNROUNDED
    if matrix_routines == "the same":
        monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")
        may_differ = INEXACT
    with (
        start(sys.executable, shared, tmp_path / "light") as ours,
        start(full_python, shared, tmp_path / "full", PYTHONPATH=str(PROJECT)) as theirs,
    ):
        statuses = ours.wait(), theirs.wait()
    light, full = files_in(tmp_path / "light"), files_in(tmp_path / "full")
    assert statuses == (0, 0), (light["messages.txt"] + full["messages.txt"]).decode()
    assert light.keys() == full.keys()
    assert all(full[name] for name in ("score.out", "selector.json", "report.html", "python-learn.txt"))

    different = [name for name in sorted(full) if light[name] != full[name]]
    # Another Python has another scipy, and its `sum` may round differently, which moves other last digits.
    if release_of(sys.executable) == release_of(full_python):
        assert [name for name in different if not re.fullmatch(may_differ, name)] == []
    for name in different:
        assert FRACTION.split(light[name]) == FRACTION.split(full[name]), name
        found, wanted = (list(map(float, FRACTION.findall(files[name]))) for files in (light, full))
        assert found == pytest.approx(wanted, rel=1e-12, abs=1e-12), name
