"""Output files against references."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TextIO

import numpy as np

from onmt_postens.evaluation.alignment import refuse_shifted_lines
from onmt_postens.evaluation.checks import NamedLines
from onmt_postens.evaluation.references import MetricSettings, build_rouge, warn_if_misread
from onmt_postens.files.lines import aligned_lines
from onmt_postens.files.records.labelled import LabelledRecords
from onmt_postens.files.records.systems import RecordSettings
from onmt_postens.files.streams import display_name, refuse_missing
from onmt_postens.files.tables import Column, Table, tsv_cell
from onmt_postens.files.texts import read_texts
from onmt_postens.scorers.aggregate import corpus_score
from onmt_postens.scorers.rouge import METRICS, TITLES
from onmt_postens.scorers.translation import TRANSLATION_METRICS

#: The names of a [3, 3] block of scores, flattened. F has the metric's bare name.
_KEYS = [metric + part for metric in METRICS for part in ("_precision", "_recall", "")]


@dataclass(frozen=True)
class FileScores:
    #: The file's name, its corpus scores in percent, and their signatures.
    record: dict[str, Any]
    by_line: np.ndarray  # [lines, _KEYS]


def score_files(
    outputs: Sequence[str],
    references: Sequence[str],
    metrics: MetricSettings,
    encoding: str | None,
    *,
    as_is: bool = False,
) -> list[FileScores]:
    """With `as_is`, each whole line is a text, whatever the files look like."""
    paths = [*outputs, *references]
    rows = aligned_lines(paths, encoding, None if as_is else read_texts)
    columns = list(zip(*rows, strict=True)) or [()] * len(paths)
    named = list(zip(paths, columns, strict=True))
    return score_texts(named[: len(outputs)], named[len(outputs) :], metrics, as_is=as_is)


def score_records(
    outputs: Sequence[str], references: Sequence[str], metrics: MetricSettings, settings: RecordSettings
) -> list[FileScores]:
    """Of a list of texts, the first is scored."""
    refuse_missing([*outputs, *references])
    records = LabelledRecords(outputs, references, replace(settings, is_scoring=True))
    systems = [
        (
            system.origin,
            [answer[0] if isinstance(answer, list) else answer or "" for answer in system.answers],
        )
        for system in records.joined.systems
    ]
    return score_texts(systems, [(column.origin, column.texts) for column in records.references()], metrics)


def score_texts(
    outputs: Sequence[NamedLines],
    references: Sequence[NamedLines],
    metrics: MetricSettings,
    *,
    as_is: bool = False,
) -> list[FileScores]:
    """All have the same number of lines."""
    shown = [(display_name(path), lines) for path, lines in (*outputs, *references)]
    references = shown[len(outputs) :]
    rouge = build_rouge(references, metrics.rouge)
    warn_if_misread(shown, metrics.rouge)
    if not as_is:
        refuse_shifted_lines(shown[: len(outputs)], references[0][1], metrics.rouge)
    others = metrics.translation_metrics(references)
    results = []
    for path, lines in outputs:
        by_line = 100 * rouge.score(lines).reshape(-1, len(_KEYS))
        record: dict[str, Any] = {"file": path}
        record.update(zip(_KEYS, corpus_score(by_line, metrics.rouge.protocol).tolist(), strict=True))
        record.update(lines=len(lines), signature=rouge.signature)
        for name, metric in others.items():
            record.update(
                {name: metric.score(lines, display_name(path)), f"{name}_signature": metric.signature}
            )
        results.append(FileScores(record, by_line))
    return results


def scores_table(results: Sequence[FileScores]) -> Table:
    rows = [result.record for result in results]
    columns = [Column("file", "File")]
    for metric, title in zip(METRICS, TITLES, strict=True):
        columns.append(Column(metric, f"{title} F", ".2f"))
        columns += [Column(f"{metric}_precision", "P", ".2f"), Column(f"{metric}_recall", "R", ".2f")]
    columns += [Column(name, title, ".2f") for name, title in TRANSLATION_METRICS.items() if name in rows[0]]
    signatures = [key for key in rows[0] if key.endswith("signature")]
    return Table([*columns, *map(Column, ["lines", *signatures])], rows, [rows[0][key] for key in signatures])


def write_line_scores(stream: TextIO, results: Sequence[FileScores]) -> None:
    """Every line's ROUGE, as TSV."""
    stream.write("\t".join(["file", "line", *_KEYS]) + "\n")
    numbers = "\t%.4f" * len(_KEYS)
    for result in results:
        name = tsv_cell(result.record["file"])
        for line, scores in enumerate(result.by_line.tolist(), 1):
            stream.write(f"{name}\t{line}{numbers % tuple(scores)}\n")
