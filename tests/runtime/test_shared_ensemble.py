"""What a server needs of an Ensemble: costs, conversations, calls side by side, and its health."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple

import pytest

from onmt_postens import Ensemble, PostEnsembleError
from onmt_postens.decoder.conversation import Conversation
from tests.endpoints import Response, chat, failure, in_capitals, members_file, scripted_endpoint
from tests.helpers import read_json_lines, write

CHAT = [
    {"role": "user", "content": "one"},
    {"role": "assistant", "content": "ONE"},
    {"role": "user", "content": "two"},
]


def counting(asked):
    usage = {"prompt_tokens": len(asked.prompt), "completion_tokens": 10}
    return Response(in_capitals(asked).body | {"usage": usage})


@pytest.fixture
def server(tmp_path):
    with scripted_endpoint(counting) as server:
        server.members = lambda names="a", **keys: members_file(
            tmp_path, *({"openai": server.url, "model": name, **keys} for name in names)
        )
        yield server


def test_usage_is_what_was_paid_and_a_candidate_has_its_replys_tokens(server):
    with Ensemble(members=server.members("abc", samples=2)) as ensemble:
        lines = ensemble.candidates(["one", "", "three", "one"])
        assert [line[0].prompt_tokens for line in lines] == [3, None, 5, 3]
        assert {name: astuple(own) for name, own in ensemble.usage.items()} == dict.fromkeys(
            "abc", (4, 16, 40)
        )


def test_the_log_has_this_runs_tokens_and_the_details_those_of_saved_replies(server, command, tmp_path):
    def run(*lines):
        flags = ["-src", write(tmp_path / "in", lines), "-output", tmp_path / "out", "--post_ensemble"]
        flags += ["--details", tmp_path / "d.jsonl", "--candidates_dir", tmp_path / "saved"]
        return command("translate", "--members", server.members(samples=3), *flags).err

    assert "a 9 + 30 in 3 calls" in run("one")
    assert "a 15 + 30 in 3 calls" in run("one", "three")
    assert "tokens" not in run("one", "three")
    assert command("select", tmp_path / "d.jsonl", "--details", tmp_path / "again.jsonl").status == 0
    for name in ("d.jsonl", "again.jsonl"):
        assert [line["usage"] for line in read_json_lines(tmp_path / name)] == [
            {"a": {"calls": 3, "prompt_tokens": count, "completion_tokens": 30}} for count in (9, 15)
        ]


@pytest.mark.parametrize("usage", [None, "many", {"prompt_tokens": "7", "completion_tokens": -1}])
def test_an_odd_count_costs_no_answer(server, usage):
    server.answer = lambda _: Response(chat("yes").body | {"usage": usage})
    with Ensemble(members=server.members()) as ensemble:
        [[only]] = ensemble.candidates(["one"])
    assert (only.text, only.prompt_tokens, only.completion_tokens) == ("yes", None, None)


def test_a_chat_member_gets_the_whole_conversation(server):
    own = {"role": "developer", "content": [{"type": "text", "text": "Be long."}]}
    with Ensemble(members=server.members(prompt="Q: {src}", system="Be brief.", concurrency=1)) as ensemble:
        assert ensemble.translate([CHAT, [own, *CHAT], "two", CHAT[-1:]]) == ["Q: TWO"] * 4
    brief, long = ({"role": "system", "content": text} for text in ("Be brief.", "Be long."))
    last = {"role": "user", "content": "Q: two"}
    sent = [[brief, *CHAT[:2], last], [long, *CHAT[:2], last], [brief, last]]
    assert [asked.body["messages"] for asked in server.asked] == sent


def test_another_member_gets_the_last_user_message(server):
    with Ensemble(members=server.members(api="completions")) as ensemble:
        assert ensemble.translate([CHAT]) == ["TWO"]


@pytest.mark.parametrize(
    ("messages", "cause"),
    [(CHAT[1:2], '"user"'), ([{"content": "a"}], '"role"'), ([{"role": "user", "content": [{}]}], "text")],
)
def test_a_bad_conversation_is_refused(server, messages, cause):
    with Ensemble(members=server.members()) as ensemble, pytest.raises(PostEnsembleError, match=cause):
        ensemble.translate([messages])


def test_a_requests_sampling_fills_the_gaps_and_its_refusal_rests_no_member(server):
    request = {"temperature": 0, "max_completion_tokens": 5, "stop": "x", "n": 3, "top_p": None}
    rows = [(Conversation.of(CHAT, request),)]
    with Ensemble(members=server.members(temperature=0.7, max_tokens=9)) as ensemble:
        list(ensemble.answers(rows))
        expected = {"model": "a", "messages": CHAT, "temperature": 0.7, "max_tokens": 9, "stop": ["x"]}
        assert server.asked[0].body == expected
        server.answer = lambda _: failure(400, code="unsupported_parameter")
        with pytest.raises(PostEnsembleError, match="line 1"):
            list(ensemble.answers(rows))
        assert ensemble.can_answer()


def test_32_callers_are_all_at_the_server_at_once(server):
    everyone = threading.Barrier(32)
    server.answer = lambda asked: (everyone.wait(60), in_capitals(asked))[1]
    lines = [[f"line {number}"] for number in range(32)]
    with Ensemble(members=server.members()) as ensemble, ThreadPoolExecutor(32) as threads:
        assert list(threads.map(ensemble.translate, lines)) == [[line.upper()] for [line] in lines]


def test_a_stated_concurrency_holds_over_all_callers(server):
    places = threading.Semaphore(2)

    def answer(asked):
        if not places.acquire(blocking=False):
            return failure(401)
        time.sleep(0.02)
        places.release()
        return in_capitals(asked)

    server.answer = answer
    with Ensemble(members=server.members(concurrency=2)) as ensemble, ThreadPoolExecutor(8) as threads:
        assert list(threads.map(ensemble.translate, map(list, "abcdefgh"))) == list(map(list, "ABCDEFGH"))


def test_callers_take_turns_at_a_local_member_beside_an_endpoint(server, tmp_path):
    code = write(tmp_path / "m.py", ["def m(): return lambda lines: [line.upper() for line in lines]"])
    members = members_file(
        tmp_path, {"openai": server.url, "model": "a"}, {"python": f"{code}:m", "weight": 2}
    )
    lines = [[f"line {number}"] for number in range(32)]
    with Ensemble(members=members) as ensemble, ThreadPoolExecutor(8) as threads:
        assert list(threads.map(ensemble.translate, lines)) == [[line.upper()] for [line] in lines]


@pytest.mark.parametrize(
    ("min_members", "down", "can"), [(None, "a", False), (2, "a", True), (2, "ab", False)]
)
def test_health_follows_the_last_calls_and_asks_nothing(server, min_members, down, can):
    with Ensemble(members=server.members("abc"), min_members=min_members) as ensemble:
        assert ensemble.can_answer() and not server.asked
        server.answer = lambda asked: failure(401) if asked.body["model"] in down else in_capitals(asked)
        with ThreadPoolExecutor(1) as thread:
            assert (thread.submit(ensemble.translate, ["one"]).exception() is None) == can
        assert ensemble.can_answer() == can
        server.answer = in_capitals
        assert ensemble.translate(["two"]) == ["TWO"] and ensemble.can_answer()
