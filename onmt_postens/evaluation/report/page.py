"""Puts the report's data, style and script into one HTML file."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib import resources
from string import Template

from onmt_postens.evaluation.fitted import Fitted
from onmt_postens.evaluation.report.analysis import Analysis
from onmt_postens.evaluation.report.verdict import Verdict
from onmt_postens.files.tables import Table, for_reading

#: Joined in this order into the page's one script.
_SCRIPTS = ("elements", "plots", "overview", "search", "lines", "page")
_METRIC_FIELDS = ("name", "short_name", "line_name", "line_remark", "sign", "digits")


def report_page(
    table: Table,
    method: str,
    analysis: Analysis,
    fitted: Sequence[Fitted],
    warnings: Sequence[str],
) -> str:
    """Users' text travels only as JSON, and the script only ever shows it as text."""
    metric = analysis.metric
    columns, (heading, *cells) = for_reading(table)
    members, best, without = analysis.members(), analysis.against_best(method), analysis.without()
    verdict = Verdict(table, method, len(members), metric, fitted)
    data = {
        "method": method,
        "metric": {name: getattr(metric, name) for name in _METRIC_FIELDS},
        "verdict": verdict.of(analysis.against_best, without["changes"]),
        "columns": [
            {"title": title, "is_number": column.number_format is not None, "is_figure": column.is_data}
            for title, column in zip(heading, columns, strict=True)
        ],
        "rows": [
            {"cells": own, "name": row["name"], "kind": row["kind"], "score": row[metric.key]}
            for own, row in zip(cells, table.rows, strict=True)
        ],
        "warnings": list(warnings),
        "notes": list(table.notes),
        "line_count": table.rows[0]["lines"],
        "fuses": analysis.fuses,
        "votes_on_answers": analysis.votes_on_answers,
        "may_have_seen": any(each.is_in(method) and each.seen != 0 for each in fitted),
        "has_others": analysis.has_others,
        "members": members,
        "best_member": None if best is None else best["member"],
        "without": without,
        "likeness": analysis.likeness(),
        "curve": analysis.curve(),
        "lines": analysis.lines(),
    }
    page, style = _read("page.html"), _read("page.css")
    script = "\n".join(['"use strict";', *(_read(f"{name}.js") for name in _SCRIPTS)])
    return Template(page).substitute(
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
        # Without "<", no text can end the element that holds it.
        data=json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _read(name: str) -> str:
    return (resources.files(__package__) / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
