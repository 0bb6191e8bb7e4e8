"""Lists that a table holds as text, since pandas prints a cell's list: ['one', 'two']."""

import ast
import json
import re
from collections.abc import Sequence

from onmt_postens.files.records.record_file import Answer

_STRING = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
#: numpy prints no commas.
_REST = re.compile(r"\s*\[[\s,]*\]\s*")


def as_lists(answers: Sequence[Answer]) -> list[Answer] | None:
    """None unless every text is a printed list of strings."""
    lists: list[Answer] = []
    for answer in answers:
        if not answer:
            lists.append(answer)
            continue
        if not (isinstance(answer, str) and answer[0] == "[" and _REST.fullmatch(_STRING.sub("", answer))):
            return None
        try:
            lists.append([_text(each) for each in _STRING.findall(answer)] or "")
        except (ValueError, SyntaxError):
            return None
    return lists if any(lists) else None


def _text(literal: str) -> str:
    try:
        text = json.loads(literal)
    except ValueError:
        text = ast.literal_eval(literal)
    return text.encode().decode()  # Half of a character is a ValueError.
