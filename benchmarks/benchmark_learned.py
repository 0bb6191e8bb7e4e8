#!/usr/bin/env python3
"""The learned selector by five folds, on the pools with references and on those with people's scores.

DATA holds `data/pools`, `data/rated` and `data/sumdata`, as README.md here says. Each fold runs all of
`learn`, with its own choice of a model, on the other four.
"""

import argparse
import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from onmt_postens import Selection, select_many
from onmt_postens.evaluation.labels import Labels, given_labels, reference_labels
from onmt_postens.evaluation.learning import Learning, learn
from onmt_postens.evaluation.references import LabelledPool, MetricSettings, read_labelled
from onmt_postens.evaluation.scoreboard import Scoreboard
from onmt_postens.evaluation.table_metrics.rouge import RougeMetric
from onmt_postens.files.inputs import InputFiles
from onmt_postens.files.line_pool import line_pool
from onmt_postens.files.lines import read_lines
from onmt_postens.files.score_folder import read_scores
from onmt_postens.files.tables import Column, Table, render
from onmt_postens.scorers.metric import Metric
from onmt_postens.scorers.rouge import F, Rouge
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.selection.learned.cross_validation import folds_of, mean_gain
from onmt_postens.selection.learned.families import BEST_MEMBER
from onmt_postens.selection.learned.rivals import fit_best_member
from onmt_postens.selection.settings import SelectionSettings

GIGAWORD = ("sumdata/Giga/task1_ref0.txt", "sumdata/Giga/input.txt")
#: Each pool's systems, references and source.
POOLS = {
    "Gigaword, 7 strong": ("pools/gigaword-strong/*", *GIGAWORD),
    "Gigaword, all 15": ("pools/gigaword-*/*", *GIGAWORD),
    "XSum, 16 samples": ("pools/xsum-samples/systems/*", "pools/xsum-samples/ref.txt", None),
    "CNN/DM, 25": ("pools/cnndm/systems/*", "pools/cnndm/ref.txt", None),
    "WMT22 de-en, 9": ("pools/wmt22-de-en/systems/*", "pools/wmt22-de-en/ref.*.txt", None),
}
FUSIONS = {
    "": {},
    " --fuse": {"fuse": True},
}
UNLABELLED = ("MajVote", "PostCosB", "PostRouge", "PostChrf")
FEW_LINES, DRAWS = 50, 60

Labelled = tuple[LabelledPool, Labels]


def with_references(data: Path, title: str) -> Labelled:
    systems, references, source = POOLS[title]
    source = source and str(data / source)
    files = InputFiles(sorted(data.glob(systems)), sources=source, references=sorted(data.glob(references)))
    pool = read_labelled(line_pool(files))
    return pool, reference_labels(pool, MetricSettings(RougeSettings()))


def with_ratings(folder: Path) -> Labelled:
    documents = folder / "doc.txt" if (folder / "doc.txt").exists() else None
    files = InputFiles(sorted(folder.glob("systems/*")), sources=folder / "src.txt", documents=documents)
    pool = read_labelled(line_pool(files))
    scores = read_scores(folder / "human", pool.lines, lines_of=lambda path, _: read_lines(path))
    return pool, given_labels(scores, "human", False)


def part(labelled: Labelled, numbers: Sequence[int]) -> Labelled:
    def of(by_line: Any) -> Any:
        return by_line and [by_line[number] for number in numbers]

    pool, labels = labelled
    pool = dataclasses.replace(pool, references=[(name, of(lines)) for name, lines in pool.references])
    return (
        dataclasses.replace(
            pool, lines=of(pool.lines), sources=of(pool.sources), documents=of(pool.documents)
        ),
        dataclasses.replace(labels, scores=of(labels.scores), references=of(labels.references)),
    )


def document_numbers(pool: LabelledPool) -> np.ndarray:
    return np.unique(pool.documents or range(len(pool.lines)), return_inverse=True)[1]


def five_folds(labelled: Labelled, **options: Any) -> Iterator[tuple[Learning, np.ndarray]]:
    """What was learned without each fold, and the fold's lines."""
    folds = folds_of(document_numbers(labelled[0]).tolist())
    for fold in np.unique(folds):
        learning = learn(*part(labelled, np.flatnonzero(folds != fold)), SelectionSettings(**options))
        yield learning, np.flatnonzero(folds == fold)


def selected(learning: Learning, pool: LabelledPool, **options: Any) -> list[Selection]:
    return select_many(pool.lines, sources=pool.sources, selector=learning.selector, **options)


def best_member(learning: Learning) -> int:
    return fit_best_member(learning.examples, len(learning.selector.setting.members)).best


def labels_of(selections: Sequence[Selection], labels: Labels) -> np.ndarray:
    return np.array([scores[each.index] for each, scores in zip(selections, labels.scores, strict=True)])


def held_out_texts(
    labelled: Labelled, fusions: Sequence[str] = ("",)
) -> tuple[dict[str, list[str]], Counter[str]]:
    """By row, each line's output; and how often each family was kept."""
    pool = labelled[0]
    rows: dict[str, list[str]] = {
        "Best system": [],
        "PostCosB": [each.text for each in select_many(pool.lines)],
    }
    kept: Counter[str] = Counter()
    for learning, lines in five_folds(labelled):  # Without documents, the folds come in the lines' order.
        held, _ = part(labelled, lines)
        kept[learning.choice.family] += 1
        rows["Best system"] += [line[best_member(learning)].text for line in held.lines]
        for flags in fusions:
            texts = [each.text for each in selected(learning, held, **FUSIONS[flags])]
            rows.setdefault(f"--selector{flags}", []).extend(texts)
    return rows, kept


def held_out_ratings(labelled: Labelled, **options: Any) -> tuple[np.ndarray, np.ndarray, Counter[str]]:
    """Each line's score under the selector, and under the member that is best on the other folds."""
    ours, best = np.empty((2, len(labelled[0].lines)))
    kept: Counter[str] = Counter()
    for learning, lines in five_folds(labelled, **options):
        held, labels = part(labelled, lines)
        kept[learning.choice.family] += 1
        used = options if learning.selector.setting.needs.source else {}
        ours[lines] = labels_of(selected(learning, held, **used), labels)
        best[lines] = np.array(labels.scores)[:, best_member(learning)]
    return ours, best, kept


def reference_rows(data: Path) -> Iterator[dict[str, Any]]:
    for title in POOLS:
        labelled = with_references(data, title)
        references = [lines for _, lines in labelled[0].references]
        board, chrf = Scoreboard(RougeMetric(Rouge(references))), Metric("chrf", references)
        rows, kept = held_out_texts(labelled, list(FUSIONS))
        record = {"Pool": title}
        for name, texts in rows.items():
            row = board.row(name, texts)
            first, second = 100 * row.scores[:, :2, F].mean(axis=0)
            record[name] = f"{first:.2f} / {second:.2f} / {chrf.score(texts):.1f} ({row.lengths.mean():.1f})"
            if "--fuse" in name:
                record[name] += f", {np.mean(np.array(texts) != rows['--selector']):.0%}"
        yield record | {"Kept": _counts(kept)}


def rated_rows(data: Path, pools: str = "*", **options: Any) -> Iterator[dict[str, Any]]:
    for folder in sorted(data.glob(f"rated/{pools}")):
        pool, labels = labelled = with_ratings(folder)
        ours, best, kept = held_out_ratings(labelled, **options)
        scores = {"Mean system": labels.scores, "Best system": best}
        scores |= {method: labels_of(select_many(pool.lines, method), labels) for method in UNLABELLED}
        mean, low, high = mean_gain(ours - best, document_numbers(pool))
        yield {
            "Pool": folder.name,
            **{name: f"{np.mean(own):.2f}" for name, own in (scores | {"--selector": ours}).items()},
            "Over the best": f"{mean:+.4f} ({low:+.4f} to {high:+.4f})",
            "Kept": _counts(kept),
        }


def few_lines(labelled: Labelled, shuffled: bool, draws: int = DRAWS) -> dict[str, Any]:
    """Learns on a few random lines, many times over, and selects on up to 400 others."""
    generator = np.random.default_rng(0)
    results = []
    for _ in range(draws):
        order = generator.permutation(len(labelled[0].lines))
        (pool, labels), (held, truth) = (
            part(labelled, order[:FEW_LINES]),
            part(labelled, order[FEW_LINES:][:400]),
        )
        if shuffled:  # Each member's among its lines, so that the best member stays the best.
            labels = given_labels(list(generator.permuted(labels.scores, axis=0)), "shuffled", False)
        learning = learn(dataclasses.replace(pool, documents=None), labels, SelectionSettings())
        own = [line[best_member(learning)] for line in truth.scores]
        gain = mean_gain(labels_of(selected(learning, held), truth) - own, np.arange(len(own)))
        _, low, high = learning.choice.expected_gain
        results.append(
            (learning.choice.family != BEST_MEMBER, gain.mean, gain.high < 0, low <= gain.mean <= high)
        )
    chose, gains, harmed, covered = np.array(results).T
    return {
        "Kept more than a member": int(chose.sum()),
        "Mean gain": f"{gains.mean():+.2f}",
        "Significant harm": int(harmed.sum()),
        "Of those, covered": int((chose * covered).sum()),
    }


def few_lines_rows(data: Path) -> Iterator[dict[str, Any]]:
    pools = {folder.name: with_ratings(folder) for folder in sorted(data.glob("rated/*"))}
    pools |= {title: with_references(data, title) for title in ("Gigaword, 7 strong", "Gigaword, all 15")}
    for title, labelled in pools.items():
        for shuffled in (False, True):
            yield {
                "Pool": title,
                "Labels": "shuffled" if shuffled else "true",
                **few_lines(labelled, shuffled),
            }


def _counts(kept: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in kept.most_common())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("table", choices=("references", "ratings", "few_lines"))
    parser.add_argument("--sentence_model", help="for ratings: add its kernel to the features")
    parser.add_argument("--utility", action="append", help="for ratings: add its scores too")
    parser.add_argument("--speed", help="of those utilities")
    parser.add_argument("--pools", default="*", metavar="GLOB", help="for ratings: only these")
    options = parser.parse_args()
    data = options.data / "data"
    if options.table == "ratings":
        models = {name: getattr(options, name) for name in ("sentence_model", "utility", "speed")}
        rows = list(rated_rows(data, options.pools, **models))
    else:
        rows = list(reference_rows(data) if options.table == "references" else few_lines_rows(data))
    print(render(Table([Column(key, key) for key in rows[0]], rows), "markdown"))


if __name__ == "__main__":
    main()
