#!/usr/bin/env python3
"""Chooses settings for PostCosB, EnsSum and our best recipe on the validation set, then tests each once.

Short outputs lose ROUGE to length alone, so the two baselines get their own best length settings.
Every choice maximises the sum of ROUGE-1 and ROUGE-2.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onmt_postens import Ensemble, select_many
from onmt_postens.evaluation.scoreboard import Scoreboard
from onmt_postens.files.lines import read_lines
from onmt_postens.files.tables import render
from onmt_postens.metrics.rouge import F, Rouge
from onmt_postens.training.archive import SPLITS

Settings = dict[str, Any]

PAPER = {"beam_size": 5, "max_length": 100, "max_length_ratio": 0, "replace_unk": True}
LENGTHS = [
    {"length_penalty": penalty, "alpha": alpha, "min_length": least}
    for (penalty, alpha), least in itertools.product([("none", 1), ("avg", 1), ("avg", 2)], (0, 7, 8, 9))
]
POOLS = [
    {"length_penalty": "avg", "min_length": least, "beam_size": size, "pool_size": size}
    for size, least in itertools.product((10, 20), (0, 7, 8))
]
SELECTIONS = [{"method": "PostRouge"}, *({"fuse": True, "f_beta": beta} for beta in (1, 1.2, 1.4))]


def translate(models: list[Path], settings: Settings, sources: list[str]) -> list[str]:
    with Ensemble(models, **PAPER | settings) as ensemble:
        return ensemble.translate(sources)


def baseline_trials(
    method: str, models: list[Path], sources: list[str]
) -> Iterator[tuple[Settings, list[str]]]:
    for lengths in LENGTHS:
        yield {"method": method} | lengths, translate(models, {"method": method} | lengths, sources)


def recipe_trials(models: list[Path], sources: list[str]) -> Iterator[tuple[Settings, list[str]]]:
    for pool in POOLS:
        with Ensemble(models, **PAPER | pool) as ensemble:
            lines = ensemble.candidates(sources)
        for selection in SELECTIONS:
            yield pool | selection, [each.text for each in select_many(lines, **selection)]


def best(trials: Iterator[tuple[Settings, list[str]]], rouge: Rouge) -> Settings:
    scored = []
    for settings, outputs in trials:
        first, second = 100 * rouge.score(outputs)[:, :2, F].mean(axis=0)
        print(f"  {first:.2f} / {second:.2f}  {settings}", flush=True)
        scored.append((first + second, settings))
    return max(scored, key=lambda trial: trial[0])[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the unpacked sumdata folder")
    parser.add_argument("--models", type=Path, required=True, help="a folder of checkpoints")
    parser.add_argument("--lines", type=int, default=1000, help="validation lines to use (default: 1000)")
    options = parser.parse_args()
    models = sorted(options.models.glob("*.pt"))

    sources, references = (list(read_lines(options.data / name))[: options.lines] for name in SPLITS["valid"])
    rouge = Rouge([references])
    print("Validation, ROUGE-1 / ROUGE-2:")
    chosen = {name: best(baseline_trials(name, models, sources), rouge) for name in ("PostCosB", "EnsSum")}
    chosen["Recipe"] = best(recipe_trials(models, sources), rouge)

    sources, references = (list(read_lines(options.data / name)) for name in SPLITS["test"])
    board = Scoreboard(Rouge([references]))
    rows = [board.row(name, translate(models, settings, sources)) for name, settings in chosen.items()]
    print("\nTest:", *(f"{name}: {settings}" for name, settings in chosen.items()), sep="\n")
    for baseline in ("PostCosB", "EnsSum"):
        print("", render(board.summarise(rows, baseline)), sep="\n", end="")


if __name__ == "__main__":
    main()
