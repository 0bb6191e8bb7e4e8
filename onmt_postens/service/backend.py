"""The work behind the routes, with no HTTP in it."""

import functools
from collections.abc import Sequence
from typing import Any

from onmt_postens.candidates import Candidate, Selection
from onmt_postens.errors import InputError
from onmt_postens.members.choosing import Chooser
from onmt_postens.runtime.loaded import LoadedMembers
from onmt_postens.search.settings import DecodeSettings
from onmt_postens.selection.base import Selector, ranking
from onmt_postens.selection.methods import METHODS, NEEDED_OPTIONS, build_selector, chosen_method
from onmt_postens.service.messages import PostedCandidate, Selected, SelectRequest, Translation

#: What the host's /models shows of a model's options, and what a client of ours reads there.
_SHOWN = "beam_size n_best min_length max_length max_length_ratio length_penalty alpha replace_unk".split()


class Backend:
    """Without `members` it only selects; without a `chooser` its one member answers."""

    def __init__(
        self, members: LoadedMembers | None, chooser: Chooser | None, settings: DecodeSettings
    ) -> None:
        self._members, self._chooser, self._settings = members, chooser, settings
        self.n_best = settings.n_best
        self.member_names = [spec.name for spec in members.specs] if members else []

    def options(self) -> dict[str, Any]:
        rarer = self._settings.host_options
        shown = {name: rarer[name] for name in rarer if name.startswith(("coverage_", "random_sampling_"))}
        return shown | {name: getattr(self._settings, name) for name in _SHOWN}

    def translate(self, sources: list[str]) -> list[list[Translation]]:
        """Each source's `n_best` answers."""
        assert self._members
        lines = self._members.candidates(sources)
        selections: Sequence[Selection | None] = [None] * len(lines)
        if self._chooser:
            lines, selections = self._chooser.choose(lines, sources)
        return list(map(self._answers, sources, lines, selections))

    def select(self, request: SelectRequest) -> list[Selected]:
        lines = [list(map(_candidate, line)) for line in request.lines]
        if self._chooser and chosen_method(request.method or self._chooser.method) == self._chooser.method:
            selections = self._chooser.choose(lines)[1]
        else:
            selections = _plain_selector(chosen_method(request.method)).select_many(lines)
        return [
            Selected(
                text=each.text,
                winner=each.index,
                scores=list(each.scores),
                agreement=each.agreement,
                fused=each.fused,
            )
            for each in selections
        ]

    def _answers(self, source: str, line: list[Candidate], selection: Selection | None) -> list[Translation]:
        ranked = [line[index] for index in ranking(line, selection)] if selection else line
        ranked = [*ranked, *[Candidate("")] * self.n_best][: self.n_best]
        return [
            Translation(
                src=source,
                tgt=selection.text if selection and not rank else each.text,
                n_best=self.n_best,
                pred_score=each.search_score,
                member=each.member,
                agreement=selection.agreement if selection and not rank else None,
            )
            for rank, each in enumerate(ranked)
        ]


@functools.cache
def _plain_selector(method: str) -> Selector:
    if METHODS[method].needs in NEEDED_OPTIONS:
        raise InputError(f"{method} needs a file, so the server must be started with it as its method")
    return build_selector(method)


def _candidate(posted: str | PostedCandidate) -> Candidate:
    return Candidate(posted) if isinstance(posted, str) else Candidate(**posted.model_dump())
