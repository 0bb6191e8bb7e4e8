#!/usr/bin/env python3
"""A bounded load test of `onmt_postens serve`, which it starts on 127.0.0.1.

Each request holds one line, and each answer is checked against `onmt_translate` with the same settings.
Then one client sends the largest requests allowed, while another times one-line requests and /health.
"""

import argparse
import http.client
import json
import random
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import psutil

from onmt_postens.files.lines import read_lines
from onmt_postens.service.messages import MOST_CANDIDATES, MOST_CHARACTERS, MOST_LINES
from onmt_postens.service.settings import ServiceSettings

OURS = [sys.executable, "-m", "onmt_postens"]
PROJECT = Path(__file__).resolve().parents[1]
CONFIG = PROJECT / "configs/gigaword/translate.yaml"
MOST_SECONDS = 900
#: Of each client, in each case of unfair load.
MOST_REQUESTS = 2000


def load(server: psutil.Process, port: int, pairs: list[tuple[str, str]], clients: int, count: int) -> float:
    """Prints one row, and returns the requests a second."""
    numbers, lock, started = iter(range(count)), threading.Lock(), time.perf_counter()
    latencies, wrong, megabytes = [], [], []

    def client(_: int) -> None:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            while (sent := time.perf_counter()) < started + MOST_SECONDS:
                with lock:
                    number = next(numbers, None)
                if number is None:
                    return
                source, expected = pairs[number % len(pairs)]
                connection.request("POST", "/translator/translate", json.dumps([{"src": source}]).encode())
                if json.load(connection.getresponse())[0][0]["tgt"] != expected:
                    wrong.append(number)
                latencies.append(1000 * (time.perf_counter() - sent))
                if (number + 1) % max(1, count // 5) == 0:
                    megabytes.append(megabytes_held(server))

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    rate = len(latencies) / (time.perf_counter() - started)
    median, slow, slowest = np.percentile(latencies, [50, 95, 99])
    print(f"{clients} clients, {len(latencies):,} requests, {len(wrong)} wrong: {rate:.1f} a second")
    print(f"  latency in ms: median {median:.0f}, 95% {slow:.0f}, 99% {slowest:.0f}")
    print(f"  MB after each fifth: {', '.join(f'{each:.0f}' for each in megabytes)}", flush=True)
    return rate


def largest_requests(sources: list[str]) -> dict[str, tuple[str, bytes]]:
    """By name, a route and a body that is as large in some way as the default limits allow."""
    limits, generator, words = ServiceSettings(), random.Random(0), " ".join(sources).split()
    room = limits.max_request_bytes * 98 // 100  # The rest is for JSON's marks.

    def texts(count: int, length: int) -> list[str]:
        return [" ".join(generator.choices(words, k=length // 2))[:length] for _ in range(count)]

    def translate(count: int) -> tuple[str, bytes]:
        return "translate", json.dumps([{"src": text} for text in texts(count, room // count)]).encode()

    def select(lines: int, length: int) -> tuple[str, bytes]:
        body = {"lines": [texts(MOST_CANDIDATES, length) for _ in range(lines)], "method": "PostChrf"}
        return "select", json.dumps(body).encode()

    longest = limits.max_chrf_characters // MOST_CANDIDATES**2
    return {
        "/translate, the most lines": translate(MOST_LINES),
        "/translate, the longest lines": translate(room // MOST_CHARACTERS + 1),
        "/select, the most candidates": select(room // (8 * MOST_CANDIDATES), 4),
        "/select, the costliest lines": select(room // (longest * MOST_CANDIDATES), longest),
    }


def timed(port: int, route: str, body: Any = None) -> float:
    """The milliseconds that one request takes."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        sent = time.perf_counter()
        connection.request("POST" if body else "GET", f"/translator/{route}", body and json.dumps(body))
        response = connection.getresponse()
        reply = response.read()
        assert response.status == 200, reply
        return 1000 * (time.perf_counter() - sent)


def small_requests(port: int, sources: list[str], seconds: float) -> str:
    """Table cells: one line to /translate, one to /select, and /health."""
    rounds, deadline = [], time.perf_counter() + seconds
    while len(rounds) < MOST_REQUESTS and time.perf_counter() < deadline:
        lines = [sources[(len(rounds) + place) % len(sources)] for place in range(8)]
        translating = timed(port, "translate", [{"src": lines[0]}])
        rounds.append((translating, timed(port, "select", {"lines": [lines]}), timed(port, "health")))
    medians, slow, slowest = np.percentile(rounds, [50, 95, 100], axis=0)
    return f"{medians[0]:.0f} | {slow[0]:.0f} | {medians[1]:.1f} | {slow[1]:.1f} | {slowest[2]:.0f}"


def send_until(
    stop: threading.Event, connection: http.client.HTTPConnection, route: str, body: bytes
) -> None:
    with suppress(ConnectionError, http.client.IncompleteRead):  # The caller hangs up.
        for _ in range(MOST_REQUESTS):
            if stop.is_set():
                return
            connection.request("POST", f"/translator/{route}", body)
            response = connection.getresponse()
            reply = response.read()
            assert response.status == 200, reply


def unfair_load(server: psutil.Process, port: int, sources: list[str], seconds: float) -> None:
    """Prints a table, in milliseconds."""
    print("| The other client | /translate: median | 95% | /select: median | 95% | /health: slowest | MB |")
    print(f"| None | {small_requests(port, sources, seconds)} | {megabytes_held(server):.0f} |", flush=True)
    for name, (route, body) in largest_requests(sources).items():
        connection, stop = (
            http.client.HTTPConnection("127.0.0.1", port, timeout=MOST_SECONDS),
            threading.Event(),
        )
        with closing(connection), ThreadPoolExecutor(1) as pool:
            connection.connect()
            sending = pool.submit(send_until, stop, connection, route, body)
            try:
                cells = small_requests(port, sources, seconds)
            finally:
                stop.set()
                connection.sock.shutdown(socket.SHUT_RDWR)
            sending.result()
        print(f"| {name} | {cells} | {megabytes_held(server):.0f} |", flush=True)
        wait_until_idle(server)


def wait_until_idle(server: psutil.Process) -> None:
    """The slice that was running when its client hung up must not count against the next case."""
    processes = [server, *server.children(recursive=True)]
    for _ in range(120):
        before = sum(each.cpu_times().user for each in processes)
        time.sleep(1)
        if sum(each.cpu_times().user for each in processes) - before < 0.05:
            return


def megabytes_held(server: psutil.Process) -> float:
    return sum(each.memory_info().rss for each in [server, *server.children(recursive=True)]) / 1e6


@contextmanager
def serving(checkout: Path, flags: list[Any]) -> Iterator[tuple[psutil.Process, int]]:
    """That checkout's server, and its port."""
    command = [*OURS, "serve", *flags, "--port", "0"]
    with psutil.Popen(command, cwd=checkout, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stderr if line.startswith("serving on")).split()[-1]
            threading.Thread(target=server.stderr.read, daemon=True).start()  # A full pipe would stop it.
            yield server, urlsplit(url).port or 0
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", type=Path, required=True, help="a folder of checkpoints")
    parser.add_argument("--src", type=Path, required=True, help="source lines")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--seconds", type=float, default=30, help="for each case of unfair load")
    parser.add_argument("--against", type=Path, help="another checkout, to load in turn with this one")
    options = parser.parse_args()
    flags = ["-config", CONFIG, "-model", *sorted(options.models.resolve().glob("*.pt")), "--post_ensemble"]
    expected = subprocess.check_output([*OURS, "translate", *flags, "-src", options.src, "-output", "-"])
    pairs = list(zip(read_lines(options.src), expected.decode().split("\n"), strict=False))
    if options.against:
        rates: dict[Path, list[float]] = {options.against: [], PROJECT: []}
        for checkout in [*rates] * 3:
            print(checkout)
            with serving(checkout, flags) as (server, port):
                rates[checkout].append(load(server, port, pairs, options.clients, options.requests))
        theirs, ours = map(np.median, rates.values())
        print(f"medians: {ours:.1f} a second against {theirs:.1f}, or {ours / theirs:.2f} times")
        return
    with serving(PROJECT, flags) as (server, port):
        alone = load(server, port, pairs, 1, max(1, options.requests // 10))
        together = load(server, port, pairs, options.clients, options.requests)
        print(f"{together / alone:.1f} times the throughput of one client")
        unfair_load(server, port, [source for source, _ in pairs], options.seconds)


if __name__ == "__main__":
    main()
