"""Puts the report's data, style and script into one HTML file."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from onmt_postens.evaluation.fitted import Fitted
from onmt_postens.evaluation.report.analysis import STUDIED_MEMBERS, Analysis
from onmt_postens.evaluation.report.subsets import Run
from onmt_postens.evaluation.report.verdict import Verdict
from onmt_postens.files.tables import Table, for_reading
from onmt_postens.selection.fusion.fuser import Fuser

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
    members, best, without = analysis.members(), analysis.against_best(method), analysis.without()
    verdict = Verdict(table, method, len(members), metric, fitted)
    data = {
        "is_judged": True,
        "metric": {name: getattr(metric, name) for name in _METRIC_FIELDS},
        "verdict": verdict.of(analysis.against_best, without["changes"]),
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
    return _page(table, method, metric.key, warnings, data)


def checkup_page(
    table: Table,
    method: str,
    run: Run,
    findings: Sequence[str],
    warnings: Sequence[str],
    likeness: np.ndarray,
    lines: Sequence[Any],
) -> str:
    """The same page without all that needs a metric. The table has a row a member."""
    names = [row["name"] for row in table.rows]
    data = {
        "is_judged": False,
        "metric": dict.fromkeys(_METRIC_FIELDS, "") | {"name": "share of wins", "sign": 1, "digits": 2},
        "verdict": {"outcome": "unknown", "sentences": findings, "remarks": [], "advice": []},
        "fuses": isinstance(run.selector, Fuser),
        "votes_on_answers": run.selector.votes_on_answers,
        "members": [{"name": row["name"], "score": row["wins"]} for row in table.rows],
        "likeness": {
            "names": names[:STUDIED_MEMBERS],
            "cosines": likeness[:STUDIED_MEMBERS, :STUDIED_MEMBERS].round(3).tolist(),
        },
        "lines": lines,
    }
    return _page(table, method, "wins", warnings, data)


def _page(table: Table, method: str, key: str, warnings: Sequence[str], data: dict[str, Any]) -> str:
    """`key` is that of the column that leads."""
    columns, (heading, *cells) = for_reading(table)
    data |= {
        "method": method,
        "columns": [
            {"title": title, "is_number": column.number_format is not None, "is_figure": column.is_data}
            for title, column in zip(heading, columns, strict=True)
        ],
        "rows": [
            {"cells": own, "name": row["name"], "kind": row.get("kind"), "score": row[key]}
            for own, row in zip(cells, table.rows, strict=True)
        ],
        "warnings": list(warnings),
        "notes": list(table.notes),
        "line_count": table.rows[0]["lines"],
    }
    data = json.loads(json.dumps(data), parse_constant=lambda _: None)  # An unrated text has NaN.
    page, style = _read("page.html"), _read("page.css")
    script = "\n".join(['"use strict";', *(_read(f"{name}.js") for name in _SCRIPTS)])
    return Template(page).substitute(
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
        # Without "<", no text can end the element that holds it.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _read(name: str) -> str:
    return (resources.files(__package__) / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
