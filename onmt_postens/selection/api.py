"""The Python API for selection."""

from collections.abc import Iterable, Mapping
from typing import Any

from onmt_postens.candidates import Selection, source_list
from onmt_postens.errors import InputError
from onmt_postens.selection.building import build_selector
from onmt_postens.selection.given import candidate_lines
from onmt_postens.selection.settings import SelectionSettings


def select(
    candidates: Iterable[Any], method: str | None = None, *, source: str | None = None, **options: Any
) -> Selection:
    """The best of one input's candidates. `source` is that input.

    They are a list of strings, `Candidate`s or dicts with a "text", or a dict of those by member.
    `method` is PostCosB unless it is given, or `weights`, `selector` or `utility` imply another.
    `options` are the selection flags without their dashes, such as `kappa=2` or `weights=[2, 1, 1]`.
    """
    if not isinstance(source, str | None):
        raise InputError(f"source: expected a string, found a {type(source).__name__}.")
    if "sources" in options:
        raise InputError("select takes one `source`; `sources` is for select_many.")
    return select_many([candidates], method, sources=None if source is None else [source], **options)[0]


def select_many(
    lines: Iterable[Iterable[Any]],
    method: str | None = None,
    *,
    sources: Iterable[str] | None = None,
    **options: Any,
) -> list[Selection]:
    """`select` for many inputs. It is much faster than a loop, and opens a vector file once."""
    if isinstance(sources, Mapping):
        raise InputError("sources: found a dict; give a list, in the order of the lines.")
    selector = build_selector(SelectionSettings(method, **options))
    candidates = candidate_lines(lines)
    selector.check_lines(candidates)
    return selector.select_many(candidates, None if sources is None else source_list(sources))
