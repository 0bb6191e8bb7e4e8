"""Puts the report's data, style and script into one HTML file."""

import base64
import hashlib
import json
from importlib import resources
from string import Template

from onmt_postens.evaluation.report.analysis import Analysis
from onmt_postens.files.tables import Table, for_reading


def report_page(table: Table, method: str, analysis: Analysis) -> str:
    """Users' text travels only as JSON, and the script only ever shows it as text."""
    columns, cells = for_reading(table)
    data = {
        "method": method,
        "table": cells,
        "numeric": [column.number_format is not None for column in columns],
        "notes": list(table.notes),
        "line_count": table.rows[0]["lines"],
        "members": analysis.members(),
        "likeness": analysis.likeness(),
        "curve": analysis.curve(),
        "lines": analysis.lines(),
    }
    page, style, script = (
        (resources.files(__package__) / f"page.{kind}").read_text(encoding="utf-8")
        for kind in ("html", "css", "js")
    )
    return Template(page).substitute(
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
        # Without "<", no text can end the element that holds it.
        data=json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _hash(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
