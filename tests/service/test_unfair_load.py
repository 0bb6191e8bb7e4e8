"""Large requests, and clients that stall or go. Work is held on a file, so that only order is asserted."""

import http.client
import json
import re
import resource
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from urllib.parse import urlsplit

import psutil
import pytest

from onmt_postens import select
from tests.helpers import is_gone, random_lines, read, request, require_extra, wait_until, write
from tests.servers import serving

#: A member and a utility that record their lines, and wait at one that begins "hold" until `go` exists.
CODE = """
import pathlib, time
folder = pathlib.Path(__file__).parent

def work(texts):
    with open(folder / "seen", "a") as seen:
        seen.write("".join(f"{text}\\n" for text in texts))
    while any(text.startswith("hold") for text in texts) and not (folder / "go").exists():
        time.sleep(0.01)
    return [None if text == "bad" else text.upper() for text in texts]

def member():
    return work

def utility(lines, sources):
    work([line[0] for line in lines])
    return [range(len(line)) for line in lines]
"""
MANY = ["hold", *(f"line {number}" for number in range(1, 1000))]
HALF_SENT = b"POST /translator/select HTTP/1.1\r\nHost: localhost\r\nContent-Length: 900\r\n\r\n{"


@pytest.fixture(autouse=True)
def extra():
    require_extra("serve", "fastapi")


@pytest.fixture
def held(tmp_path):
    """Starts a server with CODE, which has .seen(), .release() and .later(route, lines)."""
    code, seen = write(tmp_path / "held.py", [CODE]), write(tmp_path / "seen", [])
    members = write(tmp_path / "members.yaml", ["- python: held.py:member"])

    @contextmanager
    def start(*flags):
        with (
            ThreadPoolExecutor(2) as pool,
            serving("--members", members, "--utility", f"{code}:utility", *flags) as server,
        ):
            server.seen, server.release = lambda: read(seen), (tmp_path / "go").touch
            server.later = lambda route, lines: pool.submit(ask, server, route, lines)
            yield server

    return start


def body(route, lines):
    return (
        [{"src": line} for line in lines] if route == "translate" else {"lines": [[line] for line in lines]}
    )


def ask(server, route, lines):
    return request(f"{server.url}/{route}", body(route, lines))


def waiting(server):
    return request(f"{server.url}/health")[1]["waiting"]


def sent(server, data):
    connection = socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=120)
    connection.sendall(data)
    return connection


def posted(server, route, lines):
    content = json.dumps(body(route, lines))
    head = f"POST /translator/{route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}\r\n\r\n"
    return sent(server, (head + content).encode())


def reply_on(connection):
    with closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        return response.status, json.loads(response.read())


@pytest.mark.parametrize("route", ["translate", "select"])
def test_a_small_request_waits_for_one_small_slice(held, route):
    with held() as server:
        ask(server, route, ["earlier"])
        large = server.later(route, MANY)
        wait_until(lambda: "hold" in server.seen())
        small = server.later(route, ["small"])
        wait_until(lambda: waiting(server))
        first_slice = set(server.seen()) & set(MANY)
        server.release()
        assert small.result()[0] == 200
        reply = large.result()[1]
        found = (
            [each["tgt"] for each in reply[0]] if route == "translate" else [each["text"] for each in reply]
        )
        assert [text.lower() for text in found] == MANY
        assert len(first_slice) < 50
        assert server.seen().index("small") < server.seen().index(MANY[len(first_slice)])


def test_large_requests_take_turns_in_a_queue_with_a_limit(held):
    with held("--max_queue", 1) as server:
        first = server.later("translate", MANY)
        wait_until(server.seen)
        second = server.later("translate", ["other"] * 200)
        wait_until(lambda: waiting(server))
        assert ask(server, "translate", ["third"] * 200)[0] == 503
        server.release()
        assert (first.result()[0], second.result()[0]) == (200, 200)
        assert server.seen().index("other") < server.seen().index(MANY[-1])


def test_the_lines_of_clients_that_have_gone_are_dropped(held):
    with held() as server:
        with posted(server, "translate", MANY):
            wait_until(server.seen)
            with posted(server, "translate", ["gone"] * 200):
                wait_until(lambda: waiting(server))
        wait_until(lambda: not waiting(server))
        server.release()
        assert ask(server, "translate", ["after"] * 1000)[0] == 200
        assert not {"gone", MANY[-1]} & set(server.seen())


def test_sigterm_ends_the_server_in_the_middle_of_a_slice(held):
    with held("--shutdown_timeout", 1) as server:
        large = server.later("translate", MANY)
        wait_until(server.seen)
        children = psutil.Process(server.pid).children(recursive=True)
        server.send_signal(signal.SIGTERM)
        assert server.wait(120) == 0
        assert large.result()[0] == 503
        wait_until(lambda: all(map(is_gone, children)))
        assert "Traceback" not in server.stderr.read()


@pytest.mark.slow
def test_a_mistake_in_a_later_slice_is_placed_in_the_request(held):
    with held() as server:
        lines = [[{"text": "a" * 500, "log_prob": -1}]] * 899 + [["no score"]]
        status, reply = request(f"{server.url}/select", {"lines": lines, "method": "MaxLik"})
        assert (status, reply["error"].split(":")[0]) == (422, "line 900")
        status, reply = ask(server, "translate", ["fine"] * 899 + ["bad"])
        first, number = map(int, re.findall(r"line (\d+)", reply["error"]))
        assert (status, first + number - 1) == (422, 900)


@pytest.mark.slow
def test_chrf_is_bounded_by_the_line_and_not_by_the_request():
    lines = [random_lines(12, seed) for seed in range(150)]
    with serving("--max_chrf_characters", 9000) as server:
        reply = request(f"{server.url}/select", {"lines": lines, "method": "PostChrf"})[1]
        assert [each["scores"] for each in reply] == [list(select(line, "PostChrf").scores) for line in lines]
        endless = {"lines": [["a"], [letter * 1001 for letter in "abc"]]}
        status, reply = request(f"{server.url}/select", endless | {"method": "PostChrf"})
        assert status == 422
        assert re.match("line 2.* 9,009 .*--max_chrf_characters", reply["error"])
        assert request(f"{server.url}/select", endless)[0] == 200


def test_stalled_clients_time_out_and_one_that_waits_for_its_answer_does_not(held):
    with held("--client_timeout", 1) as server, ExitStack() as stack:
        patient = server.later("translate", ["hold"])
        wait_until(server.seen)
        for connection in [
            stack.enter_context(sent(server, data)) for data in (b"", HALF_SENT[:30], HALF_SENT)
        ]:
            status, reply = reply_on(connection)
            assert (status, "--client_timeout" in reply["error"]) == (408, True)
        server.release()
        assert patient.result()[0] == 200


@pytest.mark.slow
def test_a_drip_of_bytes_does_not_keep_a_connection():
    with serving("--client_timeout", 1) as server, sent(server, HALF_SENT[:-5] + b"X: ") as connection:

        def is_dropped():
            with suppress(OSError):
                connection.sendall(b"x")
                return False
            return True

        wait_until(is_dropped, seconds=60)


@contextmanager
def few_descriptors():
    """For the servers that start within it."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("kind", ["stalled", "waiting"])
def test_health_answers_among_more_clients_than_descriptors(held, kind):
    with ExitStack() as stack:
        with few_descriptors():
            server = stack.enter_context(held("--client_timeout", 600))
        for _ in range(200):
            stack.enter_context(
                sent(server, HALF_SENT) if kind == "stalled" else posted(server, "select", ["hold"])
            )
        assert request(f"{server.url}/health")[0] == 200
        if kind == "stalled":
            assert ask(server, "translate", ["small"])[0] == 200
        server.kill()
        assert [line for line in server.stderr if not line.startswith("127.0.0.1 ")] == []
