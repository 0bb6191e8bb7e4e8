#!/usr/bin/env python3
"""What each way to use the checkpoints gains on the Gigaword test set, against the time that it takes.

Members and selectors are chosen on the validation lines. The gains are over the member that is best on
the test set, which flatters that member.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure
from timing import PAPER_FLAGS, run

from onmt_postens import score
from onmt_postens.files.lines import read_lines
from onmt_postens.training.archive import SPLITS

COMMAND = [sys.executable, "-m", "onmt_postens"]
KEPT = (1, 2, 3, 4)
BEST, POST_COS_B, LEARNED, STUDENT = "Best member", "PostCosB", "Learned selector", "Distilled student"
_MARKERS = {BEST: "s", POST_COS_B: "^", LEARNED: "o", STUDENT: "D"}


class Result(NamedTuple):
    way: str
    models: int
    seconds: float
    rouge1: float
    rouge2: float


def results(data: Path, models: list[Path], student: Path | None, folder: Path) -> Iterator[Result]:
    valid_source, valid_reference = (data / name for name in SPLITS["valid"])
    test_source, test_reference = (data / name for name in SPLITS["test"])
    output, details, selector = folder / "out.txt", folder / "valid.jsonl", folder / "selector.json"
    translate = [*COMMAND, "translate", "-output", output, "--workers", 1, "--devices", "cpu"]

    def tested(way: str, count: int, *flags: object, rounds: int = 3) -> Result:
        seconds = [run([*translate, "-src", test_source, *flags], threads=1).seconds for _ in range(rounds)]
        scores = score(read_lines(output), read_lines(test_reference))
        return Result(way, count, statistics.median(seconds), scores["rouge1"], scores["rouge2"])

    checkpoints = [*PAPER_FLAGS, "-model"]
    best = max(models, key=lambda model: tested(BEST, 1, *checkpoints, model, rounds=1).rouge1)
    yield tested(BEST, 1, *checkpoints, best)
    ensemble = [*checkpoints, *models, "--post_ensemble"]
    yield tested(POST_COS_B, len(models), *ensemble)
    pooled = [*ensemble, "--pool_size", 5]
    run([*translate, "-src", valid_source, *pooled, "--details", details], threads=1)
    learn = [
        *COMMAND,
        "learn",
        details,
        "--src",
        valid_source,
        "--ref",
        valid_reference,
        "--output",
        selector,
    ]
    for count in (*(count for count in KEPT if count < len(models)), len(models)):
        run([*learn, *(["--keep", count] if count < len(models) else [])], threads=1)
        yield tested(LEARNED, count, *pooled, "--selector", selector)
    if student:
        yield tested(STUDENT, 1, "-model", student)


def draw(found: list[Result], path: Path) -> None:
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cost", "font.size": 10}):
        figure = Figure(figsize=(6.4, 2.7), layout="constrained")
        axes = figure.subplots()
        for way in dict.fromkeys(result.way for result in found):
            own = [result for result in found if result.way == way]
            points = [(result.seconds, result.rouge1 - found[0].rouge1) for result in own]
            axes.plot(*zip(*points, strict=True), marker=_MARKERS[way], label=way)
            for result, point in zip(own, points, strict=True):
                axes.annotate(str(result.models), point, (0, 6), textcoords="offset points", ha="center")
        axes.margins(y=0.15)
        axes.set_xlim(left=0)
        axes.set_xlabel("Seconds on one core. Numbers count the models run")
        axes.set_ylabel("ROUGE-1 gained")
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside right center", frameon=False)
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the sumdata folder")
    parser.add_argument("--models", type=Path, required=True, help="a folder of .pt files")
    parser.add_argument("--student", type=Path, help="a student.pt that distill made of those models")
    parser.add_argument("--picture", type=Path, help="draw the results into this .svg file")
    arguments = parser.parse_args()
    found: list[Result] = []
    with tempfile.TemporaryDirectory() as folder:
        models = sorted(arguments.models.glob("*.pt"))
        for result in results(arguments.data, models, arguments.student, Path(folder)):
            found.append(result)
            gains = f"{result.rouge1 - found[0].rouge1:+.2f} / {result.rouge2 - found[0].rouge2:+.2f}"
            row = f"{result.way:18}{result.models:3}{result.seconds:7.1f} s"
            print(f"{row}  {result.rouge1:.2f} / {result.rouge2:.2f}  {gains}", flush=True)
    if arguments.picture:
        draw(found, arguments.picture)


if __name__ == "__main__":
    main()
