"""The light install with its `decode` extra, against the full one and against OpenNMT-py's own outputs."""

import os
import subprocess
from importlib import metadata
from importlib.util import find_spec

import pytest

from tests.ctranslate2_models import converted
from tests.helpers import PAPER_FLAGS, PROJECT, WORDS, assert_refused, random_lines, read, request, write
from tests.hugging_face_models import write_model
from tests.servers import serving

OLD_MODELS = PROJECT / "tests/compatibility/eac4b42/models"
LINES = random_lines(30, seed=1, words=[word.capitalize() + "é," for word in WORDS[:12]])


@pytest.fixture(scope="module")
def full(full_python):
    def run(*arguments):
        command = [full_python, "-m", "onmt_postens", *map(str, arguments)]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(PROJECT)}, check=True)

    return run


@pytest.fixture(scope="module")
def from_raw_text(full, tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    sources = random_lines(2000, words=" ".join(LINES).split())
    files = ["--src", write(folder / "src", sources), "--tgt", write(folder / "tgt", map(str.upper, sources))]
    full("train", *files, "--members", 1, "--epochs", 2, "--devices", "cpu", "--out", folder / "out")
    return folder / "out/Random/seed01.pt"


def test_its_libraries_are_current_and_the_host_is_not_among_them(command):
    assert not find_spec("onmt")
    for name, least in {"torch": (2, 10), "numpy": (2, 0), "transformers": (5, 0)}.items():
        assert tuple(map(int, metadata.version(name).split(".")[:2])) >= least
    assert command("doctor").status == 0


def test_the_shared_checkpoints_write_the_hosts_lines(shared, translate):
    models, lines = sorted(shared.glob("models/*.pt")), read(shared / "data/sumdata/Giga/input.txt")[::40]
    alone = translate(models[0], *PAPER_FLAGS, lines=lines)
    assert alone == read(shared / f"expected/{models[0].stem}.txt")[::40]
    together = translate(models, *PAPER_FLAGS, "--runtime_ensemble", "EnsSum", lines=lines)
    assert together == read(shared / "expected/EnsSum.txt")[::40]


def test_a_model_of_raw_text_writes_and_serves_the_full_installs_lines(
    full, from_raw_text, translate, tmp_path
):
    files = ["-src", write(tmp_path / "in", LINES), "-output", tmp_path / "full"]
    full("translate", "-model", from_raw_text, *files, "--engine", "host")
    expected = read(tmp_path / "full")
    assert len(set(expected)) > 10 and "É," in expected[0]
    assert translate(from_raw_text, lines=LINES) == expected
    with serving("-model", from_raw_text) as server:
        reply = request(f"{server.url}/translate", [{"id": 1, "src": line} for line in LINES])[1]
    assert [each["tgt"] for each in reply[0]] == expected


def test_all_three_kinds_of_model_write_the_full_installs_candidates(full, full_python, translate, tmp_path):
    build = "import sys, tests.models as m; m.write_checkpoint(sys.argv[1], 1, **m.TRANSFORMER)"
    subprocess.run([full_python, "-c", build, tmp_path / "m.pt"], cwd=PROJECT, check=True)
    models = [tmp_path / "m.pt", converted(tmp_path / "m.pt", tmp_path / "folder"), OLD_MODELS / "t5"]
    flags = ["--post_ensemble", "--workers", 1, "-n_best", 3, "-max_length", 8]
    ours = translate(models, *flags)
    full(
        "translate", "-model", *models, *flags, "-src", tmp_path / "source.txt", "-output", tmp_path / "full"
    )
    assert ours == read(tmp_path / "full")


def test_sampling_takes_the_hosts_flags(translate, tmp_path):
    models = [OLD_MODELS / "m1.pt", write_model(tmp_path / "marian", "marian")]
    flags = ["--post_ensemble", "--pool_size", 4, "-random_sampling_topk", 5, "-max_length", 8, "-seed"]
    assert translate(models, *flags, 1) == translate(models, *flags, 1) != translate(models, *flags, 2)


@pytest.mark.parametrize(
    "flags", ["--engine host", "-block_ngram_repeat 2", "-coverage_penalty wu", "--post_ensemble --fuse"]
)
def test_what_needs_the_host_says_in_one_line_how_to_get_it(command, tmp_path, flags):
    files = ["-src", write(tmp_path / "in", ["w1"]), "-output", tmp_path / "out"]
    result = command("translate", "-model", *OLD_MODELS.glob("*.pt"), *files, *flags.split())
    assert_refused(result, flags.removeprefix("--post_ensemble ").split()[0])
    assert "OpenNMT-py" in result.err.splitlines()[-1] and "pip install" in result.err.splitlines()[-1]


def test_the_gpu_check_runs_without_the_host():
    command = [PROJECT / "scripts/gpu_check.sh", "--device", "cpu", "--preset", "demo"]
    printed = subprocess.check_output(command, text=True)
    assert printed.count(" ok\n") > 30 and "Host: GRU: skipped, it needs OpenNMT-py" in printed
