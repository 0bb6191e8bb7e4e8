#!/usr/bin/env python3
"""Every selection method on every pool, as Markdown, and how well agreement predicts ROUGE.

DATA holds `data/pools`, `data/sumdata`, `models` and `expected`, as benchmarks/README.md describes.
No line is scored with weights that were fitted on it. PostSent needs the `sentence` extra.
"""

import argparse
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from onmt_postens import Candidate, select_many
from onmt_postens.checkpoints.embeddings import target_embeddings
from onmt_postens.evaluation.scoreboard import Pool, Scoreboard
from onmt_postens.evaluation.table_metrics.rouge import RougeMetric
from onmt_postens.files.lines import aligned_lines, read_lines
from onmt_postens.files.tables import Column, Table, render
from onmt_postens.scorers.metric import Metric
from onmt_postens.scorers.rouge import F, Rouge
from onmt_postens.selection.building import build_selector
from onmt_postens.selection.learned.weights import LabelledLines
from onmt_postens.selection.post_ensemble import PostEnsemble
from onmt_postens.selection.settings import SelectionSettings

GIGAWORD = "data/sumdata/Giga/task1_ref0.txt"
#: Each pool's systems and references.
POOLS = {
    "Gigaword, 7 strong": ("data/pools/gigaword-strong/*", GIGAWORD),
    "Gigaword, all 15": ("data/pools/gigaword-*/*", GIGAWORD),
    "Gigaword, 8 checkpoints": ("expected/seed*.txt", GIGAWORD),
    "XSum, 16 samples": ("data/pools/xsum-samples/systems/*", "data/pools/xsum-samples/ref.txt"),
    "CNN/DM, 25": ("data/pools/cnndm/systems/*", "data/pools/cnndm/ref.txt"),
    "WMT22 de-en, 9": ("data/pools/wmt22-de-en/systems/*", "data/pools/wmt22-de-en/ref.*.txt"),
}
SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def best_texts(pool: Pool, **settings: Any) -> list[str]:
    return build_selector(SelectionSettings(**settings)).best_texts(pool)


def held_out_weights(pool: Pool, board: Scoreboard) -> list[tuple[Pool, dict[str, float]]]:
    """The first 200 lines with weights from the next 200, and the rest with weights from the first."""
    size = min(200, len(pool) // 2)
    names = [each.member for each in pool[0]]
    selector = build_selector(SelectionSettings())
    assert isinstance(selector, PostEnsemble)

    def fitted(start: int) -> dict[str, float]:
        lines = pool[start : start + size]
        scores = [
            board.row_of("", line, lines=[number] * len(line)).scores[:, :2, F].mean(axis=1)
            for number, line in enumerate(lines, start)
        ]
        return dict(zip(names, LabelledLines(selector, names, lines, scores).weights(), strict=True))

    return [(pool[:size], fitted(size)), (pool[size:], fitted(0))]


def outputs(pool: Pool, board: Scoreboard, embeddings: object) -> Iterator[tuple[str, Sequence[str]]]:
    yield "Best system", max(board.member_rows(pool), key=board.merit).texts or ()
    methods: dict[str, dict] = {"MajVote": {}, "LexRank": {"idf_corpus": [line[0].text for line in pool]}}
    methods |= {"PostCosB": {}, "PostVmfB": {}}
    methods |= {name: {"embeddings": embeddings} for name in ("PostCosE", "PostVmfE")}
    methods |= {"PostRouge": {}, "PostChrf": {}, "PostSent": {"sentence_model": SENTENCE_MODEL}}
    for name, options in methods.items():
        yield name, best_texts(pool, method=name, **options)
    yield "--fuse", best_texts(pool, fuse=True)
    parts = held_out_weights(pool, board)
    for name, fuse in (("--weights", False), ("--weights --fuse", True)):
        texts = (best_texts(lines, weights=weights, fuse=fuse) for lines, weights in parts)
        yield name, list(itertools.chain(*texts))


def agreement(pool: Pool, board: Scoreboard) -> dict[str, float]:
    selections = select_many(pool)
    values = np.array([each.agreement for each in selections])
    scores = 100 * board.row("", [each.text for each in selections]).scores[:, 0, F]
    low, *_, high = np.array_split(scores[np.argsort(values, kind="stable")], 5)
    return {"rho": spearmanr(values, scores)[0], "low": low.mean(), "high": high.mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    data = parser.parse_args().data
    embeddings = target_embeddings(min(data.glob("models/*.pt")))
    rows: dict[str, dict[str, str]] = {}
    agreements = []
    for title, (systems, reference_files) in POOLS.items():
        paths = sorted(data.glob(systems))
        pool = [list(map(Candidate, line, (path.stem for path in paths))) for line in aligned_lines(paths)]
        references = [list(read_lines(path)) for path in sorted(data.glob(reference_files))]
        board, chrf = Scoreboard(RougeMetric(Rouge(references))), Metric("chrf", references)
        for method, texts in outputs(pool, board, embeddings):
            row = board.row(method, texts)
            first, second = 100 * row.scores[:, :2, F].mean(axis=0)
            cell = f"{first:.2f} / {second:.2f} / {chrf.score(texts):.1f} ({row.lengths.mean():.1f})"
            rows.setdefault(method, {"method": method})[title] = cell
        agreements.append({"pool": title, **agreement(pool, board)})
    columns = [Column("method", "Method"), *(Column(title, title) for title in POOLS)]
    print(render(Table(columns, list(rows.values()), ["ROUGE-1 / ROUGE-2 / chrF (words)"]), "markdown"))
    columns = [Column("pool", "Pool"), Column("rho", "Spearman", ".2f")]
    columns += [Column("low", "ROUGE-1, lowest fifth", ".1f"), Column("high", "highest fifth", ".1f")]
    print(render(Table(columns, agreements), "markdown"))


if __name__ == "__main__":
    main()
