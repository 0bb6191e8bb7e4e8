"""The work behind the routes, with no HTTP in it."""

import functools
from typing import Any

from onmt_postens.candidates import Candidate
from onmt_postens.ensemble import Answer, Ensemble
from onmt_postens.errors import InputError
from onmt_postens.search.settings import DecodeSettings
from onmt_postens.selection.building import build_selector, canonical_method
from onmt_postens.selection.methods import DEFAULT_METHOD, METHODS
from onmt_postens.selection.selector import Selector
from onmt_postens.selection.settings import SelectionSettings
from onmt_postens.service.messages import PostedCandidate, Selected, SelectRequest, Translation

#: What the host's /models shows of a model's options, and what a client of ours reads there.
_SHOWN = "beam_size n_best min_length max_length max_length_ratio length_penalty alpha replace_unk".split()


class Backend:
    def __init__(self, ensemble: Ensemble, settings: DecodeSettings) -> None:
        self._ensemble = ensemble
        self._settings = settings
        #: Empty where the server only selects.
        self.member_names = ensemble.member_names

    def options(self) -> dict[str, Any]:
        rarer = self._settings.host_options
        shown = {name: rarer[name] for name in rarer if name.startswith(("coverage_", "random_sampling_"))}
        return shown | {name: getattr(self._settings, name) for name in _SHOWN}

    def translate(self, sources: list[str]) -> list[list[Translation]]:
        """Each source's `n_best` answers."""
        return [self._translations(answer) for answer in self._ensemble.answers((line,) for line in sources)]

    def select(self, request: SelectRequest) -> list[Selected]:
        lines = [list(map(_candidate, line)) for line in request.lines]
        if request.sources is not None and len(request.sources) != len(lines):
            raise InputError(
                f"found {len(request.sources)} sources for {len(lines)} lines; give one for each"
            )
        method = canonical_method(request.method or self._ensemble.method or DEFAULT_METHOD)
        if method == self._ensemble.method:
            selections = self._ensemble.select(lines, request.sources)
        else:
            selections = _plain_selector(method).select_many(lines, request.sources)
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

    def _translations(self, answer: Answer) -> list[Translation]:
        n_best = self._settings.n_best
        return [
            Translation(
                src=answer.source,
                tgt=output.text,
                n_best=n_best,
                pred_score=output.candidate.search_score,
                member=output.candidate.member,
                agreement=answer.selection.agreement if rank == 0 else None,
            )
            for rank, output in enumerate(self._ensemble.outputs(answer, n_best))
        ]


@functools.cache
def _plain_selector(method: str) -> Selector:
    """A request names a method and nothing else, so it can never name a file or code."""
    if METHODS[method].need:
        raise InputError(f"{method} needs a file, so the server must be started with it as its method")
    return build_selector(SelectionSettings(method))


def _candidate(posted: str | PostedCandidate) -> Candidate:
    return Candidate(posted) if isinstance(posted, str) else Candidate(**posted.model_dump())
