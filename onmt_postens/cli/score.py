"""`onmt_postens score`: ROUGE for output files, and BLEU and chrF on request."""

import contextlib
import json
from collections.abc import Sequence
from typing import Any, TextIO

import numpy as np

from onmt_postens.cli.flags import Parser, add_flag
from onmt_postens.cli.scoring_flags import (
    add_scoring_flags,
    build_rouge,
    rouge_settings,
    table_format,
    translation_metrics,
    warn_if_invisible,
)
from onmt_postens.files.atomic import atomic_text, refuse_overwrite
from onmt_postens.files.lines import aligned_lines
from onmt_postens.files.streams import display_name
from onmt_postens.files.tables import Column, Table, render, tsv_cell
from onmt_postens.metrics.aggregate import corpus_score
from onmt_postens.metrics.rouge import METRICS, TITLES
from onmt_postens.metrics.translation import TRANSLATION_METRICS

#: The names of a [3, 3] block of scores, flattened. F has the metric's bare name.
_KEYS = [metric + part for metric in METRICS for part in ("_precision", "_recall", "")]


def run(argv: list[str]) -> None:
    options = _parser().parse_args(argv)
    settings, style = rouge_settings(options), table_format(options)
    paths = [*options.files, *options.ref]
    refuse_overwrite([options.output, options.per_line], paths)
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(atomic_text(options.output))
        per_line = (
            stack.enter_context(atomic_text(options.per_line)) if options.per_line is not None else None
        )
        texts = list(zip(*aligned_lines(paths, options.encoding), strict=True))
        references = texts[len(options.files) :]
        rouge = build_rouge(options.ref, references, settings)
        warn_if_invisible(zip(map(display_name, paths), texts, strict=True), settings)
        others = translation_metrics(options, references)
        if per_line:
            per_line.write("\t".join(["file", "line", *_KEYS]) + "\n")
        rows = []
        for path, lines in zip(options.files, texts, strict=False):
            scores = 100 * rouge.score(lines).reshape(-1, len(_KEYS))
            row: dict[str, Any] = {"file": path}
            row.update(zip(_KEYS, corpus_score(scores, settings.protocol).tolist(), strict=True))
            row.update(lines=len(lines), signature=rouge.signature)
            for name, metric in others.items():
                row.update({name: metric.score(lines), f"{name}_signature": metric.signature})
            rows.append(row)
            if per_line:
                _write_lines(per_line, path, scores)
        if per_line:
            per_line.flush()
        output.write(json.dumps(rows, indent=2) + "\n" if style == "json" else render(_table(rows), style))


def _parser() -> Parser:
    parser = Parser("onmt_postens score", "Score output files against references, in percent.")
    parser.add_argument("files", nargs="+", metavar="FILE", help="one output a line; - is standard input")
    add_scoring_flags(parser)
    add_flag(parser, "per_line", metavar="FILE", help="also write every line's ROUGE there, as TSV")
    return parser


def _write_lines(stream: TextIO, path: str, scores: np.ndarray) -> None:
    name, numbers = tsv_cell(path), "\t%.4f" * len(_KEYS)
    stream.writelines(
        f"{name}\t{line}{numbers % tuple(row)}\n" for line, row in enumerate(scores.tolist(), 1)
    )


def _table(rows: Sequence[dict[str, Any]]) -> Table:
    columns = [Column("file", "File")]
    for metric, title in zip(METRICS, TITLES, strict=True):
        columns.append(Column(metric, f"{title} F", ".2f"))
        columns += [Column(f"{metric}_precision", "P", ".2f"), Column(f"{metric}_recall", "R", ".2f")]
    columns += [Column(name, title, ".2f") for name, title in TRANSLATION_METRICS.items() if name in rows[0]]
    signatures = [key for key in rows[0] if key.endswith("signature")]
    return Table([*columns, *map(Column, ["lines", *signatures])], rows, [rows[0][key] for key in signatures])
