"""Time `onmt_postens score` beside ROUGE-1.5.5.pl and Google's rouge-score on the same files.

    python benchmarks/benchmark_score.py FILE... --ref REF

Each is a whole process that computes stemmed ROUGE-1, -2 and -L, start-up included. The Perl script is timed
at its fastest: its input files are written beforehand and its bootstrap is cut from 1,000 resamples to 2.
Needs `pip install rouge-metric rouge-score`, and Perl with XML::Parser.
"""

import argparse
import json
import os
import platform
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from onmt_postens.files.lines import aligned_lines
from onmt_postens.scorers.script import find_script, prepare_data

ROUGE_SCORE = """
import sys
from rouge_score.rouge_scorer import RougeScorer
scorer = RougeScorer(["rouge1", "rouge2", "rougeL"], use_stemmer=True)
references, *systems = (open(path, encoding="utf-8", newline="\\n").readlines() for path in sys.argv[1:])
scores = [scorer.score(*pair)["rouge1"].fmeasure for lines in systems for pair in zip(references, lines)]
print(100 * sum(scores) / len(scores))
"""


def timed(command: list[str], folder: Path | None = None) -> tuple[float, float, str]:
    """CPU seconds, wall seconds and standard output."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    after, wall = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{command[0]} failed: {done.stderr[-500:]}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, wall, done.stdout


def time_ours(files: list[str], reference: str) -> tuple[float, float, float]:
    command = [sys.executable, "-m", "onmt_postens", "score", *files, "--ref", reference, "--json"]
    cpu, wall, printed = sorted(timed(command) for _ in range(5))[2]
    return cpu, wall, statistics.mean(row["rouge1"] for row in json.loads(printed))


def time_perl(lines: list[tuple[str, ...]]) -> tuple[float, float, float]:
    """`lines` holds each line's reference and then its outputs."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prepare_data(folder)
        with open(folder / "pairs", "w") as pairs:
            for number, texts in enumerate(lines):
                for index, text in enumerate(texts):
                    (folder / f"{number}.{index}").write_text(text, encoding="utf-8")
                pairs.writelines(f"{number}.{index} {number}.0\n" for index in range(1, len(texts)))
        options = ["-e", ".", "-n", "2", "-m", "-r", "2", "-d", "-z", "SPL", "pairs"]
        cpu, wall, printed = timed(["perl", str(find_script()), *options], folder)
    return cpu, wall, 100 * statistics.mean(map(float, re.findall(r"ROUGE-1 Eval .* F:(\S+)", printed)))


def time_rouge_score(files: list[str], reference: str) -> tuple[float, float, float]:
    cpu, wall, printed = timed([sys.executable, "-c", ROUGE_SCORE, reference, *files])
    return cpu, wall, float(printed)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", metavar="FILE", help="plain UTF-8 output files")
    parser.add_argument("--ref", required=True)
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    lines = list(aligned_lines([options.ref, *options.files]))
    print(
        f"{len(lines) * len(options.files):,} outputs; {platform.machine()}, {os.cpu_count()} cores, one used"
    )
    results = {
        "onmt_postens score (median of 5)": time_ours(options.files, options.ref),
        "ROUGE-1.5.5.pl": time_perl(lines),
        "rouge-score": time_rouge_score(options.files, options.ref),
    }
    ours = next(iter(results.values()))[0]
    print(f"{'':34}{'CPU s':>8}{'wall s':>8}{'CPU / ours':>12}{'ROUGE-1':>9}")
    for name, (cpu, wall, rouge1) in results.items():
        print(f"{name:34}{cpu:8.2f}{wall:8.2f}{cpu / ours:12.1f}{rouge1:9.3f}")


if __name__ == "__main__":
    main()
