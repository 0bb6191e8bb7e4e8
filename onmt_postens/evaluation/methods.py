"""Which selectors `compare` runs, and what it says of those that cannot run on its input."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from onmt_postens.candidates import member_order
from onmt_postens.errors import InputError
from onmt_postens.evaluation.scoreboard import Pool
from onmt_postens.files.vectors import VectorFile
from onmt_postens.selection.building import build_selector, refuse_unused, resolved, warn_if_too_few
from onmt_postens.selection.fusion.fuser import Fuser
from onmt_postens.selection.learned.selector import LEARNED
from onmt_postens.selection.methods import METHODS
from onmt_postens.selection.pairs import has_only_pairs
from onmt_postens.selection.selector import Selector
from onmt_postens.selection.settings import FUSION_OPTIONS, SelectionSettings
from onmt_postens.spelling import by_front, spelled

#: These make further rows, so that their effect shows beside the plain method.
_ADDITIONS = ("weights", "fuse")


@dataclass(frozen=True)
class ComparedMethods:
    #: By their rows' names.
    selectors: dict[str, Selector]
    #: The row that the report explains.
    main: str
    #: Gives those that were left out, by their remedies. These name options, so are worded when shown.
    lacking: Callable[[], dict[str, list[str]]]
    has_only_pairs: bool

    def notes(self) -> list[str]:
        notes = [f"Left out {' and '.join(names)}: {why}." for why, names in self.lacking().items()]
        if self.has_only_pairs:
            notes.append("Two candidates make no majority, so `select` refuses the methods that need one.")
        return notes


def compared_methods(asked: Sequence[str], pool: Pool, settings: SelectionSettings) -> ComparedMethods:
    """Those that were asked for, or else all that can run. `settings` hold the options for all of them."""
    if asked and settings.selector is not None and LEARNED not in asked:
        asked = [*asked, LEARNED]
    lacking = functools.partial(_lacking, asked, pool, settings)
    left_out = [name for names in lacking().values() for name in names]
    usable = [name for name in asked or METHODS if name not in left_out]
    most_candidates = max(map(len, pool))
    for option in settings.demanded():
        for_fusion = option in FUSION_OPTIONS and settings.fuse
        if not for_fusion and not any(option in METHODS[name].options for name in usable):
            refuse_unused(usable[0], option)
    settings = resolved(dataclasses.replace(settings, method=asked[0] if asked else None))
    main = str(settings.method)
    if main not in usable:
        raise InputError(f"the weights are for {main}: {_remedy(main, pool, settings)}")
    warn_if_too_few(settings, most_candidates)
    # These are loaded once for all the rows.
    if isinstance(settings.embeddings, str):
        settings = dataclasses.replace(
            settings, embeddings=VectorFile(settings.embeddings, settings.encoding)
        )
    if settings.utility is not None:
        settings = dataclasses.replace(settings, utility=settings.utilities())

    # Weights that were given beside a selector show on the method that they were fitted for.
    leading = [main, resolved(dataclasses.replace(settings, method=None, selector=None)).method]
    selectors = {}
    main_row = main
    for name in usable:
        for row, own in _rows(
            name, settings, with_additions=name in (asked or leading[: 2 if settings.weights else 1])
        ):
            selector = build_selector(own)
            if own.fuse and not isinstance(selector, Fuser):  # It has said that it cannot fuse.
                continue
            selectors[row] = selector
            selectors[row].check_members(member_order(pool))
            if name == main:
                main_row = row
    are_pairs = most_candidates == 2 and has_only_pairs(selectors[main_row], pool)
    return ComparedMethods(selectors, main_row, lacking, are_pairs)


def _lacking(asked: Sequence[str], pool: Pool, settings: SelectionSettings) -> dict[str, list[str]]:
    """The methods that cannot run, by what would let them. None that was asked for may be among them."""
    lacking: dict[str, list[str]] = {}
    for name in asked or METHODS:
        remedy = _remedy(name, pool, settings)
        if remedy and asked:
            raise InputError(f"{name} cannot run on this input: {remedy}")
        if remedy:
            lacking.setdefault(remedy, []).append(name)
    return lacking


def _rows(
    method: str, settings: SelectionSettings, with_additions: bool
) -> list[tuple[str, SelectionSettings]]:
    """The plain method, and then the same with each of `_ADDITIONS` added in turn."""
    taken = [option for option in settings.given() if option in METHODS[method].options]
    left_out: dict[str, Any] = {
        option: None for option in settings.given() if option not in taken or option in _ADDITIONS
    }
    rows = [(method, dataclasses.replace(settings, method=method, **left_out))]
    for addition in _ADDITIONS:
        if with_additions and addition in taken:
            name, own = rows[-1]
            own = dataclasses.replace(own, **{addition: getattr(settings, addition)})
            if addition == "fuse":
                own = dataclasses.replace(
                    own, **{option: getattr(settings, option) for option in FUSION_OPTIONS}
                )
            rows.append((f"{name}+{addition}", own))
    return rows


def _remedy(method: str, pool: Pool, settings: SelectionSettings) -> str | None:
    """What would let a method run; None if it can."""
    field = METHODS[method].field
    if field is None:
        return METHODS[method].remedy(settings)
    for number, line in enumerate(pool, 1):
        if any(candidate.text.strip() and getattr(candidate, field) is None for candidate in line):
            return _field_remedy(field) + (f" (line {number} lacks one)" if number > 1 else "")
    return None


def _field_remedy(field: str) -> str:
    if field == "log_prob":
        other = by_front("what onmt_translate --details writes", python="Candidates that have a log_prob")
        return f"give {spelled('log_probs')}, or {other}"
    other = by_front(
        'JSON Lines with an "lm_score" for each candidate', python="Candidates that have an lm_score"
    )
    return f"give {spelled('lm_scores')}, or {other}"
