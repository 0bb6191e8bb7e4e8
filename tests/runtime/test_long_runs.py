"""Saved candidates, failing members, and memory."""

import errno
import filecmp
import json
import os
import random
import shutil
import subprocess
import sys
import time

import pytest
import torch

from onmt_postens.decoder.token_member import TokenMember
from tests.helpers import (
    OURS,
    SOURCES,
    assert_refused,
    random_lines,
    read,
    read_json_lines,
    wait_until,
    write,
)
from tests.models import edited


@pytest.fixture
def decoded(monkeypatch):
    """The (member, first line) of each chunk that this process decodes."""
    calls, real = [], TokenMember.translate

    def counting(self, chunk, progress):
        calls.append((self._names[0], chunk.first_line))
        return real(self, chunk, progress)

    monkeypatch.setattr(TokenMember, "translate", counting)
    monkeypatch.setattr("onmt_postens.cli.translate_plan.CHUNK_LINES", 8)
    return calls


@pytest.fixture
def saving(translate, decoded, tmp_path):
    def call(models, *flags, **keywords):
        decoded.clear()
        return translate(
            models,
            "--post_ensemble",
            "--candidates_dir",
            tmp_path / "saved",
            "--workers",
            1,
            *flags,
            **keywords,
        )

    return call


def chunk_files(folder):
    """Each saved chunk with its inode, which a second write would change."""
    return {path: path.stat().st_ino for path in folder.glob("members/*/*.jsonl")}


def test_only_what_is_new_is_decoded(model, trio, saving, decoded, translate, tmp_path):
    expected = translate(trio, "--post_ensemble")
    assert (saving(trio), len(decoded)) == (expected, 6)
    assert (saving(trio, "-batch_size", 3), decoded) == (expected, [])
    assert (saving([shutil.copy(trio[0], tmp_path / "moved.pt"), *trio[1:]]), decoded) == (expected, [])
    saving([*trio, model(4)])
    assert decoded == [("m4", 1), ("m4", 9)]
    saving(trio, lines=[*SOURCES[:-1], "w1 w2"])
    assert decoded == [("m1", 9), ("m2", 9), ("m3", 9)]


@pytest.mark.parametrize(
    "flags", ["-min_length 9", "--no_replace_unk", "--speed fast", "--pool_size 2", "-beam_size 1"]
)
def test_a_changed_setting_never_reuses_text(trio, saving, decoded, flags):
    saving(trio)
    saving(trio, *flags.split())
    assert len(decoded) == 6


def test_changed_files_never_reuse_text(model, trio, saving, decoded, translate, tmp_path):
    models = [shutil.copy(trio[0], tmp_path / "m1.pt"), *trio[1:]]
    flags = ["-replace_unk", "-phrase_table", write(tmp_path / "table", ["w1|||a"])]
    saving(models, *flags)
    stamp = os.stat(models[0])
    shutil.copy(model(4), models[0])
    os.utime(models[0], ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    found = saving(models, *flags)
    assert decoded == [("m1", 1), ("m1", 9)]
    assert found == translate(models, "--post_ensemble", *flags)
    write(tmp_path / "table", ["w1|||b"])
    saving(models, *flags)
    assert len(decoded) == 6


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b'"w', b'"x')]
)
def test_a_damaged_chunk_is_decoded_again(trio, saving, decoded, command, tmp_path, damage):
    expected = saving(trio)
    path = min(chunk_files(tmp_path / "saved"))
    path.write_bytes(damage(path.read_bytes()))
    assert_refused(command("select", tmp_path / "saved"), "damaged")
    assert (saving(trio), len(decoded)) == (expected, 1)


def test_select_and_compare_read_the_folder(trio, saving, command, tmp_path):
    expected = saving(trio)
    assert command("select", tmp_path / "saved").out.split("\n")[:-1] == expected
    rows = json.loads(command("compare", tmp_path / "saved", "--ref", tmp_path / "source.txt", "--json").out)[
        "rows"
    ]
    assert {"m1", "m2", "m3", "MaxLik"} <= {row["name"] for row in rows}


def test_a_full_disk_spoils_nothing(trio, saving, decoded, translate, command, tmp_path, monkeypatch):
    expected, syncs = translate(trio, "--post_ensemble"), iter(range(2))

    def fill_up(_):
        if next(syncs, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    flags = ["-src", tmp_path / "source.txt", "-output", tmp_path / "output.txt", "--workers", 1]
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        result = command(
            "translate", "-model", *trio, *flags, "--post_ensemble", "--candidates_dir", tmp_path / "saved"
        )
    assert_refused(result, "No space left on device", "--candidates_dir")
    assert read(tmp_path / "output.txt") == expected
    assert len([path for path in (tmp_path / "saved").rglob("*") if path.is_file()]) == 2
    assert (saving(trio), len(decoded)) == (expected, 4)


def test_a_failing_member_stops_the_run_unless_enough_are_left(trio, translate, command, tmp_path):
    broken = edited(
        trio[0], tmp_path / "broken.pt", lambda content: content["generator"]["bias"].fill_(torch.nan)
    )
    expected = translate(trio, "--post_ensemble")
    flags = [
        "-model",
        broken,
        *trio,
        "-src",
        tmp_path / "source.txt",
        "-output",
        tmp_path / "o",
        "--post_ensemble",
    ]
    assert_refused(command("translate", *flags), "member broken")
    assert_refused(command("translate", *flags, "--min_members", 4), "member broken", "leaves 3 members")
    assert (
        translate([broken, *trio], "--post_ensemble", "--min_members", 3, "--details", tmp_path / "d")
        == expected
    )
    assert "broken voted on 0 of 16 lines" in translate.result.err
    assert [each["member"] for each in read_json_lines(tmp_path / "d")[0]["candidates"]] == ["m1", "m2", "m3"]


def long_command(models, tmp_path, output):
    flags = ["-src", tmp_path / "in", "-output", tmp_path / output, "--candidates_dir", tmp_path / "saved"]
    return [*OURS, "translate", "-model", *models, *flags, "--post_ensemble", "--workers", "1"]


def test_two_runs_share_a_folder(trio, translate, tmp_path):
    lines = read(write(tmp_path / "in", random_lines(3000)))
    runs = [subprocess.Popen(long_command(trio, tmp_path, name)) for name in "ab"]
    assert [run.wait() for run in runs] == [0, 0]
    assert read(tmp_path / "a") == read(tmp_path / "b") == translate(trio, "--post_ensemble", lines=lines)


@pytest.mark.slow
def test_ten_kills_change_no_byte_and_waste_no_saved_chunk(trio, translate, hold, tmp_path):
    lines, generator, saved = read(write(tmp_path / "in", random_lines(30_000))), random.Random(0), {}
    command = [*long_command(trio, tmp_path, "out"), "--details", tmp_path / "details"]
    for _ in range(10):
        # The kill comes at any moment, but each sitting saves 8 chunks at most, so ten cannot finish the 90.
        with (
            hold.before("os.rename", "*.jsonl", after=8),
            subprocess.Popen(command, env=hold.environment) as run,
        ):
            try:
                wait_until(lambda before=saved: len(chunk_files(tmp_path / "saved")) > len(before))
                time.sleep(generator.uniform(0, 0.3))
            finally:
                run.kill()
        assert saved.items() < (saved := chunk_files(tmp_path / "saved")).items()
        assert not (tmp_path / "out").exists()
    last = subprocess.run(command, check=True, capture_output=True, text=True)
    assert f"reusing {len(saved)} saved chunks; {90 - len(saved)} to decode" in last.stderr
    assert saved.items() < chunk_files(tmp_path / "saved").items()
    assert read(tmp_path / "out") == translate(
        trio, "--post_ensemble", "--details", tmp_path / "whole", lines=lines
    )
    assert filecmp.cmp(tmp_path / "details", tmp_path / "whole", shallow=False)


@pytest.mark.slow
def test_memory_follows_the_workers_and_not_the_members(shared, tmp_path):
    source = write(tmp_path / "in", read(shared / "data/sumdata/Giga/input.txt")[:30])
    models = [shutil.copy(shared / f"models/seed0{1 + n % 8}.pt", tmp_path / f"{n}.pt") for n in range(128)]
    # A child's peak starts at its parent's size, so a small process starts the command.
    meter = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", meter, *OURS, "translate", "-src", source, "-output", tmp_path / "out"]
    few, many = (
        int(
            subprocess.check_output(
                [*command, "--post_ensemble", "--workers", "1", "-model", *models[:count]]
            )
        )
        for count in (8, 128)
    )
    assert many <= 1.3 * few
