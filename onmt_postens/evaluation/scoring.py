"""Systems' outputs against references."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np

from onmt_postens.errors import InputError, line_count
from onmt_postens.evaluation.references import Judge, MetricSettings
from onmt_postens.files.pool import Pool
from onmt_postens.files.tables import Column, Table, tsv_cell
from onmt_postens.scorers.aggregate import corpus_score
from onmt_postens.scorers.registry import SCORERS
from onmt_postens.scorers.rouge import METRICS, TITLES

#: The names of a [3, 3] block of scores, flattened. F has the metric's bare name.
_KEYS = [metric + part for metric in METRICS for part in ("_precision", "_recall", "")]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileScores:
    #: The file's name, its corpus scores in percent, and their signatures.
    record: dict[str, Any]
    #: The lines that were scored, from 0, and their own scores under the keys of `record`.
    lines: Sequence[int]
    by_line: dict[str, np.ndarray]

    def rows(self) -> Iterator[tuple[int, list[float]]]:
        return zip(self.lines, np.column_stack(list(self.by_line.values())).tolist(), strict=True)


def score_pool(pool: Pool, metrics: MetricSettings) -> list[FileScores]:
    """Those of its `extras`, which have as many lines as its references."""
    outputs = [(each.origin, list(each.texts)) for each in pool.extras]
    references = [(each.origin, list(each.texts)) for each in pool.references]
    sources = list(pool.sources.texts) if pool.sources else None
    if pool.sources and sources is not None and len(sources) != len(references[0][1]):
        counts = f"{line_count(len(sources))}, but {references[0][0]} has {len(references[0][1]):,}"
        raise InputError(f"{pool.sources.origin} has {counts}; give one source a line")
    judge = Judge(outputs, references, metrics, sources, may_be_shifted=not pool.is_as_given)
    for remark in judge.remarks():
        log.info("%s", remark)
    rouge, lines = judge.rouge() if metrics.shows_rouge else None, judge.lines
    systems = [[texts[line] for line in lines] for _, texts in outputs]
    results = []
    for system, texts in zip(pool.extras, systems, strict=True):
        if rouge is None:
            results.append(FileScores({"file": system.name, "lines": len(lines)}, lines, {}))
            continue
        by_line = 100 * rouge.score(texts, lines).reshape(-1, len(_KEYS))
        record: dict[str, Any] = {"file": system.name}
        record.update(zip(_KEYS, corpus_score(by_line, metrics.rouge.protocol).tolist(), strict=True))
        record.update(lines=len(lines), signature=rouge.signature)
        results.append(FileScores(record, lines, dict(zip(_KEYS, by_line.T, strict=True))))
    for metric in map(judge.metric, metrics.others):
        name = metric.scorer.name
        # In one call, so that a text that several systems wrote is scored once.
        statistics = metric.statistics([text for texts in systems for text in texts], lines * len(systems))
        by_system = np.split(statistics, len(systems))
        for result, system, texts, own in zip(results, pool.extras, systems, by_system, strict=True):
            metric.warn_if_misread(texts, system.origin)
            result.record.update({name: metric.total(own), f"{name}_signature": metric.signature()})
            result.by_line[name] = metric.scorer.line_scores(own)
    return results


def scores_table(results: Sequence[FileScores]) -> Table:
    rows = [result.record for result in results]
    columns = [Column("file", "File")]
    for metric, title in zip(METRICS, TITLES, strict=True):
        if metric in rows[0]:
            columns.append(Column(metric, f"{title} F", ".2f", sign=1))
            columns += [Column(f"{metric}_precision", "P", ".2f"), Column(f"{metric}_recall", "R", ".2f")]
    scorers = [SCORERS[key] for key in rows[0] if key in SCORERS]
    columns += [
        Column(each.name, each.title, ".2f", sign=-1 if each.lower_is_better else 1) for each in scorers
    ]
    signatures = [key for key in rows[0] if key.endswith("signature")]
    return Table([*columns, *map(Column, ["lines", *signatures])], rows, [rows[0][key] for key in signatures])


def write_line_scores(stream: TextIO, results: Sequence[FileScores]) -> None:
    """Every line's scores, as TSV."""
    keys = list(results[0].by_line)
    stream.write("\t".join(["file", "line", *keys]) + "\n")
    numbers = "\t%.4f" * len(keys)
    for result in results:
        name = tsv_cell(result.record["file"])
        for line, scores in result.rows():
            stream.write(f"{name}\t{line + 1}{numbers % tuple(scores)}\n")
