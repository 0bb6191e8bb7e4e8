"""Checks a call's keywords against its command's options, as argparse checks flags."""

from pathlib import Path
from typing import Annotated, Any

from onmt_postens.errors import InputError
from onmt_postens.files.validation import validated
from onmt_postens.options import ENCODING, Given, Option, OptionGroups, refuse_unknown
from onmt_postens.selection.grids import is_nested
from onmt_postens.selection.settings import SelectionSettings, selection_options, selection_settings

#: The names that Python spells out, and what stands for the flags that name files.
_ELSEWHERE = {
    "ref": "give `references`",
    "src": "give `sources`",
    "output": "call .save(path) on what tune or learn returns, or .to_pandas() on any result",
    "report": "call .report(path) on what compare returns",
    "per_line": "call .per_line() on what score returns",
    "n_best": "give each line's list of Candidates, with their `member` and `rank`",
}


def checked_keywords(function: str, groups: OptionGroups, keywords: Given) -> Given:
    options = {name: option for group in groups.values() for name, option in group.items()}
    given = {name: value for name, value in keywords.items() if value is not None}
    refuse_unknown(function, given, options, _ELSEWHERE)
    return {name: _checked(name, options[name], value) for name, value in given.items()}


def keyword_settings(function: str, method: str | None, keywords: Given) -> SelectionSettings:
    groups = {"": selection_options() | {"encoding": ENCODING}}
    return selection_settings(checked_keywords(function, groups, keywords), method)


def _checked(name: str, option: Option, value: Any) -> Any:
    if option.repeats in ("one", "many"):
        return (list(value) or None) if is_nested(value) else [value]
    if (option.takes_function and callable(value)) or (option.kind is bool and option.metavar):
        return value
    if option.choices:
        if not isinstance(value, str) or value.lower() not in option.choices:
            raise InputError(f"{name} is one of {', '.join(option.choices)}; found {value!r}")
        return value.lower()
    if option.kind is int:
        from annotated_types import Interval

        return validated(Annotated[int, Interval(ge=option.least, le=option.most)], value, name)
    if option.kind is Path:
        return str(validated(Path, value, name))
    return value if option.kind is None else validated(option.kind, value, name)
