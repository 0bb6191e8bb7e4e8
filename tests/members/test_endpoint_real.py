"""The `openai:` kind of member against `transformers serve`, alone and beside the other kinds."""

import json
import threading
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import pytest

from onmt_postens import Ensemble, PostEnsembleError
from tests.endpoints import CHAT_MODEL, Response, members_file, scripted_endpoint, transformers_server
from tests.helpers import OURS, kill, read, read_json_lines, wait_until, write

pytestmark = pytest.mark.slow

QUESTIONS = [f"What is the capital of {country}?" for country in ("France", "Japan", "Italy")]
KEYS = {"system": "Be brief.", "max_tokens": 8}
#: As docs/language-models.md advises for this server.
SAMPLING = {"concurrency": 1, "options": {"generation_config": '{"do_sample": true}'}}


@pytest.fixture(scope="module")
def server():
    with transformers_server() as server:
        yield server


def forwarded(asked, url):
    request = Request(
        f"{url}/chat/completions", json.dumps(asked.body).encode(), {"Content-Type": "application/json"}
    )
    with build_opener(ProxyHandler({})).open(request, timeout=600) as reply:
        return Response(reply.read(), headers={"Content-Type": reply.headers["Content-Type"]})


def texts(members, lines):
    with Ensemble(members=members, workers=1) as ensemble:
        return [[each.text for each in line] for line in ensemble.candidates(lines)]


def test_samples_differ_and_follow_the_seed(server, tmp_path):
    entry = {"openai": server.url, "model": CHAT_MODEL, "samples": 3, "temperature": 2, "seed": 1}
    members = members_file(tmp_path, entry | KEYS | SAMPLING)
    first = texts(members, ["Tell me a story."])
    assert len(set(first[0])) == 3
    assert texts(members, ["Tell me a story."]) == first


def test_the_servers_complaint_is_passed_on(server, tmp_path):
    members = members_file(tmp_path, {"openai": server.url, "model": CHAT_MODEL, "options": {"nonsense": 1}})
    with pytest.raises(PostEnsembleError, match=r"HTTP 422, Unexpected keys .*nonsense"):
        texts(members, QUESTIONS)


def test_three_kinds_in_one_command_killed_and_run_again(server, model, command, tmp_path):
    under_way, killed, saved = threading.Event(), threading.Event(), tmp_path / "saved"

    def answer(asked):
        if asked.prompt == QUESTIONS[-1] and not killed.is_set():
            under_way.set()
            killed.wait(600)
            return Response(b"")
        return forwarded(asked, server.url)

    with scripted_endpoint(answer) as proxy:
        served = {"openai": proxy.url, "model": CHAT_MODEL, "name": "served", "concurrency": 1}
        members = members_file(tmp_path, {"hf": CHAT_MODEL, "name": "local"} | KEYS, served | KEYS)
        flags = ["translate", "-model", model(), "--members", members, "--post_ensemble", "--workers", 1]
        flags += ["-src", write(tmp_path / "in", QUESTIONS), "-output", tmp_path / "out"]
        flags += ["--details", tmp_path / "details", "--candidates_dir", saved]

        def is_nearly_done():
            assert run.poll() is None
            return under_way.is_set() and len(list(saved.glob("members/*/*.jsonl"))) == 2

        with psutil.Popen([*OURS, *map(str, flags)]) as run:
            try:
                wait_until(is_nearly_done, 600)
            finally:
                kill(run)
                killed.set()
        assert not (tmp_path / "out").exists()
        result = command(*flags)

    assert result.status == 0, result.err
    assert [asked.prompt for asked in proxy.asked] == [*QUESTIONS, QUESTIONS[-1]]
    assert "reusing 2 saved chunks" in result.err
    cities = ["Paris", "Tokyo", "Rome"]
    for line, best, city in zip(
        read_json_lines(tmp_path / "details"), read(tmp_path / "out"), cities, strict=True
    ):
        found = {each["member"]: each["text"] for each in line["candidates"]}
        assert list(found) == ["m1", "local", "served"]
        # Both run the same model greedily, and so outvote the random checkpoint.
        assert found["local"] == found["served"] == best and city in best
