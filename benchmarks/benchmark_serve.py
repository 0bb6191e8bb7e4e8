#!/usr/bin/env python3
"""A bounded load test of `onmt_postens serve`, which it starts on 127.0.0.1.

Each request holds one line, and each answer is checked against `onmt_translate` with the same settings.
"""

import argparse
import http.client
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil

from onmt_postens.files.lines import read_lines

OURS = [sys.executable, "-m", "onmt_postens"]
CONFIG = Path(__file__).resolve().parents[1] / "configs/gigaword/translate.yaml"
MOST_SECONDS = 900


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
                    megabytes.append(
                        sum(each.memory_info().rss for each in [server, *server.children()]) / 1e6
                    )

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    rate = len(latencies) / (time.perf_counter() - started)
    median, slow, slowest = np.percentile(latencies, [50, 95, 99])
    print(f"{clients} clients, {len(latencies):,} requests, {len(wrong)} wrong: {rate:.1f} a second")
    print(f"  latency in ms: median {median:.0f}, 95% {slow:.0f}, 99% {slowest:.0f}")
    print(f"  MB after each fifth: {', '.join(f'{each:.0f}' for each in megabytes)}", flush=True)
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", type=Path, required=True, help="a folder of checkpoints")
    parser.add_argument("--src", type=Path, required=True, help="source lines")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--requests", type=int, default=5000)
    options = parser.parse_args()
    flags = ["-config", CONFIG, "-model", *sorted(options.models.glob("*.pt")), "--post_ensemble"]
    expected = subprocess.check_output([*OURS, "translate", *flags, "-src", options.src, "-output", "-"])
    pairs = list(zip(read_lines(options.src), expected.decode().split("\n"), strict=False))
    with psutil.Popen([*OURS, "serve", *flags, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stderr if line.startswith("serving on")).split()[-1]
            port = urlsplit(url).port or 0
            alone = load(server, port, pairs, 1, max(1, options.requests // 10))
            together = load(server, port, pairs, options.clients, options.requests)
        finally:
            server.terminate()
    print(f"{together / alone:.1f} times the throughput of one client")


if __name__ == "__main__":
    main()
