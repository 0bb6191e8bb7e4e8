"""The Python API for selection."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from onmt_postens.candidates import Selection, source_list
from onmt_postens.errors import InputError
from onmt_postens.files.weights import WeightsFile
from onmt_postens.selection.batch import Line
from onmt_postens.selection.building import build_selector
from onmt_postens.selection.cells import OUTSIDE, candidates_of, number_arguments, only_column, texts_of
from onmt_postens.selection.given import candidate_lines, named_by_place
from onmt_postens.selection.grids import is_frame, lined_up
from onmt_postens.selection.kernels.utilities import given_scores
from onmt_postens.selection.keywords import keyword_settings
from onmt_postens.selection.learned.selector_file import SelectorFile
from onmt_postens.selection.pairs import refuse_pairs
from onmt_postens.selection.pieces import PieceJoiner
from onmt_postens.selection.settings import SelectionSettings
from onmt_postens.spelling import spelling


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
    if numbers := number_arguments(dict(options)):
        raise InputError(
            f"{next(iter(numbers))} is for select_many; put one input's numbers in its Candidates."
        )
    return select_many([candidates], method, sources=None if source is None else [source], **options)[0]


@spelling(python=True)
def select_many(
    lines: Iterable[Iterable[Any]],
    method: str | None = None,
    *,
    sources: Iterable[str] | None = None,
    **options: Any,
) -> list[Selection]:
    """`select` for many inputs. It is much faster than a loop, and opens a vector file once.

    `lines` may also be a DataFrame with a column for each member.
    """
    numbers = number_arguments(options)
    settings = keyword_settings("select", method, options).with_files_read()
    check_fitted(settings, numbers)
    selector = build_selector(settings)
    members = _fitted_members(settings)
    # A dict's keys may be members or inputs, unless the weights or the selector name them.
    is_by_member = isinstance(lines, Mapping) and lines and {str(key) for key in lines} <= members
    if is_frame(lines) or is_by_member or numbers:
        candidates, sources = _from_table(lines, sources, numbers)
    elif isinstance(sources, Mapping):
        raise InputError("sources: found a dict; give a list, in the order of the lines.")
    else:
        candidates = candidate_lines(lines)
        if isinstance(settings.weights, WeightsFile) and "1" in members:  # They were tuned on unnamed texts.
            candidates = list(map(named_by_place, candidates))
    candidates = PieceJoiner().joined(candidates)
    selector.check_lines(candidates)
    sources = None if sources is None else source_list(sources)
    if len(candidates) > 1:
        refuse_pairs(selector, candidates, sources)
    return selector.select_many(candidates, sources)


def check_fitted(settings: SelectionSettings, numbers: Iterable[str]) -> None:
    """That `weights` and `selector` are not swapped, and that outside scores have a selector to use them."""
    if isinstance(settings.weights, SelectorFile):
        raise InputError("weights: found what `learn` returns; give it as `selector`")
    if isinstance(settings.selector, WeightsFile):
        raise InputError("selector: found what `tune` returns; give it as `weights`")
    is_used = settings.selector is not None or given_scores(settings.utility)
    if not is_used and any(label.startswith(OUTSIDE) for label in numbers):
        raise InputError(
            f"{OUTSIDE} are for `learn`, `selector` and `utility='given=NAME'`, and have no effect here"
        )


def _fitted_members(settings: SelectionSettings) -> set[str]:
    if isinstance(settings.selector, SelectorFile):
        return {*settings.selector.setting.members, *settings.selector.setting.dropped}
    return set(settings.weights.weights) if isinstance(settings.weights, WeightsFile) else set()


def _from_table(
    lines: Any, sources: Any, numbers: Mapping[str, Any]
) -> tuple[Sequence[Line], list[str] | None]:
    if is_frame(lines) and not len(lines):
        return [], None
    grids = lined_up({"lines": lines, "sources": sources, **numbers})
    texts = None if sources is None else texts_of(only_column(grids["sources"]))
    return candidates_of(grids["lines"], grids), texts
