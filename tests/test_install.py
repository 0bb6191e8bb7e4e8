"""The package as users install it, away from the checkout."""

import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.helpers import PROJECT, SOURCES, read, write

pytestmark = pytest.mark.slow


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def new_environment(folder):
    """It borrows the requirements of the running one, which take minutes to install, but not our package."""
    venv.create(folder, with_pip=True)
    packages = sysconfig.get_path("purelib", vars={"base": str(folder)})
    write(Path(packages) / "borrowed.pth", site.getsitepackages())
    return os.environ | {"PATH": f"{folder / 'bin'}{os.pathsep}{os.defpath}"}


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_elsewhere_it_runs_and_can_be_mended(trio, translate, tmp_path, route):
    source = tmp_path / "source"
    shutil.copytree(
        PROJECT / "onmt_postens", source / "onmt_postens", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("setup.cfg", "setup.py", "pyproject.toml", "README.md"):
        shutil.copy(PROJECT / name, source)
    if route == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, source)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for step in (["init"], ["add", "."], [*identity, "commit", "--no-verify", "-m", "test"]):
            run("git", *step, cwd=source)
        requirement = f"git+{source.as_uri()}"
    place = {"env": new_environment(tmp_path / "env"), "cwd": tmp_path}
    run(tmp_path / "env/bin/pip", "install", "--no-deps", "--ignore-installed", requirement, **place)
    assert run("python", "-c", "import onmt_postens; print(onmt_postens.__file__)", **place).startswith(
        str(tmp_path / "env")
    )

    write(tmp_path / "in", SOURCES)
    run(
        "onmt_translate",
        "-model",
        *trio,
        "-src",
        "in",
        "-output",
        "out",
        "--post_ensemble",
        "--details",
        "d",
        "--workers",
        2,
        **place,
    )
    assert read(tmp_path / "out") == translate(trio, "--post_ensemble")
    run("onmt_postens", "compare", "d", "--ref", "in", "--report", "report.html", **place)
    assert "showScores" in (tmp_path / "report.html").read_text()

    write(tmp_path / "env/bin/onmt_translate", ["from onmt.bin.translate import main"])
    diagnosis = subprocess.run(["onmt_postens", "doctor"], capture_output=True, text=True, **place).stdout
    run("sh", "-c", re.search("to mend: +(.*)", diagnosis)[1], **place)
    assert "onmt_translate  ours" in run("onmt_postens", "doctor", **place)
