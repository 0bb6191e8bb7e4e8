#!/usr/bin/env python3
"""Times whole commands against the stock onmt_translate, in turn and on all cores.

  paper        ten members of the paper's size, with random weights, against one stock run
  checkpoints  real checkpoints, against one stock run for each

Run it on an idle machine.
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from random_models import SHAPES, write_random_checkpoint
from timing import PAPER_FLAGS, STOCK, Run, compare, decoding, run

from onmt_postens.decoder.capacity import usable_cores
from onmt_postens.files.lines import read_lines

OURS = [sys.executable, "-m", "onmt_postens", "translate"]
BATCH_SIZES = (8, 16, 32, 64, 128, 256)


def best_batch_size(command: Sequence[object], threads: int) -> int:
    def timed(size: int) -> float:
        return decoding([*command, "-batch_size", size, "-report_time"], threads).seconds

    times = {size: timed(size) for size in BATCH_SIZES}
    while (largest := max(times)) == min(times, key=times.__getitem__) and largest < 2048:
        times[2 * largest] = timed(2 * largest)
    print("stock decoding by batch size:", ", ".join(f"{size}: {times[size]} s" for size in times))
    return min(times, key=times.__getitem__)


def paper(options: argparse.Namespace, folder: Path) -> None:
    shape, model, sources, cores = (
        SHAPES["lstm"],
        folder / "random.pt",
        folder / "sources.txt",
        usable_cores(),
    )
    write_random_checkpoint(model, shape, options.data)
    lines = list(read_lines(options.data / "Giga/input.txt"))[: options.lines]
    sources.write_text("".join(f"{line}\n" for line in lines))
    flags = [*PAPER_FLAGS, *shape.length_flags(), "-src", sources, "-output", folder / "out.txt"]
    stock = [*STOCK, *flags, "-model", model]
    batch_size = options.batch_size or best_batch_size(stock, cores)
    members = [folder / f"member{number}.pt" for number in range(10)]
    for member in members:
        member.hardlink_to(model)  # A symbolic link would count once.
    ten = [*OURS, *flags, "-model", *members, "--post_ensemble", "--speed", "fast"]
    cases = {
        f"stock, one model, batch {batch_size}": lambda: run([*stock, "-batch_size", batch_size], cores),
        f"ten members, fast, {cores} workers": lambda: run([*ten, "--workers", cores], cores),
        "ten members, fast, 1 worker": lambda: run([*ten, "--workers", 1], cores),
    }
    compare(f"Whole commands on {cores} cores, {len(lines)} lines", cases, options.rounds)


def checkpoints(options: argparse.Namespace, folder: Path) -> None:
    models, cores = sorted(options.models.glob("*.pt")), usable_cores()
    flags = [*PAPER_FLAGS, "-max_length", 100, "-src", options.data / "Giga/input.txt"]
    flags += ["-output", folder / "out"]
    batch_size = options.batch_size or best_batch_size([*STOCK, *flags, "-model", models[0]], cores)

    def stock() -> Run:
        runs = [run([*STOCK, *flags, "-model", model, "-batch_size", batch_size], cores) for model in models]
        return Run(sum(each.seconds for each in runs), max(each.peak_mb for each in runs), "")

    ours = [*OURS, *flags, "-model", *models, "--post_ensemble"]
    cases = {
        f"stock, batch {batch_size}, {len(models)} runs": stock,
        f"exact, {cores} workers": lambda: run([*ours, "--workers", cores], cores),
        "exact, 1 worker": lambda: run([*ours, "--workers", 1], cores),
        f"fast, {cores} workers": lambda: run([*ours, "--workers", cores, "--speed", "fast"], cores),
    }
    compare(f"Whole commands on {cores} cores, {len(models)} checkpoints", cases, options.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", choices=("paper", "checkpoints"))
    parser.add_argument("--data", type=Path, required=True, help="the unpacked sumdata folder")
    parser.add_argument("--models", type=Path, help="a folder of checkpoints, for the second case")
    parser.add_argument("--lines", type=int, default=1951, help="test lines, for the first case")
    parser.add_argument("--batch_size", type=int, help="the stock command's; by default the best is found")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.case == "checkpoints" and not (options.models and any(options.models.glob("*.pt"))):
        parser.error("checkpoints needs --models, a folder of .pt files")
    with tempfile.TemporaryDirectory() as folder:
        {"paper": paper, "checkpoints": checkpoints}[options.case](options, Path(folder))


if __name__ == "__main__":
    main()
