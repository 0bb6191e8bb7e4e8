"""Members that are real onmt_server processes, and a scripted server for the ways that they fail."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from onmt_postens import select
from onmt_postens.decoder.member import Chunk
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.members.entry import Entry
from onmt_postens.members.remote.server import ServerSpec
from tests.helpers import SOURCES, assert_refused, is_healthy, read_json_lines, write
from tests.host_defaults import HOST_DEFAULTS
from tests.servers import CUT_OFF, onmt_server


@pytest.mark.slow
def test_three_real_servers_select_as_their_checkpoints_do(trio, translate, command, tmp_path):
    with ExitStack() as stack:
        options = {"beam_size": 3, "min_length": 2}
        servers = [stack.enter_context(onmt_server(path, options, tmp_path)) for path in trio]
        urls = [server.url for server in servers]
        assert all(map(is_healthy, urls))
        entries = [f"- {{url: '{url}', name: s{number}, retries: 1}}" for number, url in enumerate(urls)]
        remote = ["--post_ensemble", "--members", write(tmp_path / "members.yaml", entries)]
        local, lines = ["-beam_size", 3, "-min_length", 2, *HOST_DEFAULTS], ["", *SOURCES]
        # The host's server gives bare texts, with no log-probability and no mark where it cut one.
        texts = [translate(path, *local, lines=lines) for path in trio]
        expected = [select(line).text for line in zip(*texts, strict=True)]
        assert translate([], *remote, lines=lines) == expected
        for _ in range(2):
            assert translate([], *remote, "--candidates_dir", tmp_path / "saved", lines=lines) == expected
        assert "reusing 3 saved chunks" in translate.result.err
        mixed = ["--post_ensemble", "--members", write(tmp_path / "mixed.yaml", entries[1:]), *local]
        translate(trio[0], *mixed, "--details", tmp_path / "d", lines=lines)
        found = [[each["text"] for each in line["candidates"]] for line in read_json_lines(tmp_path / "d")]
        assert found == list(map(list, zip(*texts, strict=True)))

        servers[0].kill()
        servers[0].wait()
        files = ["-src", tmp_path / "source.txt", "-output", tmp_path / "out"]
        assert_refused(command("translate", *remote, *files), "member s0", "failed 2 times")
        found = translate([], *remote, "--min_members", 2, "--details", tmp_path / "d")
        assert found == [select(line).text for line in zip(*texts[1:], strict=True)][1:]
        assert [each["member"] for each in read_json_lines(tmp_path / "d")[0]["candidates"]] == ["s1", "s2"]


def test_passing_failures_are_tried_again(scripted, translate, tmp_path, monkeypatch):
    monkeypatch.setenv("THE_TOKEN", "secret")
    scripted.script += [(503, {}), (200, {"status": "error", "error": "busy"})]
    members = write(
        tmp_path / "m.yaml", [f"- {{url: '{scripted.url}', prompt: 'say:', token_env: THE_TOKEN}}"]
    )
    assert translate([], "--post_ensemble", "--members", members, lines=["a", "", "b"]) == [
        "SAY: A",
        "",
        "SAY: B",
    ]
    assert scripted.tokens == ["Bearer secret"] * 3


@pytest.mark.parametrize(
    ("reply", "keys", "cause", "requests"),
    [
        ((500, {}), "retries: 2", "failed 3 times: HTTP 500", 3),
        ((200, {"error": "busy"}), "retries: 1", "failed 2 times: HTTP 200, busy", 2),
        (
            (200, CUT_OFF),
            "retries: 1",
            "failed 2 times: the connection was lost, or the answer was cut off",
            2,
        ),
        ((401, {}), "", "token_env", 1),
        ((302, {}), "", "HTTP 302", 1),
        ((200, [[{"tgt": "too few"}]]), "", "did not answer as onmt_server does", 1),
        ((200, [[{"tgt": "a\ud83d", "pred_score": -1}] * 2]), "", "half of a character", 1),
        ((200, {}), "id: 4", "has the model ids 3", 0),
    ],
)
def test_lasting_failures_are_named(scripted, command, tmp_path, reply, keys, cause, requests):
    scripted.script += [reply] * 9
    members = write(tmp_path / "m.yaml", [f"- {{url: '{scripted.url}', name: far, {keys}}}"])
    flags = ["-src", write(tmp_path / "in", ["a", "b"]), "-output", tmp_path / "out", "--post_ensemble"]
    assert_refused(command("translate", "--members", members, *flags), "member far", cause)
    assert len(scripted.tokens) == requests


def test_the_pause_doubles_from_half_a_second_whatever_the_failure(
    scripted, translate, tmp_path, monkeypatch
):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    scripted.script += [(503, {}), (200, {"error": "busy"}), (429, {})]
    members = write(tmp_path / "m.yaml", [f"- url: {scripted.url}"])
    assert translate([], "--post_ensemble", "--members", members, lines=["a"]) == ["A"]
    assert pauses == [0.5, 1, 2]


def test_a_line_that_crashes_the_host_is_not_sent_again(scripted, command, tmp_path):
    scripted.script.append((500, {}))
    members = write(tmp_path / "m.yaml", [f"- url: {scripted.url}"])
    flags = ["-src", write(tmp_path / "in", ["a￨b"]), "-output", tmp_path / "out", "--post_ensemble"]
    assert_refused(command("translate", "--members", members, *flags), "cannot take a source line with ￨")
    assert scripted.asked == ["a￨b"]


def test_closing_ends_a_call_that_waits_for_a_server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor(1) as pool:
        spec = ServerSpec.from_entry(
            Entry(
                {"url": f"http://127.0.0.1:{silent.getsockname()[1]}", "timeout": 600},
                tmp_path,
                DecodeSettings(),
                None,
            )
        )
        member = spec.load("cpu")
        call = pool.submit(member.translate, Chunk(["a"]), print)
        with silent.accept()[0]:
            member.close()
            assert "the run has stopped" in str(call.exception(timeout=120))


def test_a_silent_server_is_given_up_on(command, tmp_path):
    """It never accepts a connection, so no answer can come, however short or long the wait really is."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        members = write(tmp_path / "m.yaml", [f"- {{url: '{url}', name: far, retries: 1, timeout: 0.05}}"])
        flags = ["-src", write(tmp_path / "in", ["a"]), "-output", tmp_path / "out", "--post_ensemble"]
        result = command("translate", "--members", members, *flags)
    assert_refused(result, "member far", "failed 2 times", "no answer within 0.05 s")
