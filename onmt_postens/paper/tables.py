"""The paper's Table 1 and Table 2, and the table behind its Figure 3."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from onmt_postens.decoder.settings import RUNTIME_ENSEMBLES
from onmt_postens.evaluation.rows import Row
from onmt_postens.files.tables import Column, Table
from onmt_postens.paper import published
from onmt_postens.paper.evaluation import Evaluation, Group
from onmt_postens.scorers.rouge import METRICS
from onmt_postens.training.families import FAMILIES
from onmt_postens.training.runs import best_model

TABLE_METHODS = (
    "Single EnsSum EnsMul MaxLik MajVote LexRank LMRank PostCosE PostVmfE PostCosB PostVmfB".split()
)
CURVE_METHODS = "PostCosB PostVmfB EnsSum EnsMul LexRank".split()
#: Table 1 has two more rows for an ensemble of this many.
LARGE_ENSEMBLE = 32

_MEASUREMENTS = "Rows marked * use the references: they are measurements, not methods."
_PAPER = "Paper: the figures printed in Kobayashi (2018), from its own models. They were not measured here."


def table1(
    evaluation: Evaluation, groups: Sequence[Group], large: Sequence[Group]
) -> tuple[Table, list[Row]]:
    """The table and its rows: every method as a mean over `groups`, and two over `large`, if any."""
    rows = evaluation.rows(TABLE_METHODS, groups, measurements=True)
    notes = [f"Table 1: {_ensembles(groups)}."]
    if len(groups) == 1:
        best = best_model(groups[0])
        notes.append(
            f"Single is {best.name}, whose word accuracy on the validation set is {best.accuracy:.2f}%."
        )
    if large:
        for row in evaluation.rows(["PostCosE", "PostCosB"], large):
            rows.append(dataclasses.replace(row, name=f"{row.name} ({LARGE_ENSEMBLE} models)"))
        notes.append(f"The last two rows: {_ensembles(large)}.")
    summary = evaluation.board.summarise(rows, baseline="EnsSum")
    titles = {f"paper_{metric}": f"Paper R-{metric[-1]}" for metric in METRICS}
    records = [
        {**record, **dict(zip(titles, published.TABLE_1[record["name"]], strict=True))}
        for record in summary.rows
    ]
    # The intervals stay in the TSV and JSON files; on a screen they would crowd out the paper's columns.
    columns = [column for column in summary.columns if not column.key.endswith("_interval")]
    columns += [Column(key, title, ".2f") for key, title in titles.items()]
    notes += [
        *evaluation.setting_notes,
        evaluation.vectors_note,
        "F in percent. p: one-tailed paired t-test over the lines that the row beats EnsSum.",
        _MEASUREMENTS,
        _PAPER,
        evaluation.rouge.signature,
    ]
    return Table(columns, records, notes), rows


def table2(evaluation: Evaluation, families: Mapping[str, Sequence[Group]]) -> Table:
    """ROUGE-1 of every method, for each of the four families' groups."""
    records: dict[str, dict[str, Any]] = {}
    for column, family in enumerate(FAMILIES):
        rows = evaluation.rows(TABLE_METHODS, families[family], measurements=True)
        for result in evaluation.board.summarise(rows, baseline="EnsSum").rows:
            record = records.setdefault(result["name"], {"name": result["name"], "label": result["label"]})
            record[family], record[f"{family}_p"] = result["rouge1"], result.get("rouge1_p")
            record[f"paper_{family}"] = published.TABLE_2[result["name"]][column]
    columns = [
        Column("label", "Name", is_data=False),
        Column("name"),
        *(Column(family, family, ".2f") for family in FAMILIES),
        *(Column(f"{family}_p") for family in FAMILIES),
        *(Column(f"paper_{family}", f"Paper {family}", ".2f") for family in FAMILIES),
    ]
    sizes = "; ".join(f"{family}, {_ensembles(families[family])}" for family in FAMILIES)
    notes = [
        f"Table 2: ROUGE-1 F in percent. {sizes}.",
        *evaluation.setting_notes,
        evaluation.vectors_note,
        _MEASUREMENTS,
        _PAPER,
        evaluation.rouge.signature,
    ]
    return Table(columns, list(records.values()), notes)


def curve_table(evaluation: Evaluation, groups: Mapping[int, Sequence[Group]], runtime_limit: int) -> Table:
    """ROUGE-1 by the number of models. All methods share each size's groups."""
    records = []
    for size, draws in groups.items():
        methods = [name for name in CURVE_METHODS if size <= runtime_limit or name not in RUNTIME_ENSEMBLES]
        scores = {row.name: evaluation.board.total(row) for row in evaluation.rows(methods, draws)}
        records.append({"models": size, "draws": len(draws), **scores})
    columns = [Column("models", "Models", "d"), Column("draws", "Draws", "d")]
    notes = ["Figure 3: ROUGE-1 F in percent, the mean over the draws of members.", *evaluation.setting_notes]
    notes.append(
        "Two candidates always tie, so with two models each selector keeps the first that is not empty."
    )
    if max(groups) > runtime_limit:
        notes.append(f"EnsSum and EnsMul stop at {runtime_limit} models (--runtime_limit).")
    return Table([*columns, *(Column(name, name, ".2f") for name in CURVE_METHODS)], records, notes)


def _ensembles(groups: Sequence[Group]) -> str:
    size = f"{len(groups[0])} models"
    return size if len(groups) == 1 else f"the mean over {len(groups)} draws of {size}"
