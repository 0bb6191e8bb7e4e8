import bz2
import errno
import gzip
import lzma
import os
import pkgutil
import stat
import subprocess
import sys

import pytest

from onmt_postens.errors import InputError
from onmt_postens.files.atomic import atomic_text, refuse_overwrite


def test_an_earlier_file_survives_a_failure(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), atomic_text(path) as stream:
        stream.write("later" * 10_000)
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])


WRITER = """
import sys
from onmt_postens.files.atomic import atomic_text
with atomic_text(sys.argv[1]) as stream:
    print("writing", flush=True)
    stream.write(input())
"""


def start_writer(path):
    process = subprocess.Popen(
        [sys.executable, "-c", WRITER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    assert process.stdout.readline() == "writing\n"
    return process


@pytest.mark.parametrize("name", ["best[1].txt", "long" * 30])
def test_a_killed_runs_part_file_is_removed_and_a_live_runs_is_not(tmp_path, name):
    path, users = tmp_path / name, tmp_path / f".{name}.download.part"
    users.touch()
    with start_writer(path) as live:
        kept = set(tmp_path.iterdir())
        with start_writer(path) as killed:
            killed.kill()
        assert len(list(tmp_path.glob(".*.part"))) == 3
        with atomic_text(path) as stream:
            stream.write("next")
        assert set(tmp_path.iterdir()) == {path, *kept}
        live.communicate("live\n")
    assert (live.returncode, path.read_text(), set(tmp_path.iterdir())) == (0, "live", {path, users})


@pytest.mark.parametrize("step", ["fcntl.flock", "os.replace"])
def test_another_run_may_start_just_before_the_lock_or_the_renaming(tmp_path, monkeypatch, step):
    path = tmp_path / "out.txt"
    original = pkgutil.resolve_name(step)

    def after_another_run(*arguments):
        monkeypatch.undo()
        with atomic_text(path) as other:
            other.write("other")
        original(*arguments)

    monkeypatch.setattr(step, after_another_run)
    with atomic_text(path) as stream:
        stream.write("ours")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("ours", [path])


def test_on_a_disk_without_locks_nothing_is_removed(tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", no_locks)
    with atomic_text(tmp_path / "out") as first, atomic_text(tmp_path / "out"):
        first.write("first")
    assert (tmp_path / "out").read_text() == "first"


def test_a_link_and_a_mode_are_kept(tmp_path):
    path, link = tmp_path / "out.txt", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    with atomic_text(link) as stream:
        stream.write("é\n")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"\xc3\xa9\n", 0o600)
    assert link.is_symlink()


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_a_name_that_promises_compression_gets_it(tmp_path, suffix, module):
    with atomic_text(tmp_path / f"out.txt.{suffix}") as stream:
        stream.write("é\n")
        stream.flush()
    assert module.decompress((tmp_path / f"out.txt.{suffix}").read_bytes()) == b"\xc3\xa9\n"


def test_a_bad_destination_is_refused_on_entry(tmp_path):
    for path, message in [(tmp_path / "no" / "out", "folder does not exist"), (tmp_path, "Is a directory")]:
        with pytest.raises(InputError, match=message), atomic_text(path):
            pytest.fail("the work began")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_names_the_file():
    with pytest.raises(OSError, match="No space left.*/dev/full"), atomic_text("/dev/full") as stream:
        stream.write("text")


def test_no_output_may_be_an_input_under_any_name(tmp_path):
    source, alias, new = tmp_path / "in.txt", tmp_path / "alias", tmp_path / "new"
    source.touch()
    os.link(source, alias)
    refuse_overwrite([new, None, os.devnull, os.devnull], [source, None])
    with pytest.raises(InputError, match="would overwrite the input"):
        refuse_overwrite([alias], [source])
    with pytest.raises(InputError, match="would overwrite the other output"):
        refuse_overwrite([new, f"{tmp_path}/./new"], [])
