"""The `openai:` kind of member, against a scripted server."""

import email.utils
import itertools
import json
import logging
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens import Ensemble, PostEnsembleError
from onmt_postens.members.remote import http_client
from onmt_postens.members.remote.http_reply import parse_reply
from tests.endpoints import Response, chat, failure, in_capitals, members_file, scripted_endpoint
from tests.helpers import assert_refused, read, read_json_lines, wait_until, write

KEY = 'sk-live/9f8e7d6c"5b4a3210'


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(http_client, "FIRST_PAUSE", 0.001)
    with scripted_endpoint() as server:
        yield server


@pytest.fixture
def run(server, command, tmp_path):
    """`run(LINES, FLAGS..., KEY=VALUE...)` has one member. It adds .details to the command's result."""

    def call(lines, *flags, **keys):
        members = members_file(tmp_path, {"openai": server.url, "model": "org/m", **keys})
        files = ["-src", write(tmp_path / "in", lines), "-output", tmp_path / "out"]
        details = tmp_path / "details"
        result = command(
            "translate", "--members", members, *files, "--details", details, "--post_ensemble", *flags
        )
        if result.status == 0:
            result.lines, result.details = read(tmp_path / "out"), read_json_lines(details)
        return result

    return call


@pytest.fixture
def saving(tmp_path):
    return ["--candidates_dir", tmp_path / "saved"]


def in_turn(*responses):
    """These, and then answers in capitals."""
    left = list(responses)
    return lambda asked: left.pop(0) if left else in_capitals(asked)


def stream(*choices, end=b"data: [DONE]\n\n"):
    events = b"".join(b"data: %s\r\n\r\n" % json.dumps({"choices": each}).encode() for each in choices)
    return Response(
        b": ping\n\n" + events + end, headers={"Content-Type": "text/event-stream; charset=utf-8"}
    )


def test_a_chat_request_holds_what_the_entry_says_and_no_more(run, server):
    keys = {"temperature": 0.5, "top_p": 0.9, "max_tokens": 7, "stop": ["\n"], "seed": 3}
    result = run(["a", " ", "b"], system="Be brief.", prompt="Say {src}!", options={"min_p": 4}, **keys)
    assert result.lines == ["SAY A!", "", "SAY B!"]
    assert result.details[0]["candidates"][0]["member"] == "m"
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Say a!"}]
    first, _ = sorted(server.asked, key=lambda asked: asked.prompt)
    assert first[:3] == (
        "/v1/chat/completions",
        None,
        {"model": "org/m", "messages": messages, "min_p": 4, **keys},
    )


def test_a_lone_stop_text_is_sent_in_a_list(run, server):
    run(["a"], stop="END")
    assert server.asked[0].body["stop"] == ["END"]


@pytest.mark.parametrize(
    ("path", "keys", "route"),
    [
        ("", {}, "/v1/chat/completions"),
        ("/v1/", {"api": "completions"}, "/v1/completions"),
        ("/v1/completions", {}, "/v1/completions"),
        ("/own/chat/completions", {}, "/own/chat/completions"),
    ],
)
def test_urls_as_people_paste_them(run, server, path, keys, route):
    assert run(["a"], openai=server.url.removesuffix("/v1") + path, **keys).lines == ["A"]
    (asked,) = server.asked
    assert asked.path == route
    assert set(asked.body) == {"model", "messages" if "chat" in route else "prompt"}


def test_any_source_is_sent_as_it_is_and_answered_on_its_own_line(server, tmp_path):
    server.answer = lambda asked: chat(json.dumps(asked.prompt))
    entry = {"openai": server.url, "model": "m", "prompt": 'As {"a": {0}} and {{x}} %s: {src}'}
    pieces = st.sampled_from(["{src}", "{", "}", "{}", "\\1", "%s", "\n", " ", "ü", "a", "\u2028"])

    @given(st.lists(st.lists(pieces, max_size=4).map("".join), max_size=5))
    def check(sources):
        expected = [
            json.dumps('As {"a": {0}} and {{x}} %s: ' + each) if each.strip() else "" for each in sources
        ]
        assert ensemble.translate(sources) == expected

    with Ensemble(members=members_file(tmp_path, entry)) as ensemble:
        check()


def test_samples_have_seeds_of_their_own_and_need_no_n(server, tmp_path):
    server.answer = lambda asked: failure(400) if "n" in asked.body else chat(str(asked.body["seed"]))
    entries = [
        {"openai": server.url, "model": "m", "samples": 4, "seed": seed} for seed in (1, 2, 2, 2**31 - 2)
    ]
    with Ensemble(members=members_file(tmp_path, *entries)) as ensemble:
        (line,) = ensemble.candidates(["a"])
    seeds = [int(each.text) for each in line]
    assert len(set(seeds)) == 16 and max(seeds) < 2**31
    assert (seeds[0], seeds[4]) == (1, 2)
    assert [(each.member, each.rank, each.sampled) for each in line[4:8]] == [
        ("m#2", n, True) for n in range(4)
    ]


def test_the_flags_give_the_seed_and_the_samples_and_others_draw_a_warning(run, server):
    result = run(["a"], "-seed", 5, "--pool_size", 3, "-beam_size", 9)
    assert len({asked.body["seed"] for asked in server.asked} - {5}) == 2 == len(server.asked) - 1
    assert "do not follow -beam_size;" in result.err


def test_a_server_that_does_not_sample_is_noticed(run, server):
    assert "samples are the same on every line" in run(["a", "b", "c"], samples=3).err
    numbers = itertools.count()
    server.answer = lambda asked: chat(f"text {next(numbers)}")
    assert "the same" not in run(["a", "b", "c"], samples=3).err


def test_requests_run_side_by_side_up_to_the_limit(run, server):
    together, places = threading.Barrier(3, timeout=120), threading.Semaphore(3)

    def answer(asked):
        if not places.acquire(blocking=False):
            return failure(400, "too many at once")
        together.wait()
        time.sleep(0.02)
        places.release()
        return in_capitals(asked)

    server.answer = answer
    assert run(list("abcdefghi"), concurrency=3).lines == list("ABCDEFGHI")


@pytest.mark.parametrize("form", ["seconds", "fraction", "date", "milliseconds"])
def test_retry_after_is_waited_out(run, server, form):
    allowed = []

    def answer(asked):
        if allowed:
            return in_capitals(asked)
        allowed.append({"seconds": asked.at + 1, "date": int(asked.at) + 2}.get(form, asked.at + 0.5))
        if form == "milliseconds":
            return failure(429, headers={"retry-after-ms": "500"})
        header = {"seconds": "1", "fraction": "0.5", "date": email.utils.formatdate(allowed[0], usegmt=True)}
        return failure(503 if form == "date" else 429, headers={"Retry-After": header[form]})

    server.answer = answer
    assert run(["a"]).lines == ["A"]
    assert server.asked[1].at >= allowed[0] - 0.01


def test_retry_after_holds_back_other_requests_too(server):
    server.answer = in_turn(failure(429, headers={"Retry-After": "1"}))
    client = http_client.JsonClient(server.url, 120, 0, None)
    with pytest.raises(PostEnsembleError, match="HTTP 429"):
        client.request("completions", {"prompt": "a"})
    assert client.request("completions", {"prompt": "b"}).status == 200
    assert server.asked[1].at >= server.asked[0].at + 0.99


@pytest.mark.parametrize("header", ["soon", "-1", "", "Thu, 01 Jan 1970 00:00:00 GMT"])
def test_an_odd_retry_after_is_an_ordinary_retry(run, server, header):
    server.answer = in_turn(failure(429, headers={"Retry-After": header}))
    assert run(["a"]).lines == ["A"]


def test_a_rate_limit_uses_up_no_retries_while_other_requests_pass(server):
    client = http_client.JsonClient(server.url, 120, 1, None)
    refusals = iter(range(5))

    def answer(asked):
        if asked.prompt == "unlucky" and next(refusals, None) is not None:
            client.request("completions", {"prompt": "lucky"})
            return failure(429)
        return in_capitals(asked)

    server.answer = answer
    assert client.request("completions", {"prompt": "unlucky"}).status == 200


def test_closing_ends_a_wait(server, tmp_path, caplog):
    caplog.set_level(logging.INFO, "onmt_postens")
    server.answer = lambda asked: failure(429, headers={"Retry-After": "500"})
    ensemble = Ensemble(members=members_file(tmp_path, {"openai": server.url, "model": "m"}))
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(ensemble.translate, ["a"])
        wait_until(lambda: "asks for a wait of 500 s" in caplog.text)
        ensemble.close()
        assert isinstance(call.exception(timeout=120), PostEnsembleError)
    assert len(server.asked) == 1


@pytest.mark.parametrize(
    ("response", "cause", "requests"),
    [
        (failure(500, "out of memory"), "failed 4 times: HTTP 500, out of memory", 4),
        (failure(429, "slow down"), "failed 9 times: HTTP 429, slow down", 9),
        (failure(429, headers={"Retry-After": "86400"}), "more than 10 minutes; run it again later", 1),
        (failure(429, "no quota left", code="insufficient_quota"), "HTTP 429, no quota left", 1),
        (failure(402, "add credits"), "add credits; check the account's credit", 1),
        (Response([{"error": {"code": 404, "message": "no such model"}}], 404), "HTTP 404, no such model", 1),
        (failure(403, "not in your region"), "not in your region; check `token_env:`", 1),
        (failure(401), "check `token_env:`", 1),
        (
            Response({"object": "error", "message": "no such model"}, 404),
            "no such model; check `openai:`, `m",
            1,
        ),
        (Response({"detail": "too long"}, 422), "source line 2: ", 1),
        (failure(400, "over the context length"), "HTTP 400, over the context length", 1),
        (Response(b"<html>"), "no finished answer", 1),
        (Response({"choices": []}), "no finished answer", 1),
        (Response({"choices": [{}]}), "no finished answer", 1),
        (chat(7), "no finished answer", 1),
        (stream([{"delta": {"content": "half"}}], end=b""), "no finished answer", 4),
        (stream(end=b'data: {"error": "it broke"}'), "HTTP 200, it broke", 4),
    ],
)
def test_a_failure_is_named_and_ends_the_asking(run, server, tmp_path, response, cause, requests):
    server.answer = lambda asked: response
    write(tmp_path / "out", ["earlier"])
    assert_refused(run(["", "a", "b", "c"], concurrency=1), "member m", cause)
    assert len(server.asked) == requests
    assert read(tmp_path / "out") == ["earlier"]


@pytest.mark.parametrize(
    ("response", "text", "reason"),
    [
        (chat("The answer", "length"), "The answer", "length"),
        (chat("The answer", "model_length"), "The answer", "length"),
        (chat(None, "length", reasoning_content="Let me"), "", "length"),
        (chat(None, refusal="I cannot."), "", "refusal"),
        (chat("The beginning of", "content_filter"), "", "refusal"),
        (chat(None), "", "refusal"),
        (Response({"choices": [{"finish_reason": "content_filter"}]}), "", "refusal"),
        (failure(400, code="content_filter"), "", "refusal"),
        (failure(403, code=403, metadata={"reasons": ["violence"], "flagged_input": "a"}), "", "refusal"),
        (failure(403, "m requires moderation, and your input was flagged"), "", "refusal"),
        (chat([{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "yes"}]), "yes", None),
        (chat("half \ud83d"), "half \ufffd", None),
        (
            stream(
                [{"delta": {"content": "a\u2028"}}],
                [{"delta": {"content": "b"}, "finish_reason": "stop"}],
                [],
            ),
            "a\u2028b",
            None,
        ),
        (stream([{"text": "a"}], [{"text": "", "finish_reason": "length"}]), "a", "length"),
    ],
)
def test_unusual_answers_are_marked_and_counted_even_when_saved(run, server, saving, response, text, reason):
    server.answer = lambda asked: response if asked.prompt == "a" else in_capitals(asked)
    for _ in range(2):
        result = run(["a", "b"], *saving, concurrency=1)
        (found,) = result.details[0]["candidates"]
        assert (found["text"], found.get("finish_reason")) == (text, reason)
        assert ("m: 1 of 2 answers was cut off" in result.err) == (reason == "length")
        assert ("m: 1 of 2 answers was refused" in result.err) == (reason == "refusal")
    is_asked_again = response.status != 200 or response in (chat(None), chat(""))
    assert len(server.asked) == 2 + is_asked_again


def test_an_answer_that_the_server_broke_off_is_not_saved(run, server, saving):
    server.answer = in_turn(chat("The beginning of", "abort"))
    assert_refused(run(["a"], *saving, retries=0), "no finished answer")
    assert run(["a"], *saving).lines == ["A"]


def test_refusals_and_cut_answers_do_not_outvote_a_real_one(run, server, saving):
    cut = chat("and so on", "length")
    server.answer = in_turn(*[chat(None, refusal="no")] * 3, cut, cut, chat("whole"))
    for cut_off, cut_texts in [("keep", 2), ("drop", 0)]:
        result = run(["a"], *saving, samples=6, cut_off=cut_off)
        assert result.lines == ["whole"]
        assert [each["text"] for each in result.details[0]["candidates"]].count("and so on") == cut_texts
    assert len(server.asked) == 6


@pytest.mark.parametrize("flags", [[], ["-with_score"]])
def test_line_breaks_are_whole_in_details_and_spaces_in_the_output(run, server, flags):
    server.answer = lambda asked: chat(f"{asked.prompt}:\r\n\n- one\n- two\n")
    result = run(["a", "b"], *flags)
    assert [line.split("\t")[0] for line in result.lines] == ["a: - one - two", "b: - one - two"]
    assert "line breaks inside 2 of the outputs became spaces" in result.err
    assert result.details[1]["text"] == result.details[1]["candidates"][0]["text"] == "b:\r\n\n- one\n- two"


def test_a_failure_late_in_a_chunk_loses_no_reply_not_even_one_under_way(run, server, saving):
    refused = threading.Event()

    def answer(asked):
        if asked.prompt == "d":
            refused.set()
            return failure(400)
        if asked.prompt == "c":
            refused.wait(120)
            time.sleep(0.2)
        return in_capitals(asked)

    server.answer = answer
    assert_refused(run(list("abcde"), *saving, concurrency=2), "source line 4")
    server.answer = in_capitals
    assert run(list("abcde"), *saving).lines == list("ABCDE")
    assert sorted(asked.prompt for asked in server.asked) == list("abcdde")


@pytest.mark.parametrize(
    ("lines", "keys", "requests"),
    [
        (["new", "b", "a", "a"], {}, 2),
        (["a", "b"], {"samples": 3}, 2),
        (["a", "b"], {"name": "other", "concurrency": 1, "timeout": 50, "token_env": "HOME"}, 0),
        *((["a", "b"], {key: "other"}, 4) for key in ("model", "system", "prompt", "revision", "stop")),
        *((["a", "b"], {key: 1}, 4) for key in ("seed", "temperature", "max_tokens", "top_p")),
        (["a", "b"], {"api": "completions"}, 4),
        (["a", "b"], {"options": {"min_p": 3}}, 4),
    ],
)
def test_only_new_requests_are_sent(run, server, saving, lines, keys, requests):
    run(["a", "b"], *saving, samples=2)
    server.asked.clear()
    assert run(lines, *saving, **{"samples": 2} | keys).status == 0
    assert len(server.asked) == requests


def test_copies_keep_their_own_samples_when_a_member_is_put_above_them(server, translate, saving, tmp_path):
    numbers = itertools.count()
    server.answer = lambda asked: chat(str(next(numbers)))
    copy, details = {"openai": server.url, "model": "m"}, tmp_path / "details"
    texts, flags = [], ["--post_ensemble", "--similarity", "operator:eq"]
    for entries in ([copy, copy], [copy | {"model": "new"}, copy, copy]):
        members = members_file(tmp_path, *entries)
        translate([], "--members", members, *flags, "--details", details, *saving, lines=["a"])
        texts.append([each["text"] for each in read_json_lines(details)[0]["candidates"]])
    assert sorted(texts[0]) == ["0", "1"]
    assert texts[1] == ["2", *texts[0]]


def test_a_saved_reply_has_a_version_and_a_damaged_one_is_asked_for_again(run, server, saving):
    run(["a"], *saving)
    (path,) = saving[1].glob("replies/*/*.jsonl")
    header, reply = read_json_lines(path)
    assert (header["version"], reply["text"], reply["finish_reason"]) == (1, "A", None)
    path.write_text(path.read_text().replace('"A"', '"B"'))
    result = run(["", "a"], *saving)
    assert result.lines == ["", "A"] and "is damaged" in result.err


@pytest.mark.parametrize(
    "response",
    [
        failure(401, f"Incorrect API key provided: {KEY}."),
        failure(401, f"Incorrect API key provided: {KEY[:10]}****{KEY[-4:]}."),
        failure(500, "x" * 290 + f" {KEY}"),
        failure(429, f"Bearer {KEY}", {"Retry-After": "9999"}),
        failure(200, KEY),
        Response({"detail": [{"input": {"authorization": KEY}}]}, 422),
        Response(KEY.encode(), 403),
        chat(f"You sent {KEY}"),
        stream([{"delta": {"content": KEY[:9]}}], [{"delta": {"content": KEY[9:]}, "finish_reason": "stop"}]),
    ],
)
def test_an_echoed_key_reaches_no_message_and_no_file(
    run, server, saving, tmp_path, monkeypatch, caplog, response
):
    monkeypatch.setenv("MY_KEY", KEY)
    caplog.set_level(logging.DEBUG)
    server.answer = lambda asked: response if asked.prompt == "b" else in_capitals(asked)
    result = run(["a", "b"], *saving, "-log_file", tmp_path / "log", token_env="MY_KEY", concurrency=1)
    assert {asked.authorization for asked in server.asked} == {f"Bearer {KEY}"}
    files = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    for text in [result.out, result.err, caplog.text, *files]:
        assert KEY[:7] not in text and KEY[-8:] not in text


@given(st.text(st.characters(min_codepoint=33, max_codepoint=126), min_size=16), st.data())
def test_no_long_part_of_a_key_is_left_in_an_error(key, data):
    start = data.draw(st.integers(0, len(key) - 12))
    body = json.dumps({"error": {"message": f"bad key ({key[start:]})"}}).encode()
    assert parse_reply(401, "application/json", body, key).error in ("bad key [token]", "bad key ([token])")


def test_a_placeholder_key_leaves_answers_alone(run, monkeypatch):
    monkeypatch.setenv("MY_KEY", "EMPTY")
    assert run(["an empty glass"], token_env="MY_KEY").lines == ["AN EMPTY GLASS"]


def test_a_key_goes_only_where_its_entry_says(run, server, tmp_path, monkeypatch):
    with scripted_endpoint() as other:
        for name in ("MY_KEY", "OPENAI_API_KEY"):
            monkeypatch.setenv(name, KEY)
        for name in ("OPENAI_BASE_URL", "http_proxy"):
            monkeypatch.setenv(name, other.url)
        entries = [
            {"openai": server.url, "model": "a", "token_env": "MY_KEY"},
            {"openai": other.url, "model": "b", "weight": 2},
        ]
        with Ensemble(members=members_file(tmp_path, *entries)) as ensemble:
            ensemble.translate(["a"])
        server.answer = lambda asked: Response({}, 307, {"Location": f"{other.url}/chat/completions"})
        assert_refused(run(["a"], token_env="MY_KEY"), "HTTP 307")
        assert [asked.authorization for asked in other.asked] == [None]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"openai": "gpt-4o"}, "openai: expected such as http://127.0.0.1:8000/v1"),
        ({"openai": f"http://127.0.0.1:1/v1?key={KEY}"}, "a key goes through `token_env:`"),
        ({"openai": f"http://127.0.0.1:1/v1?api-version=1&key={KEY}"}, "a key goes through `token_env:`"),
        ({"openai": f"me:{KEY}@127.0.0.1:1"}, "token_env"),
        ({"openai": None}, "openai: has no value"),
        ({"api_key": KEY}, "give `token_env:` the name"),
        ({"key_env": "MY_KEY"}, "give `token_env:` the name"),
        ({"token_env": KEY}, "not the token itself"),
        ({"token_env": "NOT_SET_ANYWHERE"}, "token_env: expected the name"),
        ({"prompt": "Say {source}"}, "where {src} stands"),
        ({"system": "Say {src}"}, "put {src} in `prompt:`"),
        ({"system": "Hello", "api": "completions"}, "has no system message"),
        ({"api": "responses"}, "api: expected 'chat' or 'completions'"),
        ({"n": 3}, "give `samples:`"),
        ({"options": {"n": 3}}, "give `samples:`"),
        ({"samples": 0}, "samples: expected"),
        ({"samples": 3, "temperature": 0}, "would be the same"),
        ({"temprature": 1}, "did you mean temperature?"),
        ({"min_p": 1}, "goes under `options:`"),
        ({"hf": "t5"}, "is a dash missing?"),
    ],
)
def test_a_bad_entry_is_refused_before_any_request(run, server, keys, cause):
    result = run(["a"], **keys)
    assert_refused(result, cause)
    assert KEY[:7] not in result.err and not server.asked


def test_the_model_is_needed_and_is_never_taken_for_a_folder(server, tmp_path):
    with pytest.raises(PostEnsembleError, match="needs `model:`"):
        Ensemble(members=members_file(tmp_path, {"openai": server.url}))
    (tmp_path / "opus").mkdir()
    for name in ("model.bin", "config.json", "shared_vocabulary.json"):
        write(tmp_path / "opus" / name, [])
    with Ensemble(members=members_file(tmp_path, {"openai": server.url, "model": "opus"})) as ensemble:
        assert ensemble.translate(["a"]) == ["A"]


def test_it_needs_neither_torch_nor_the_host(server, tmp_path):
    members = members_file(tmp_path, {"openai": server.url, "model": "m", "samples": 2})
    script = f"""
import sys
from onmt_postens import Ensemble
with Ensemble(members={str(members)!r}) as ensemble:
    print(ensemble.translate(["a"]), sys.modules.keys() & {{"torch", "onmt"}})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['A'] set()\n"


@pytest.mark.parametrize("rejected", ["skip", "stop"])
@pytest.mark.parametrize("lines", [["a"], ["a", "", "b", "c"]])
@pytest.mark.parametrize(
    ("response", "words"),
    [
        (failure(400, "Unsupported parameter: 'max_tokens'", code="unsupported_parameter"), "'max_tokens'"),
        (failure(400, "Your credit balance is too low"), "credit balance is too low"),
        (
            Response([{"error": {"code": 400, "message": "Please pass a valid API key"}}], 400),
            "valid API key",
        ),
        (failure(422, "no such voice"), "no such voice"),
        (Response(b"Wrong\nmodel", 400), "Wrong model"),
    ],
)
def test_a_server_that_rejects_every_line_fails_the_run(
    run, server, saving, response, words, lines, rejected
):
    server.answer = lambda asked: response
    assert_refused(run(lines, *saving, rejected=rejected), "member m", words)
    server.answer = in_capitals
    assert run(lines, *saving, rejected=rejected).lines == [line.upper() for line in lines]


def test_a_server_that_turns_to_rejecting_every_line_fails_the_run(run, server):
    server.answer = lambda asked: in_capitals(asked) if len(server.asked) < 3 else failure(400, "top up")
    assert_refused(run(list("abcde"), rejected="skip", concurrency=1), "rejects every line", "top up")


@pytest.mark.parametrize(("lines", "expected"), [(["long"], [""]), (["a", "long", "longer"], ["A", "", ""])])
def test_the_last_lines_may_be_skipped_while_the_server_takes_others(run, server, lines, expected):
    server.answer = lambda asked: failure(413) if "long" in asked.prompt else in_capitals(asked)
    assert run(lines, rejected="skip").lines == expected


def test_a_rerun_asks_again_for_the_skipped_line_alone(run, server, saving):
    server.answer = lambda asked: failure(400, "too long") if asked.prompt == "b" else in_capitals(asked)
    assert run(["a", "b"], *saving, rejected="skip").lines == ["A", ""]
    server.answer, server.asked = in_capitals, []
    assert run(["a", "b"], *saving, rejected="skip").lines == ["A", "B"]
    assert [asked.prompt for asked in server.asked] == ["b"]


@pytest.mark.parametrize("headers", [{}, {"retry-after-ms": "1"}, {"Retry-After": "0"}])
def test_a_limit_of_one_minute_is_outlasted(run, server, monkeypatch, headers):
    pauses = []
    monkeypatch.undo()  # The real pauses, which are noted and not slept.
    monkeypatch.setattr(time, "sleep", pauses.append)
    server.answer = lambda asked: failure(429, headers=headers) if sum(pauses) < 61 else in_capitals(asked)
    result = run(["a"])
    assert result.lines == ["A"] and "asks for a wait of 8 s" in result.err


@pytest.mark.parametrize(
    "broken",
    [
        chat("The beginning of", "abort"),
        chat("The beginning of", "error"),
        stream([{"delta": {"content": "The beginning of"}}], end=b""),
        stream([{"delta": {"content": "The"}}], end=b'data: {"choi'),
        Response(b'{"choices": [{"message": {"content": "The beginning of'),
        Response(b"\n \n"),
        failure(200, "the provider is down", code=502),
    ],
)
def test_a_broken_answer_gets_another_try(run, server, broken):
    server.answer = in_turn(broken)
    assert run(["a"]).lines == ["A"]


@pytest.mark.parametrize("route", ["", "/", "/chat/completions"])
def test_azure_gets_its_api_version_and_its_key(run, server, monkeypatch, route):
    monkeypatch.setenv("MY_KEY", KEY)
    root = server.url.replace("/v1", "/openai/deployments/d")
    assert run(["a"], openai=f"{root}{route}?api-version=2024-10-21", token_env="MY_KEY").lines == ["A"]
    (asked,) = server.asked
    assert (asked.path, asked.api_key) == (
        "/openai/deployments/d/chat/completions?api-version=2024-10-21",
        KEY,
    )


def test_a_rejected_line_may_be_skipped_and_is_asked_for_again(run, server, saving):
    server.answer = lambda asked: failure(400, "too long") if asked.prompt == "b" else in_capitals(asked)
    assert_refused(run(["a", "b", "c"], *saving), "source line 2", "rejected: skip")
    result = run(["a", "b", "c"], *saving, rejected="skip")
    assert result.lines == ["A", "", "C"] and "1 of 3 answers was refused" in result.err
    server.answer = in_capitals
    assert run(["a", "b", "c"], *saving).lines == ["A", "B", "C"]


def test_prompts_as_records_keep_their_ids_and_line_breaks(command, server, tmp_path):
    members = members_file(tmp_path, {"openai": server.url, "model": "m"})
    prompts, out, details = tmp_path / "in.csv", tmp_path / "out.jsonl", tmp_path / "details"
    flags = ["--members", members, "-src", prompts, "-output", out, "--post_ensemble", "--details", details]
    for rows, cause in [("7,a\n7,b", "repeats the id '7'"), (",a", "has no 'key'")]:
        prompts.write_text(f"key,prompt\n{rows}\n")
        assert_refused(command("translate", *flags, "--id_field", "key"), cause)
    assert not server.asked
    prompts.write_text('key,prompt\nq7,"read this:\n\nrain"\nq2,\nq3,snow\n')
    assert command("translate", *flags, "--id_field", "key", "--src_field", "prompt").status == 0
    found = [(each["key"], each["text"]) for each in read_json_lines(out)]
    assert found == [("q7", "READ THIS:\n\nRAIN"), ("q2", ""), ("q3", "SNOW")]
    assert [each["id"] for each in read_json_lines(details)] == ["q7", "q2", "q3"]
    assert "--src_field" in command("translate", *flags).err
