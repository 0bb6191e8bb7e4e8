"""`serve` as one model, through the official `openai` client; and what it tells its operator."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.endpoints import (
    CHAT_MODEL,
    chat,
    failure,
    members_file,
    scripted_endpoint,
    transformers_server,
)
from tests.helpers import request, wait_until, write
from tests.servers import serving

REPLIES = {"a": "I guess the answer is 7", "b": "Él dice:\n\nthe answer is 12", "c": "So the answer is 12"}
TOKEN = {"Authorization": "Bearer secret"}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}


def user(content):
    return [{"role": "user", "content": content}]


def voting(asked):
    model = asked.body["model"]
    reply = chat(REPLIES[model])
    reply.body["usage"] = {"prompt_tokens": 10, "completion_tokens": "abc".index(model) + 1}
    return reply


@contextmanager
def chatting(*flags):
    """A server with `.root`, `.client` and `.ask(messages, **fields)`."""
    with serving(*flags, "--token_env", "THE_TOKEN", THE_TOKEN="secret") as server:
        server.root = server.url.removesuffix("/translator")
        direct = openai.DefaultHttpxClient(trust_env=False)
        options = {"api_key": "secret", "max_retries": 0, "timeout": 600, "http_client": direct}
        with openai.OpenAI(base_url=f"{server.root}/v1", **options) as server.client:
            create = server.client.chat.completions.create
            server.ask = lambda messages, **fields: create(model="any", messages=messages, **fields)
            yield server


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with scripted_endpoint() as upstream:
        entries = [{"openai": upstream.url, "model": name, "retries": 0} for name in REPLIES]
        members = members_file(tmp_path_factory.mktemp("chat"), *entries)
        with chatting("--members", members, "--answers", "--max_queue", 8) as server:
            server.upstream = upstream
            yield server


@pytest.fixture
def service(running):
    running.upstream.answer, running.upstream.asked = voting, []
    return running


@contextmanager
def holding(service, then=voting):
    """Within it, the members do not answer a prompt that begins with "hold"."""
    released = threading.Event()

    def answer(asked):
        if asked.prompt.startswith("hold"):
            released.wait(120)
        return then(asked)

    service.upstream.answer = answer
    try:
        yield
    finally:
        released.set()


def metric(service, name, **labels):
    with build_opener(ProxyHandler({})).open(Request(f"{service.root}/metrics", headers=TOKEN)) as reply:
        families = list(text_string_to_metric_families(reply.read().decode()))
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"onmt_postens_{name}" and labels.items() <= sample.labels.items()
    )


def test_the_members_get_the_conversation_and_the_client_their_vote(service):
    earlier = [
        {"role": "system", "content": "Be brief."},
        *user("Hi"),
        {"role": "assistant", "content": "Yes?"},
    ]
    parts = [{"type": "text", "text": "What is"}, {"type": "text", "text": "5 + 7?"}]
    reply = service.ask(earlier + user(parts), temperature=0, max_tokens=9, stop="END")
    openai.types.chat.ChatCompletion.model_validate(reply.to_dict())
    (choice,) = reply.choices
    assert (choice.message.content, choice.finish_reason) == (REPLIES[reply.member], "stop")
    assert (reply.answer, reply.agreement) == ("12", pytest.approx(2 / 3))
    assert reply.usage.to_dict() == {"prompt_tokens": 30, "completion_tokens": 6, "total_tokens": 36}
    sent = {"messages": earlier + user("What is\n5 + 7?"), "temperature": 0, "max_tokens": 9, "stop": ["END"]}
    assert [{key: asked.body[key] for key in sent} for asked in service.upstream.asked] == [sent] * 3
    assert [each.id for each in service.client.models.list()] == [reply.model]


def test_a_reply_can_be_sent_back_with_the_defaults_that_clients_spell_out(service):
    message = service.ask(user("long " * 5000)).choices[0].message
    defaults = {"n": 1, "logprobs": False, "presence_penalty": 0, "tools": [], "user": "me", "seed": None}
    assert service.ask([*user("Hi"), message.model_dump(), *user("Sure?")], **defaults).answer == "12"
    assert service.upstream.asked[-1].body["messages"][1] == {"role": "assistant", "content": message.content}


def test_samples_go_out_together_and_the_reply_names_who_kept_their_own_settings(tmp_path):
    together = threading.Barrier(10, timeout=120)

    def answer(asked):
        together.wait()
        return voting(asked)

    with scripted_endpoint(answer) as upstream:
        entry = {"openai": upstream.url, "retries": 0}
        entries = entry | {"model": "a", "samples": 9, "temperature": 0.8}, entry | {"model": "b"}
        with chatting("--members", members_file(tmp_path, *entries), "--answers") as server:
            assert server.ask(user("Sum?"), temperature=0, max_tokens=9).ignored == {"temperature": ["a"]}
            assert [chunk.ignored for chunk in server.ask(user("Sum?"), temperature=0.8, stream=True)] == [
                {}
            ] * 2


def test_a_stream_adds_up_to_the_same_reply(service):
    whole = service.ask(user("Sum?"))
    options = {"model": "any", "messages": user("Sum?"), "stream_options": {"include_usage": True}}
    with service.client.chat.completions.stream(**options) as stream:
        joined = stream.get_final_completion()
    assert joined.choices[0].message.content == whole.choices[0].message.content
    assert (joined.choices[0].finish_reason, joined.usage, joined.answer) == ("stop", whole.usage, "12")
    assert all(chunk.choices and not chunk.usage for chunk in service.ask(user("Sum?"), stream=True))


@pytest.mark.parametrize("reason", ["length", "content_filter"])
def test_an_unfinished_reply_says_so(service, reason):
    service.upstream.answer = lambda asked: chat("Let me", reason)
    assert service.ask(user("Sum?")).choices[0].finish_reason == reason
    assert list(service.ask(user("Sum?"), stream=True))[-1].choices[0].finish_reason == reason


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"n": 2}, "n"),
        ({"seed": 0}, "seed"),
        ({"logprobs": True}, "logprobs"),
        ({"tools": [{"type": "function", "function": {"name": "f"}}], "stream": True}, "tools"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"top_k": 5}, "top_k"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"stop": [1]}, "stop.0"),
        ({"messages": user([IMAGE])}, "messages.0.content.0"),
        ({"messages": [{"role": "tool", "content": "4"}]}, "messages.0.role"),
        ({"messages": [{"role": "assistant", "tool_calls": [{}]}]}, "messages.0.tool_calls"),
        ({"messages": user(" ")}, "messages"),
        ({"messages": [{"role": "system", "content": "Hi"}]}, None),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_cannot_be_honoured_is_refused_by_name(service, fields, named):
    with pytest.raises(openai.BadRequestError) as caught:
        service.ask(user("Sum?"), extra_body=fields)
    assert (caught.value.param, caught.value.type) == (named, "invalid_request_error")
    assert not service.upstream.asked


def test_half_a_character_is_refused(service):
    status, reply = request(f"{service.root}/v1/chat/completions", {"messages": user("\ud800")}, TOKEN)
    assert (status, reply["error"]["param"]) == (400, "messages.0.content.0.text")


def test_the_token_and_the_size_limit_guard_the_new_routes(service):
    with pytest.raises(openai.AuthenticationError) as caught:
        service.ask(user("Sum?"), extra_headers={"Authorization": "Bearer wrong"})
    assert "Bearer TOKEN" in caught.value.body["message"]
    assert [request(f"{service.root}/{route}")[0] for route in ("metrics", "v1/models")] == [401, 401]
    too_large = TOKEN | {"Content-Length": str(2 << 20)}
    status, reply = request(f"{service.root}/v1/chat/completions", b"", too_large)
    assert (status, "over the limit" in reply["error"]["message"]) == (413, True)
    assert not service.upstream.asked


@pytest.mark.parametrize("stream", [False, True])
def test_a_members_failure_raises_the_right_class_and_shows_in_health(service, stream):
    for status, kind, health in [(400, openai.BadRequestError, 200), (401, openai.InternalServerError, 503)]:
        service.upstream.answer = lambda asked, status=status: failure(status, "private words")
        with pytest.raises(kind, match="see the server's log") as caught:
            service.ask(user("Sum?"), stream=stream)
        assert "private" not in str(caught.value)
        assert request(f"{service.url}/health")[0] == health
    service.upstream.answer = voting
    service.ask(user("Sum?"))
    assert request(f"{service.url}/health")[0] == 200


def test_a_slow_stream_shows_life_and_can_still_fail(service):
    failures = metric(service, "requests_total", status="400")
    create = service.client.chat.completions.with_streaming_response.create
    with ThreadPoolExecutor(1) as pool:
        with holding(service, lambda asked: failure(400) if "fail" in asked.prompt else voting(asked)):
            failing = pool.submit(service.ask, user("hold and fail"), stream=True)
            with create(model="any", messages=user("hold and leave"), stream=True) as reply:
                assert next(reply.iter_lines()).startswith(":")
            wait_until(lambda: metric(service, "requests_total", status="499"))
            begun = failing.result()
        with pytest.raises(openai.APIError, match="cannot take"):
            list(begun)
    assert metric(service, "requests_total", status="400") == failures + 1


def test_slow_requests_hold_up_no_other_until_the_queue_is_full(service):
    wait_until(lambda: not request(f"{service.url}/health")[1]["waiting"])
    with ThreadPoolExecutor(8) as pool:
        with holding(service):
            held = [pool.submit(service.ask, user(f"hold {number}")) for number in range(7)]
            wait_until(lambda: len(service.upstream.asked) == 21)
            assert service.ask(user("Sum?")).answer == "12"
            assert request(f"{service.url}/translate", [{"src": "Sum?"}], TOKEN)[1][0][0]["answer"] == "12"
            held.append(pool.submit(service.ask, user("hold the last place")))
            wait_until(lambda: len(service.upstream.asked) == 30)
            with pytest.raises(openai.InternalServerError, match="queue is full"):
                service.ask(user("Sum?"), stream=True)
        assert [each.result().answer for each in held] == ["12"] * 8


def test_select_carries_the_answer_only_in_a_vote(service):
    body = {"lines": [list(REPLIES.values()), ["I am sorry, but I do not know how to work that out."] * 3]}
    assert [each["answer"] for each in request(f"{service.url}/select", body, TOKEN)[1]] == ["12", None]
    assert "answer" not in request(f"{service.url}/select", body | {"method": "PostRouge"}, TOKEN)[1][0]


def test_metrics_count_requests_and_tokens_under_few_labels(service):
    route = "/v1/chat/completions"

    def counts():
        return [
            metric(service, "requests_total", route=route, status="200"),
            metric(service, "request_seconds_count", route=route),
            metric(service, "tokens_total", member="c", kind="completion"),
            metric(service, "calls_total"),
            metric(service, "requests_total", route="other", status="404"),
        ]

    before = counts()
    for number in range(2):
        service.ask(user(f"Count {number}"))
        request(f"{service.root}/v1/nothing{number}", None, TOKEN)
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [2, 2, 6, 6, 2]


def test_a_request_is_one_line_in_the_log_without_its_text_or_token(service):
    request(f"{service.root}/mark%0Aerror:%1B", None, TOKEN)
    line = next(line for line in service.stderr if "/mark" in line)
    assert line.startswith(r"127.0.0.1 GET /mark\nerror:\x1b 404 ")
    service.ask(user("private"), extra_query={"key": "secret"})
    *words, milliseconds, unit = next(service.stderr).split()
    assert words == ["127.0.0.1", "POST", "/v1/chat/completions", "200"]
    assert milliseconds.isdigit() and unit == "ms"


def test_a_lead_spares_the_last_member(service, tmp_path):
    members = members_file(tmp_path, *({"openai": service.upstream.url, "model": name} for name in "bca"))
    with chatting("--members", members, "--answers", "--stop_at_lead", 2) as server:
        reply = server.ask(user("Sum?"))
    assert (reply.answer, reply.usage.prompt_tokens) == ("12", 20)
    assert {asked.body["model"] for asked in service.upstream.asked} == {"b", "c"}


def test_local_members_take_waiting_chats_and_lines_as_one_batch(tmp_path):
    code = [
        "import pathlib, time",
        "def make():",
        "    def generate(sources):",
        f"        while sources == ['hold'] and not pathlib.Path('{tmp_path}/go').exists():",
        f"            pathlib.Path('{tmp_path}/started').touch()",
        "            time.sleep(0.01)",
        "        return [f'{source} of {len(sources)}' for source in sources]",
        "    return generate",
    ]
    members = members_file(tmp_path, {"python": f"{write(tmp_path / 'own.py', code)}:make"})
    with ThreadPoolExecutor(3) as pool, chatting("--members", members, "--allowed_hosts", "ours") as server:
        pool.submit(server.ask, user("hold"))
        wait_until((tmp_path / "started").exists)
        reply = pool.submit(server.ask, user("Hi") + user("chat"))
        line = pool.submit(request, f"{server.url}/translate", [{"src": "line"}], TOKEN)
        wait_until(lambda: request(f"{server.url}/health")[1]["waiting"] == 2)
        (tmp_path / "go").touch()
        assert reply.result().choices[0].message.content == "chat of 2"
        assert line.result()[1][0][0]["tgt"] == "line of 2"
        with pytest.raises(openai.BadRequestError, match="max_tokens: this server's members keep"):
            server.ask(user("Hi"), max_tokens=5)
        with pytest.raises(openai.BadRequestError, match="20,000 characters"):
            server.ask(user("long " * 5000))
        with pytest.raises(openai.PermissionDeniedError):
            server.ask(user("Hi"), extra_headers={"Origin": "https://other.example"})


@pytest.mark.slow
def test_the_official_client_gets_a_voted_answer_from_a_real_server(tmp_path):
    """Only the earlier turns hold the answer."""
    question = [*user("My dog is 12 years old."), {"role": "assistant", "content": "Nice!"}]
    question += user("How old is my dog?")
    with transformers_server() as real:
        entry = {"openai": real.url, "model": CHAT_MODEL, "samples": 3, "concurrency": 1, "seed": 1}
        entry |= {"temperature": 0.3, "options": {"generation_config": '{"do_sample": true}'}}
        with chatting("--members", members_file(tmp_path, entry), "--answers") as server:
            reply = server.ask(question, max_tokens=24)
            chunks = list(server.ask(question, max_tokens=24, stream=True))
            assert metric(server, "calls_total") == 6
    assert (reply.answer, chunks[-1].answer) == ("12", "12")
    assert reply.agreement > 0.5
    assert (
        "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == reply.choices[0].message.content
    )
