"""Replies that were paid for outlast a failed run, with no flag."""

import os
import threading
import time
from collections import Counter

import pytest

from onmt_postens import Ensemble, PostEnsembleError
from tests.endpoints import chat, failure, in_capitals, members_file, scripted_endpoint
from tests.helpers import assert_refused, read, request, write
from tests.servers import serving

LINES = [f"line {number}" for number in range(1, 62)]
ANSWERS = [line.upper() for line in LINES]


def rejects_the_last(asked):
    return failure(400, "not this one") if asked.prompt == LINES[-1] else in_capitals(asked)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ONMT_POSTENS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def server(cache, tmp_path):
    with scripted_endpoint(rejects_the_last) as server:
        server.members = members_file(tmp_path, *({"openai": server.url, "model": name} for name in "abc"))
        yield server


@pytest.fixture
def run(server, command, tmp_path):
    def call(*flags, output=tmp_path / "out"):
        files = ["-src", write(tmp_path / "in", LINES), "-output", output]
        return command("translate", "--members", server.members, *files, "--post_ensemble", *flags)

    return call


def assert_paid_once(server):
    paid = Counter((asked.body["model"], asked.prompt) for asked in server.asked if asked.prompt != LINES[-1])
    assert paid == Counter((name, line) for name in "abc" for line in LINES[:-1])


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("saves_later", [False, True])
def test_a_rerun_sends_only_the_rest_and_leaves_nothing(run, server, cache, tmp_path, saves_later):
    failed = run()
    assert_refused(failed, "source line 61")
    assert f"replies kept in {cache}" in failed.err
    assert not [path for path in [cache, *cache.rglob("*")] if path.stat().st_mode & 0o077]
    server.answer = in_capitals
    assert run(*["--candidates_dir", tmp_path / "saved"] * saves_later).status == 0
    assert read(tmp_path / "out") == ANSWERS
    assert_paid_once(server)
    assert not files_in(cache)
    assert len(files_in(tmp_path / "saved/replies")) == 183 * saves_later


def test_python_keeps_them_for_another_ensemble(server, cache):
    with Ensemble(members=server.members) as ensemble, pytest.raises(PostEnsembleError, match="line 61"):
        ensemble.translate(LINES)
    server.answer = in_capitals
    with Ensemble(members=server.members) as ensemble:
        assert ensemble.translate(LINES) == ANSWERS
        assert_paid_once(server)
        assert not files_in(cache)
        server.asked.clear()
        ensemble.translate(LINES[:1])
        assert len(server.asked) == 3


def test_they_outlast_a_failure_in_selection(run, server, tmp_path):
    server.answer = in_capitals
    code = write(tmp_path / "u.py", ["def u(lines, sources): raise ValueError('a slip')"])
    assert_refused(run("--utility", f"{code}:u"), "a slip")
    assert run().status == 0
    assert len(server.asked) == 183


def test_they_outlast_a_full_disk(run, server):
    server.answer = in_capitals
    assert_refused(run(output="/dev/full"), "No space left")
    assert run().status == 0
    assert len(server.asked) == 183


def test_another_members_reply_that_is_under_way_is_waited_for(server, command, cache, tmp_path):
    is_asked, has_failed = threading.Event(), threading.Event()

    def answer(asked):
        if asked.body["model"] == "a":
            is_asked.wait(120)
            has_failed.set()
            return failure(401)
        is_asked.set()
        has_failed.wait(120)
        time.sleep(0.3)
        return in_capitals(asked)

    server.answer = answer
    entries = [{"openai": server.url, "model": name, "weight": 1 + (name == "b")} for name in "ab"]
    members = members_file(tmp_path, *entries)
    files = ["-src", write(tmp_path / "in", LINES), "-output", tmp_path / "out"]
    assert_refused(command("translate", "--members", members, "--post_ensemble", *files), "member a", "401")
    assert len(files_in(cache)) == sum(asked.body["model"] == "b" for asked in server.asked) < len(LINES)


def test_a_success_removes_only_its_own_replies_and_the_abandoned(server, cache):
    with Ensemble(members=server.members) as ensemble:
        with pytest.raises(PostEnsembleError):
            ensemble.translate(LINES)
        old, *recent = files_in(cache)
        os.utime(old, (0, 0))
        ensemble.translate(["another line"])
    assert set(files_in(cache)) == set(recent)


def test_a_cache_that_cannot_be_written_stops_nothing(run, server, cache, tmp_path):
    write(cache, ["a file"])
    server.answer = in_capitals
    assert run().err.count("set ONMT_POSTENS_CACHE") == 1
    assert read(tmp_path / "out") == ANSWERS


def test_a_server_keeps_them_in_memory_alone(server, cache):
    body = [{"src": line} for line in LINES]
    with serving("--members", server.members) as service:
        assert request(f"{service.url}/translate", body)[0] == 422
        assert not cache.exists()
        server.answer = in_capitals
        assert [each["tgt"] for each in request(f"{service.url}/translate", body)[1][0]] == ANSWERS
    assert_paid_once(server)


@pytest.mark.parametrize(
    "reply",
    [chat("", "length"), chat(None), failure(403, "under moderation"), failure(400, code="invalid_prompt")],
)
def test_a_run_without_any_text_fails_and_is_asked_for_again(run, server, tmp_path, reply):
    server.answer, saving = lambda _: reply, ["--candidates_dir", tmp_path / "saved"]
    assert_refused(run(*saving, output=write(tmp_path / "out", ["earlier"])), "no member wrote any text")
    assert read(tmp_path / "out") == ["earlier"]
    server.answer = in_capitals
    if reply == chat("", "length"):  # Those were paid for, and the same request would end so again.
        entries = ({"openai": server.url, "model": name, "max_tokens": 900} for name in "abc")
        server.members = members_file(tmp_path, *entries)
    assert run(*saving).status == 0
    assert read(tmp_path / "out") == ANSWERS


def test_what_selection_would_refuse_is_not_paid_for(run, server, tmp_path):
    assert_refused(run("MaxLik"), "log_prob")
    server.members = members_file(tmp_path, *({"openai": server.url, "model": name} for name in "ab"))
    assert_refused(run(), "two candidates", "weight:")
    assert not server.asked
