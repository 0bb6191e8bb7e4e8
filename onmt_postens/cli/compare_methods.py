"""Which selectors `compare` runs, and what it says of those that cannot run on its input."""

import argparse
from collections.abc import Sequence
from typing import Any

from onmt_postens.candidates import member_order
from onmt_postens.cli.selection_flags import selector_options
from onmt_postens.errors import InputError
from onmt_postens.evaluation.scoreboard import Pool
from onmt_postens.selection.base import Selector
from onmt_postens.selection.methods import (
    METHODS,
    NEEDED_OPTIONS,
    build_selector,
    chosen_method,
    refuse_unused,
    warn_if_too_few,
)

_REMEDIES = {
    "log_prob": "give --log_probs, or what onmt_translate --details writes",
    "lm_score": 'give --lm_scores, or JSON Lines with an "lm_score" for each candidate',
}
#: These make further rows, so that their effect shows beside the plain method.
_ADDITIONS = ("weights", "fuse")


def compared_selectors(
    asked: Sequence[str], pool: Pool, options: argparse.Namespace
) -> tuple[dict[str, Selector], str, list[str]]:
    """The selectors by their rows' names, the name of the main one, and notes on those left out."""
    given = selector_options(options)
    usable: list[str] = []
    lacking: dict[str, list[str]] = {}
    for name in asked or METHODS:
        remedy = _remedy(METHODS[name].needs, pool, given)
        if remedy and asked:
            raise InputError(f"{name} cannot run on this input: {remedy}")
        (lacking.setdefault(remedy, []) if remedy else usable).append(name)
    for option, value in given.items():
        if not any(option in METHODS[name].options for name in usable) and not _fusion_takes(option, given):
            refuse_unused(usable[0], {option: value})
    main = asked[0] if asked else chosen_method(None, given.get("weights"), options.encoding)
    if main not in usable:
        raise InputError(f"the weights are for {main}: {_remedy(METHODS[main].needs, pool, given)}")
    warn_if_too_few(main, max(map(len, pool)))
    if "embeddings" in given:
        from onmt_postens.files.vectors import VectorFile

        given["embeddings"] = VectorFile(given["embeddings"], options.encoding)  # Once for all methods.

    selectors, explained = {}, main
    for name in usable:
        own = {option: value for option, value in given.items() if option in METHODS[name].options}
        additions = {option: own.pop(option) for option in _ADDITIONS if option in own}
        selectors[name] = build_selector(name, **own, encoding=options.encoding)
        label = name
        for option, value in additions.items() if name in (asked or [main]) else ():
            label, own[option] = f"{label}+{option}", value
            own |= {key: given[key] for key in given if _fusion_takes(key, own)}
            selectors[label] = build_selector(name, **own, encoding=options.encoding)
            selectors[label].check_members(member_order(pool))
        explained = label if name == main else explained
    return selectors, explained, [f"Left out {' and '.join(names)}: {why}." for why, names in lacking.items()]


def _fusion_takes(option: str, given: dict[str, Any]) -> bool:
    return option == "f_beta" and "fuse" in given


def _remedy(need: str | None, pool: Pool, given: dict[str, Any]) -> str | None:
    """What would meet a method's need; None if it is met."""
    if need is None or need in given:
        return None
    if need in NEEDED_OPTIONS:
        return NEEDED_OPTIONS[need]
    for number, line in enumerate(pool, 1):
        if any(candidate.text.strip() and getattr(candidate, need) is None for candidate in line):
            return _REMEDIES[need] + (f" (line {number} lacks one)" if number > 1 else "")
    return None
