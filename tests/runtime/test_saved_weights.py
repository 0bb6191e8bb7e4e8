"""A run's weights, and the marks on its unfinished texts, reach whatever selects from it later."""

import json

import pytest

from onmt_postens import Ensemble
from tests.endpoints import chat, members_file, scripted_endpoint
from tests.helpers import assert_refused, read, read_json_lines, request, write
from tests.servers import serving

TEXTS = {"a": "rain falls", "b": "rain falls", "c": "snow melts"}


@pytest.fixture
def server():
    with scripted_endpoint(lambda asked: chat(TEXTS[asked.body["model"]])) as server:
        yield server


@pytest.fixture
def members(server, tmp_path):
    """`members(KEY=VALUE...)` gives these keys to the member that stands alone."""

    def write_file(**keys):
        a, b, c = ({"openai": server.url, "model": name} for name in TEXTS)
        return members_file(tmp_path, a, b, c | keys)

    return write_file


def test_select_gives_the_runs_own_result_and_a_new_weight_asks_nothing(
    members, server, translate, command, tmp_path
):
    saved, details, again = tmp_path / "saved", tmp_path / "details.jsonl", tmp_path / "again"
    flags = ["--post_ensemble", "--candidates_dir", saved, "--details", details]
    for keys, winner in [({"weight": 3}, "snow melts"), ({}, "rain falls"), ({"weight": 3}, "snow melts")]:
        assert translate([], "--members", members(**keys), *flags, lines=["x"]) == [winner]
        for pool in (saved, details):
            assert command("select", pool, "--output", again).status == 0
            assert read(again) == [winner]
    assert len(server.asked) == 3 and "reusing 3 saved chunks" in translate.result.err

    for run in saved.glob("runs/*.json"):
        run.write_text(run.read_text().replace('"weight": 3.0', '"weight": -3.0'))
    assert_refused(
        command("select", max(saved.glob("runs/*.json"), key=lambda run: run.stat().st_size)), "damaged"
    )


def test_pythons_candidates_have_the_weights(members):
    with Ensemble(members=members(weight=3)) as ensemble:
        assert [each.weight for each in ensemble.candidates(["x"])[0]] == [1, 1, 3]


def test_a_server_takes_weights_and_passes_on_a_cut(members, server, translate, tmp_path):
    server.answer = lambda asked: chat("rain fa", "length")
    with serving("--members", members()) as service:
        line = ["rain falls", "rain falls", {"text": "snow melts", "weight": 3}]
        assert request(f"{service.url}/select", {"lines": [line]})[1][0]["text"] == "snow melts"
        outer = write(tmp_path / "outer.yaml", [f"- {json.dumps({'url': service.url})}"])
        translate([], "--members", outer, "--post_ensemble", "--details", tmp_path / "d", lines=["x"])
    assert read_json_lines(tmp_path / "d")[0]["candidates"][0]["finish_reason"] == "length"
