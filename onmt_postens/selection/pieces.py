"""Joins the subword pieces of members that are cut otherwise than the rest, so that words vote."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar, cast

from onmt_postens.candidates import Candidate
from onmt_postens.scorers.markup import find_subword_mark, has_subword_sign, joined_pieces

_SAMPLED_LINES = 40

Lines = TypeVar("Lines", bound=Sequence[Sequence[Any]])


class PieceJoiner:
    """For one input's lines, in any number of calls. Members that all use one kind of pieces vote fairly."""

    def __init__(self) -> None:
        self._sample: list[Sequence[Any]] = []
        self._marks: dict[object, str] = {}

    def joined(self, lines: Lines) -> Lines:
        if len(self._sample) < _SAMPLED_LINES:
            self._sample += lines[: _SAMPLED_LINES - len(self._sample)]
            self._marks |= _marks_to_join(self._sample)
        if not self._marks:
            return lines
        marks = self._marks
        joined = [
            [_joined(each, marks.get(_member(each, at))) for at, each in enumerate(line)] for line in lines
        ]
        return cast(Lines, joined)


def _marks_to_join(lines: Sequence[Sequence[Any]]) -> dict[object, str]:
    if not has_subword_sign("\n".join([_text(each) for line in lines for each in line])):
        return {}
    texts = defaultdict(list)
    for line in lines:
        for place, each in enumerate(line):
            texts[_member(each, place)].append(_text(each))
    marks = {member: find_subword_mark(own) for member, own in texts.items()}
    written: dict[str | None, set[str]] = defaultdict(set)
    whole: dict[str | None, set[str]] = defaultdict(set)
    for member, mark in marks.items():
        for text in texts[member]:
            written[mark].update(text.split())
            whole[mark].update((joined_pieces(text, mark) if mark else text).split())
    # Code has @@ and ## too, so joining must make a word that members with another mark, or none, wrote.
    proven = {
        mark
        for mark in whole
        if any((whole[mark] - written[mark]) & whole[other] for other in whole if other != mark)
    }
    return {member: mark for member, mark in marks.items() if mark and mark in proven}


def _member(candidate: object, place: int) -> object:
    return getattr(candidate, "member", "") or place


def _text(candidate: object) -> str:
    return str(candidate.text if isinstance(candidate, Candidate) else candidate)


def _joined(candidate: Any, mark: str | None) -> Any:
    if mark is None or not isinstance(candidate, Candidate | str):
        return candidate
    text = joined_pieces(_text(candidate), mark)
    return dataclasses.replace(candidate, text=text) if isinstance(candidate, Candidate) else text
