"""Small things that many tests need. Nothing here imports torch."""

import http.client
import importlib.util
import json
import os
import random
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from onmt_postens.selection import building
from onmt_postens.selection.settings import SelectionSettings

PROJECT = Path(__file__).resolve().parents[1]
OURS = [sys.executable, "-m", "onmt_postens"]
PAPER_FLAGS = ["-config", PROJECT / "configs/gigaword/translate.yaml"]
WORDS = [f"w{number}" for number in range(40)]


def random_lines(count, seed=0, words=WORDS):
    generator = random.Random(seed)
    return [" ".join(generator.choices(words, k=generator.randint(2, 11))) for _ in range(count)]


#: Synthetic, with a few words that no model knows.
SOURCES = random_lines(16, words=[*WORDS, "Zürich", "qq1", "qq2", "qq3"])


def build_selector(method=None, **options):
    return building.build_selector(SelectionSettings(method, **options))


def write(path, lines):
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return path


def read(path):
    return path.read_bytes().decode().split("\n")[:-1]


def read_json_lines(path):
    return [json.loads(line) for line in read(path)]


def write_systems(folder, **systems):
    return [write(folder / f"{name}.txt", lines) for name, lines in systems.items()]


def unavailable(reason):
    import pytest  # The GPU check imports this module, and runs without pytest.

    (pytest.fail if os.environ.get("ONMT_POSTENS_REQUIRE_ALL") else pytest.skip)(reason)


def require_extra(extra, module):
    if not importlib.util.find_spec(module):
        unavailable(f"needs the extra: pip install 'onmt_postens[{extra}]'")


def assert_refused(result, *causes):
    """A user's mistake is one short error that names its cause."""
    assert result.status in (1, 2), result.err
    assert "Traceback" not in result.err
    message = result.err[result.err.index("error: ") :]
    assert len(message.splitlines()) <= 2
    for cause in causes:
        assert str(cause) in message


def wait_until(condition, seconds=180):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill(*processes):
    """Ends these psutil processes, and returns when they are gone."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    wait_until(lambda: all(map(is_gone, processes)))


def request(url, body=None, headers=None):
    """The status and the parsed reply. `body` is bytes, or anything else as JSON."""
    parts = urlsplit(url)
    assert parts.hostname == "127.0.0.1"
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    with closing(http.client.HTTPConnection(parts.netloc, timeout=120)) as connection:
        connection.request("GET" if body is None else "POST", parts.path, data, headers or {})
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def is_healthy(url):
    try:
        return request(f"{url}/health")[0] == 200
    except OSError:
        return False
