#!/usr/bin/env python3
"""Time and memory of `onmt_translate --post_ensemble` as members and lines grow.

  members  128 members against 8, each a given checkpoint with a little noise on its weights
  lines    100,000 source lines against 10,000, with three members and --candidates_dir

Memory is the peak of the resident sizes of the command and its workers together.
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from onmt_postens.files.lines import read_lines

CONFIG = Path(__file__).resolve().parents[1] / "configs/gigaword/translate.yaml"
TRANSLATE = [sys.executable, "-m", "onmt_postens", "translate", "-config", CONFIG, "--post_ensemble"]


def compare(cases: dict[str, Sequence[object]], output: Path) -> None:
    first = None
    for name, flags in cases.items():
        started, peak = time.perf_counter(), 0.0
        process = psutil.Popen(list(map(str, [*TRANSLATE, "-output", output, *flags])))
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children()]) / 1e6)
            time.sleep(0.1)
        if process.returncode:
            sys.exit(process.returncode)
        seconds = time.perf_counter() - started
        first = first or (seconds, peak)
        print(
            f"{name:>14}{seconds:8.1f} s ({seconds / first[0]:4.1f}x){peak:7.0f} MB ({peak / first[1]:.2f}x)"
        )


def members(models: list[Path], source: Path, folder: Path) -> None:
    import torch

    torch.manual_seed(0)
    copies = [folder / f"member{number:03}.pt" for number in range(128)]
    for copy, model in zip(copies, itertools.cycle(models)):
        content = torch.load(model, weights_only=False)
        for weight in content["model"].values():
            weight += 0.003 * torch.randn_like(weight)
        torch.save(content, copy)
    compare(
        {f"{count} members": ["-src", source, "-model", *copies[:count]] for count in (8, 128)},
        folder / "out",
    )


def lines(models: list[Path], source: Path, folder: Path) -> None:
    cases = {}
    for count in (10_000, 100_000):
        path = folder / f"{count}.txt"
        repeated = itertools.islice(itertools.cycle(read_lines(source)), count)
        path.write_text("".join(f"{line}\n" for line in repeated), encoding="utf-8")
        cases[f"{count:,} lines"] = [
            "-src",
            path,
            "--candidates_dir",
            folder / str(count),
            "-model",
            *models[:3],
        ]
    compare(cases, folder / "out")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", choices=("members", "lines"))
    parser.add_argument("--models", type=Path, required=True, help="a folder of checkpoints that you trust")
    parser.add_argument("--src", type=Path, required=True, help="source lines")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        case = {"members": members, "lines": lines}[options.case]
        case(sorted(options.models.glob("*.pt")), options.src, Path(folder))


if __name__ == "__main__":
    main()
