"""From the options that say where a text's answer is, to the function that finds it."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.options import Option
from onmt_postens.scorers.patterns import UserPattern
from onmt_postens.spelling import spelled

#: Gives a text's answer, or "" if it has none. It may raise SlowPattern.
AnswerFinder = Callable[[str], str]

#: Any of them makes a method compare only the answers in the texts.
ANSWER_OPTIONS = {
    "answers": Option(
        "go by each text's final answer: in JSON, in \\boxed{}, after 'the answer is', or its last number",
        kind=bool,
        takes_function=True,
    ),
    "answer_pattern": Option("the answer is the last match, or its first group", metavar="REGEX"),
    "answer_field": Option(
        "the answer is this field of the text's JSON, such as result.label", metavar="NAME"
    ),
}


def answer_finder(given: Mapping[str, Any]) -> AnswerFinder:
    """From the values of `ANSWER_OPTIONS`."""
    # Their patterns take a few milliseconds to compile.
    from onmt_postens.scorers.answers.final import final_answer
    from onmt_postens.scorers.answers.json_fields import last_field

    own, pattern, field = map(given.get, ANSWER_OPTIONS)
    places = [name for name in ANSWER_OPTIONS if given.get(name) not in (None, True, False)]
    if len(places) > 1:
        raise InputError(
            f"{' and '.join(map(spelled, places[:2]))} both say where the answer is; give only one"
        )
    if pattern is not None:
        return functools.partial(_last_match, UserPattern("answer_pattern", pattern))
    if field is not None:
        if not (isinstance(field, str) and field):
            raise InputError(
                f"{spelled('answer_field')}: found {field!r}; expected a name, such as answer or result.label"
            )
        return functools.partial(last_field, field)
    if places and not callable(own):
        raise InputError(f"{spelled('answers')}: found {own!r:.40}; expected True, or a function of a text")
    return functools.partial(_own_answer, own) if callable(own) else final_answer


def _own_answer(find: Callable[[str], object], text: str) -> str:
    answer = find(text) if text.strip() else None
    return "" if answer is None else str(answer).strip()


def _last_match(pattern: UserPattern, text: str) -> str:
    """Among alternatives with a group each, the first group is that of the one that matched."""
    answer = ""
    for match in pattern.matches(text):
        groups = [group for group in match.groups() or [match[0]] if group is not None]
        if groups and groups[0].strip():
            answer = groups[0].strip()
    return answer
