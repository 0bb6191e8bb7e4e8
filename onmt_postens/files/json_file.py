"""A file that holds one JSON value."""

import itertools
import json
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.files.lines import read_held_blocks
from onmt_postens.files.streams import FilePath, display_name


def read_json(path: FilePath, encoding: str | None, most_characters: int, shape: str) -> Any:
    """Every number is a float, and no key may come twice. `shape` ends a message, saying what is expected."""
    name = display_name(path)
    lines = list(itertools.chain.from_iterable(read_held_blocks(path, encoding, most_characters)))
    try:
        return json.loads("\n".join(lines), object_pairs_hook=_without_repeats, parse_int=float)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: not valid JSON ({error.msg}); {shape}") from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply; {shape}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key in content:
            raise InputError(f"{key!r} is given twice; keep one")
        content[key] = value
    return content
