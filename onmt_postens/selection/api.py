"""The Python API for selection."""

from collections.abc import Iterable
from typing import Any

from onmt_postens.candidates import Selection
from onmt_postens.selection.base import Line
from onmt_postens.selection.methods import build_selector


def select(candidates: Line, method: str | None = None, **options: Any) -> Selection:
    """The best of one input's candidates, which are strings or `Candidate`s.

    `method` is PostCosB unless it is given, or a file of `weights` names another. `options` are the selection
    flags without their dashes, such as `kappa=2`, `embeddings=PATH`, `weights=[2, 1, 1]` or `fuse=True`.
    """
    return select_many([candidates], method, **options)[0]


def select_many(lines: Iterable[Line], method: str | None = None, **options: Any) -> list[Selection]:
    """`select` for many inputs. It is much faster than a loop, and opens a vector file once."""
    return build_selector(method, **options).select_many(list(lines))
