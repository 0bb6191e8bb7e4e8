"""What the light install does, and what it says of the rest."""

import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import pytest

import onmt_postens
from onmt_postens import Ensemble, PostEnsembleError
from tests.endpoints import members_file, scripted_endpoint
from tests.helpers import PROJECT, assert_refused, read, request, write, write_systems
from tests.servers import serving

SCRIPTS = Path(sys.executable).parent
LINES = ["rain falls today", "snow"]


@pytest.fixture
def members(scripted, tmp_path, monkeypatch):
    """A server and a function that write capitals, which outvote a function that does not."""
    monkeypatch.chdir(tmp_path)
    write(Path("in.txt"), LINES)
    write(Path("own.py"), ["def by(name): return lambda lines: [getattr(line, name)() for line in lines]"])
    functions = [f"- {{python: 'own.py:by', options: {{name: {name}}}}}" for name in ("strip", "upper")]
    return write(Path("members.yaml"), [*functions, f"- url: {scripted.url}"])


def test_it_is_all_of_the_checkouts_package_and_none_of_the_host():
    def contents(folder):
        files = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".pyc")
        return {file.relative_to(folder): file.read_bytes() for file in files}

    installed = Path(onmt_postens.__file__).parent
    assert installed.is_relative_to(sys.prefix)
    assert contents(installed) == contents(PROJECT / "onmt_postens")
    assert not find_spec("torch") and not find_spec("onmt")
    assert not (SCRIPTS / "onmt_translate").exists()
    assert metadata.version("numpy").startswith("2.")


@pytest.mark.parametrize(
    ("extra", "library"), [("hf", "sentencepiece"), ("hf", "sacremoses"), ("sentence", "sentencepiece")]
)
def test_an_extra_with_models_brings_what_their_tokenizers_use(extra, library):
    lines = [line for line in metadata.requires("onmt_postens") if f'extra == "{extra}"' in line]
    assert any(library in line for line in lines)


def test_doctor_finds_it_sound():
    done = subprocess.run([SCRIPTS / "onmt_postens", "doctor"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "the light install" in done.stdout and "to mend" not in done.stdout


@pytest.mark.parametrize("flags", [[], ["--workers", 2, "--candidates_dir", "saved", "--details", "d.jsonl"]])
def test_the_command_post_ensembles_servers_and_functions(command, members, flags):
    result = command(
        "translate", "--members", members, "-src", "in.txt", "--post_ensemble", "MajVote", *flags
    )
    assert result.status == 0, result.err
    assert read(Path("pred.txt")) == ["RAIN FALLS TODAY", "SNOW"]


def test_python_and_the_service_do_so_too(members):
    with Ensemble(members=members, method="MajVote") as ensemble:
        assert ensemble.translate(["snow"]) == ["SNOW"]
    with serving("--members", members, "--post_ensemble", "MajVote") as server:
        assert request(f"{server.url}/translate", [{"id": 1, "src": "snow"}])[1][0][0]["tgt"] == "SNOW"
        chat = {"messages": [{"role": "user", "content": "snow"}]}
        reply = request(server.url.replace("translator", "v1/chat/completions"), chat)[1]
        assert reply["choices"][0]["message"]["content"] == "SNOW"


def test_an_openai_endpoint_is_a_member_and_is_not_asked_twice(translate, tmp_path):
    with scripted_endpoint() as server:
        members = members_file(tmp_path, *({"openai": server.url, "model": name} for name in "abc"))
        flags = ["--members", members, "--post_ensemble", "--candidates_dir", tmp_path / "saved"]
        for _ in range(2):
            assert translate([], *flags, lines=LINES) == ["RAIN FALLS TODAY", "SNOW"]
            assert len(server.asked) == 6


@pytest.mark.parametrize("name", ["translate", "serve"])
def test_help_needs_no_host(command, capfd, name):
    with pytest.raises(SystemExit, match="0"):
        command(name, "--help")
    assert f"usage: onmt_postens {name}" in capfd.readouterr().out


TRANSLATE = "translate -src in.txt --members members.yaml --post_ensemble"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (f"{TRANSLATE} -verbose", "-verbose"),
        (f"{TRANSLATE} -transforms prefix", "-transforms prefix"),
        (f"{TRANSLATE} -config config.yaml", "coverage_penalty"),
        (f"{TRANSLATE} LMRank --lm a.pt", "--lm"),
        ("convert a.pt --output b.pt", "convert"),
        ("train -config config.yaml --out runs", "train"),
        ("paper table1", "paper"),
    ],
)
def test_what_needs_the_host_says_how_to_get_it(command, members, words, cause):
    Path("a.pt").touch()
    write(Path("config.yaml"), ["coverage_penalty: wu"])
    result = command(*words.split())
    assert_refused(result, cause, "For the full install", "pip install git+file://")
    assert "subdirectory" not in result.err


@pytest.mark.parametrize(
    "words", ["translate -model a.pt -src in.txt", f"{TRANSLATE} -gpu 0", "serve -model a.pt --port 0"]
)
def test_what_needs_torch_names_the_extra(command, members, words):
    Path("a.pt").touch()
    assert_refused(command(*words.split()), "onmt_postens[decode]")


def test_python_says_so_too():
    with pytest.raises(PostEnsembleError, match="a.pt: a checkpoint needs an extra"):
        Ensemble(["a.pt", "b.pt"])


def test_what_needs_an_extra_names_it(command, members, tmp_path):
    systems = write_systems(tmp_path, a=LINES, b=LINES, c=LINES)
    result = command("select", *systems, "--method", "PostSent", "--sentence_model", tmp_path)
    assert_refused(result, "onmt_postens[sentence]")
    write(members, [f"- hf: {tmp_path}"])
    assert_refused(command(*TRANSLATE.split()), "onmt_postens[hf]")
    assert {"hf", "ray", "sentence"} <= set(metadata.metadata("onmt_postens").get_all("Provides-Extra"))
