"""Times commands in turn, for the decoding benchmarks."""

import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import psutil

STOCK = [sys.executable, "-m", "onmt.bin.translate"]
PAPER_FLAGS = "-beam_size 5 -max_length_ratio 0 -length_penalty none".split()


class Run(NamedTuple):
    seconds: float
    #: Of the largest process.
    peak_mb: float
    log: str


def run(command: Sequence[object], threads: int) -> Run:
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads), "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    with tempfile.TemporaryFile("w+") as log:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment)
        while True:
            try:
                status = process.wait(0.1)
                break
            except psutil.TimeoutExpired:
                peak = max(peak, _largest_resident(process))
        seconds = time.perf_counter() - started
        log.seek(0)
        if status:
            sys.exit(log.read())
        return Run(seconds, peak / 1e6, log.read())


def decoding(command: Sequence[object], threads: int) -> Run:
    """With the command's own count of its time, in -report_time's words. It leaves out the start-up."""
    found = run(command, threads)
    return found._replace(seconds=float(re.findall(r"Total translation time \(s\): ([\d.]+)", found.log)[0]))


def compare(title: str, cases: dict[str, Callable[[], Run]], rounds: int) -> None:
    """Prints each case's median time, its range, and its speed against the first case's."""
    results = [{name: case() for name, case in cases.items()} for _ in range(rounds)]
    times = {name: [each[name].seconds for each in results] for name in cases}
    baseline = statistics.median(next(iter(times.values())))
    print(f"\n{title}")
    for name, seconds in times.items():
        median, peak = statistics.median(seconds), max(each[name].peak_mb for each in results)
        spread = f"({min(seconds):.2f} to {max(seconds):.2f})"
        print(f"  {name:<34}{median:8.2f} s {spread:<18}{baseline / median:6.2f}x {peak:7.0f} MB", flush=True)


def _largest_resident(process: psutil.Process) -> int:
    try:
        return max(each.memory_info().rss for each in [process, *process.children()])
    except psutil.Error:
        return 0
