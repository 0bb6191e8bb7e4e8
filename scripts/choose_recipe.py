#!/usr/bin/env python3
"""Chooses settings for PostCosB, EnsSum and a learned selector on the validation set, then tests each once.

Short outputs lose ROUGE to length alone, so the two baselines get their own best length settings.
Every choice maximises the sum of ROUGE-1 and ROUGE-2.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onmt_postens import Ensemble
from onmt_postens.candidates import Candidates
from onmt_postens.evaluation.labels import reference_labels
from onmt_postens.evaluation.learning import learn
from onmt_postens.evaluation.references import LabelledPool, MetricSettings
from onmt_postens.evaluation.scoreboard import Scoreboard
from onmt_postens.evaluation.table_metrics.rouge import RougeMetric
from onmt_postens.files.lines import read_lines
from onmt_postens.files.tables import render
from onmt_postens.scorers.metric import Metric
from onmt_postens.scorers.rouge import F, Rouge
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.selection.learned.selector_file import SelectorFile
from onmt_postens.selection.settings import SelectionSettings
from onmt_postens.training.archive import SPLITS

Settings = dict[str, Any]

PAPER = {"beam_size": 5, "max_length": 100, "max_length_ratio": 0, "replace_unk": True}
LENGTHS = [
    {"length_penalty": penalty, "alpha": alpha, "min_length": least}
    for (penalty, alpha), least in itertools.product([("none", 1), ("avg", 1), ("avg", 2)], (0, 7, 8, 9))
]
SMALL_POOL = {"pool_size": 5}
POOLS = [
    SMALL_POOL,
    {"beam_size": 20, "pool_size": 20},
    {"beam_size": 20, "pool_size": 20, "length_penalty": "avg", "min_length": 7},
]


def translate(models: list[Path], settings: Settings, sources: list[str]) -> list[str]:
    with Ensemble(models, **PAPER | settings) as ensemble:
        return ensemble.translate(sources)


def baseline_trials(
    method: str, models: list[Path], sources: list[str]
) -> Iterator[tuple[Settings, list[str]]]:
    for lengths in LENGTHS:
        yield {"method": method} | lengths, translate(models, {"method": method} | lengths, sources)


def candidates(models: list[Path], settings: Settings, sources: list[str]) -> Candidates:
    with Ensemble(models, **PAPER | settings | {"fuse": False}) as ensemble:
        return ensemble.candidates(sources)


def learned(lines: Candidates, sources: list[str], references: list[str]) -> SelectorFile:
    pool = LabelledPool(lines, [("the references", references)], sources, ())
    labels = reference_labels(pool, MetricSettings(RougeSettings()))
    return learn(pool, labels, SelectionSettings()).selector


def recipe_trials(
    models: list[Path], sources: list[str], references: list[str]
) -> Iterator[tuple[Settings, list[str]]]:
    """Each half of the lines gets the selector that was learned on the other."""
    halves = slice(len(sources) // 2), slice(len(sources) // 2, None)
    for pool in POOLS:
        lines = candidates(models, pool, sources)
        selectors = [learned(lines[half], sources[half], references[half]) for half in reversed(halves)]
        for settings in (pool, pool | {"fuse": True}):
            outputs = []
            for half, selector in zip(halves, selectors, strict=True):
                with Ensemble(models, **PAPER | settings, selector=selector) as ensemble:
                    outputs += [each.text for each in ensemble.select(lines[half], sources[half])]
            yield settings, outputs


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
    chosen["Learned, small pool"] = SMALL_POOL
    chosen["Recipe"] = best(recipe_trials(models, sources, references), rouge)
    selectors = {
        name: {"selector": learned(candidates(models, settings, sources), sources, references)}
        for name, settings in chosen.items()
        if "pool_size" in settings
    }

    sources, references = (list(read_lines(options.data / name)) for name in SPLITS["test"])
    board, chrf = Scoreboard(RougeMetric(Rouge([references]))), Metric("chrf", [references])
    print("\nTest:")
    rows = []
    for name, settings in chosen.items():
        outputs = translate(models, settings | selectors.get(name, {}), sources)
        rows.append(board.row(name, outputs))
        print(f"  {name}: {settings}, chrF {chrf.score(outputs):.1f}", flush=True)
    for baseline in ("PostCosB", "EnsSum"):
        print("", render(board.summarise(rows, baseline)), sep="\n", end="")


if __name__ == "__main__":
    main()
