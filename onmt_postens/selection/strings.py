"""The Python API for selection."""

from collections.abc import Iterable
from typing import Any

from onmt_postens.candidates import Selection
from onmt_postens.selection.base import Line
from onmt_postens.selection.methods import DEFAULT_METHOD, build_selector


def select(candidates: Line, method: str = DEFAULT_METHOD, **options: Any) -> Selection:
    """The best of one input's candidates, which are strings or `Candidate`s.

    `options` are the selection flags without their dashes, such as `kappa=2` or `embeddings=PATH`.
    """
    return select_many([candidates], method, **options)[0]


def select_many(lines: Iterable[Line], method: str = DEFAULT_METHOD, **options: Any) -> list[Selection]:
    """`select` for many inputs. It is much faster than a loop, and opens a vector file once."""
    return build_selector(method, **options).select_many(list(lines))
