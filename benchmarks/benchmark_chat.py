#!/usr/bin/env python3
"""What `onmt_postens serve` adds to the wait for a mock endpoint that takes a second.

The same clients ask the mock directly, and then through `serve` with more and more members. All start
together, and each asks again as soon as it is answered. Everything runs on 127.0.0.1.
"""

import argparse
import asyncio
import http.client
import json
import os
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
from benchmark_serve import PROJECT, serving

TEXT = "Let us take this step by step. " * 30 + "The answer is 12."
REPLY = json.dumps({"choices": [{"message": {"content": TEXT}, "finish_reason": "stop"}]}).encode()


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
    await asyncio.sleep(1)
    writer.write(
        b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%b" % (len(REPLY), REPLY)
    )
    writer.close()


def start_mock() -> int:
    """Its port."""
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(answer, "127.0.0.1", 0, backlog=1024))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return server.sockets[0].getsockname()[1]


def latencies(port: int, clients: int, rounds: int) -> np.ndarray:
    """In milliseconds."""

    def client(number: int) -> list[float]:
        waits = []
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            for turn in range(rounds):
                # No two are alike, so that no reply is reused.
                body = {"model": "m", "messages": [{"role": "user", "content": f"{number} + {turn}?"}]}
                sent = time.perf_counter()
                connection.request("POST", "/v1/chat/completions", json.dumps(body).encode())
                assert json.load(connection.getresponse())["choices"][0]["message"]["content"] == TEXT
                waits.append(1000 * (time.perf_counter() - sent))
        return waits

    with ThreadPoolExecutor(clients) as pool:
        return np.concatenate(list(pool.map(client, range(clients))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--members", type=int, nargs="+", default=[1, 3, 7])
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    mock = start_mock()
    direct = np.median(latencies(mock, options.clients, options.rounds))
    print(f"Asked directly, the median is {direct:.0f} ms.")
    print("| Members | Median, ms | Added | 95%, ms | CPU ms a request | Load average |")
    for count in options.members:
        entries = [{"openai": f"http://127.0.0.1:{mock}/v1", "model": f"m{each}"} for each in range(count)]
        with tempfile.TemporaryDirectory() as folder:
            (members := Path(folder, "members.yaml")).write_text(json.dumps(entries))
            with serving(PROJECT, ["--members", members, "--answers"]) as (server, port):
                before = sum(server.cpu_times()[:2])
                waits = latencies(port, options.clients, options.rounds)
                work = 1000 * (sum(server.cpu_times()[:2]) - before) / len(waits)
        median, slow = np.percentile(waits, [50, 95])
        cells = (
            f"{median:.0f} | {median / direct - 1:.1%} | {slow:.0f} | {work:.1f} | {os.getloadavg()[0]:.1f}"
        )
        print(f"| {count} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
