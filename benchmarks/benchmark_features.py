"""CPU time and peak memory of each feature through each interface, beside an earlier release and peers.

    mkdir release && git archive 7219947 | tar x -C release
    python -m benchmarks.benchmark_features ../shared --release release [--only REGEX]

All runs on one thread. A command's time holds its start-up; Python's and the service's do not.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.feature_inputs import write_inputs
from tests.servers import listening_port

METHODS = "PostCosB PostVmfB MajVote LexRank PostRouge PostChrf PostBleu".split()
KINDS = ("headlines", "summaries", "Chinese")
#: Runs in an input's folder. Peers are slow, so they get the first `lines // share` and are scaled up.
IN_PYTHON = """
import glob, sys, time, fastchrf, sacrebleu, onmt_postens as ours
from rouge_score.rouge_scorer import RougeScorer
read = lambda path: open(path).read().split("\\n")[:-1]
every = list(map(list, zip(*map(read, sorted(glob.glob("s*.txt"))))))
bleu = sacrebleu.BLEU(effective_order=True)
rouge = RougeScorer(["rouge1", "rouge2", "rougeL"], use_stemmer=True)
code, share = sys.argv[1], int(sys.argv[2])
for count in (min(25, len(every) // 20 + 1) if "learn" not in code else 25, max(len(every) // share, 1)):
    lines, references, started = every[:count], read("ref")[:count], time.process_time()
    eval(code)
print((time.process_time() - started) * len(every) / count)
"""
CHRF = ("fastchrf", "fastchrf.pairwise_chrf(lines, lines)", 1)
BLEU = ("sacrebleu", "[bleu.sentence_score(a, [b]) for line in lines for a in line for b in line]", 20)
ROUGE = ("rouge-score", "[rouge.score(r, a) for r, line in zip(references, lines) for a in line]", 10)


class Job(NamedTuple):
    input: str
    #: "command" with its arguments, "Python" with an expression, or "service" with a method.
    interface: str
    work: str
    #: Its name, its command or expression, and the share of the lines that it gets.
    peer: tuple[str, str, int] | None = None


def jobs(data: Path) -> Iterator[Job]:
    for command in ("select s*.txt", "score s*.txt --ref ref", "compare s*.txt --ref ref"):
        yield Job("tiny", "command", command)
    for kind in KINDS:
        for method in METHODS:
            yield Job(kind, "Python", f"ours.select_many(lines, '{method}')")
        yield Job(kind, "Python", "ours.select_many(lines, fuse=True)")
        yield Job(
            kind,
            "Python",
            "ours.score(dict(enumerate(zip(*lines))), references)",
            ROUGE if kind != "Chinese" else None,
        )
        yield Job(kind, "command", "compare s*.txt --ref ref --report OUT.html")
        yield Job(kind, "command", "learn s*.txt --ref ref --output OUT.json")
    for size in (9, 64, 256):
        yield Job(f"TED x {size}", "Python", "ours.select_many(lines, 'PostChrf')", CHRF)
        yield Job(
            f"TED x {size}", "Python", "ours.select_many(lines, 'PostBleu')", BLEU if size < 256 else None
        )
    for utility in ("chrf++", "wer", "bleu"):
        yield Job("TED x 9", "Python", f"ours.select_many(lines, utility='{utility}')")
    yield Job("TED x 64", "Python", "ours.select_many(lines[:1], utility='ter')")
    for method in ("PostCosB", "PostChrf"):
        yield Job("TED x 9", "service", method)
        yield Job("10 x headlines", "command", f"select s*.txt --method {method}")
    yield Job("headlines", "command", "select s*.txt")
    yield Job("10 x headlines", "command", "select lists.jsonl")
    for records in ("csv", "tsv", "json", "jsonl.gz"):
        fields = ",".join(f"s{number:03}" for number in range(7))
        yield Job(
            "10 x headlines", "command", f"select records.{records} --id_field id --text_field {fields}"
        )
    yield Job("10 x as long", "Python", "ours.select_many(lines, fuse=True)")
    sacrebleu = ("sacrebleu", f"{sys.executable} -m sacrebleu ref -i s*.txt -m bleu chrf", 1)
    for name in ("WMT22", "TED x 9", "Chinese"):
        yield Job(
            name, "command", "score s*.txt --ref ref --bleu --chrf", sacrebleu if name != "Chinese" else None
        )
    yield Job("WMT22", "command", "compare s*.txt --ref ref --metric chrf --bleu --report OUT.html")
    yield Job("headlines", "command", "compare s*.txt --ref ref")
    yield Job("headlines", "command", "compare s*.txt")
    yield Job("headlines", "command", "tune s*.txt --ref ref --output OUT.json")
    yield Job("tiny", "command", f"select {data}/answers/math-l5/* --answers")


def timed(command: list[str], folder: Path, tree: Path) -> tuple[float, float, str] | None:
    """CPU seconds, peak megabytes and the output; None if it fails, as a release that lacks it does."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=environment(tree), stdout=output, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        return None if status else (usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000, output.read())


def environment(tree: Path) -> dict[str, str]:
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
    return {**os.environ, **threads, "PYTHONPATH": str(tree), "PYTHONDONTWRITEBYTECODE": ""}


def measured(interface: str, work: str, folder: Path, tree: Path, share: int = 1) -> tuple[float, str] | None:
    if interface == "service":
        return served(work, folder, tree), ""
    if interface == "Python":
        found = timed([sys.executable, "-c", IN_PYTHON, work, str(share)], folder, tree)
        return found and (float(found[2]), "")
    for earlier in folder.glob("OUT.*"):
        earlier.unlink()
    found = timed(["sh", "-c", f"exec {work}"], folder, tree)
    return found and (found[0], f" ({found[1]:.0f} MB)")


def served(method: str, folder: Path, tree: Path) -> float:
    lines = list(map(json.loads, (folder / "lists.jsonl").read_text().splitlines()))
    command = [sys.executable, "-m", "onmt_postens", "serve", "--port", "0"]
    with psutil.Popen(command, cwd=folder, env=environment(tree), stderr=subprocess.DEVNULL) as server:
        try:
            url = f"http://127.0.0.1:{listening_port(server)}/translator/select"
            for some in (lines[:5], lines):
                started, body = sum(server.cpu_times()[:2]), {"lines": some, "method": method}
                urllib.request.urlopen(url, json.dumps(body).encode()).read()
            return sum(server.cpu_times()[:2]) - started
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--release", type=Path, help="a checkout of an earlier one")
    parser.add_argument("--only", default="", metavar="REGEX", help="of a row's first three cells")
    options = parser.parse_args()
    data, here = options.shared.resolve() / "data", Path(__file__).resolve().parents[1]
    print("| Input | Interface | Work | CPU seconds | The release | A peer |\n|---|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as root:
        with ProcessPoolExecutor(1) as other:  # A child's peak memory starts from its parent's.
            other.submit(write_inputs, data, Path(root)).result()
        for job in jobs(data):
            if not re.search(options.only, title := " | ".join(job[:3])):
                continue
            folder = Path(root, job.input)
            work = f"{sys.executable} -m onmt_postens {job.work}" if job.interface == "command" else job.work
            if not (ours := measured(job.interface, work, folder, here)):
                sys.exit(f"{title} failed")
            release = options.release and measured(job.interface, work, folder, options.release.resolve())
            peer = job.peer and measured(job.interface, job.peer[1], folder, here, job.peer[2])
            rival = job.peer[0] if peer else ""
            cells = [
                f"{each[0]:.2f}{each[1]}, {each[0] / ours[0]:.1f}×" if each else ""
                for each in (release, peer)
            ]
            print(
                f"| {title} | {ours[0]:.3f}{ours[1]} | {cells[0]} | {rival} {cells[1]} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
