"""The work behind the routes, with no HTTP in it."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from onmt_postens.candidates import Candidate, Selection, Usage
from onmt_postens.decoder.conversation import Conversation
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.ensemble import Answer, Ensemble
from onmt_postens.errors import InputError
from onmt_postens.files.details import explanation
from onmt_postens.members.remote.endpoint import EndpointSpec
from onmt_postens.members.spec import MemberSpec
from onmt_postens.selection.building import build_selector, canonical_method
from onmt_postens.selection.methods import DEFAULT_METHOD, METHODS
from onmt_postens.selection.pairs import refuse_pairs
from onmt_postens.selection.pieces import PieceJoiner
from onmt_postens.selection.selector import Selector
from onmt_postens.selection.settings import SelectionSettings
from onmt_postens.service.messages import PostedCandidate, Selected, SelectRequest, Translation

#: What the host's /models shows of a model's options, and what a client of ours reads there.
_SHOWN = "beam_size n_best min_length max_length max_length_ratio length_penalty alpha replace_unk".split()


class PostedLine(NamedTuple):
    """One line of a request to /select."""

    candidates: list[Candidate]
    texts: list[str]
    source: str | None
    method: str


class Backend:
    def __init__(
        self, ensemble: Ensemble, settings: DecodeSettings, members: Sequence[MemberSpec] = ()
    ) -> None:
        self._ensemble = ensemble
        self._settings = settings
        #: Empty where the server only selects.
        self.member_names = ensemble.member_names
        #: By name, the members that are OpenAI-compatible servers, with what their entries set.
        self.endpoints = {
            spec.name: spec.requests.parameters for spec in members if isinstance(spec, EndpointSpec)
        }

    def ignored(self, chat: Conversation) -> dict[str, list[str]]:
        """By sampling field, the members that keep their own setting."""
        sent = {name: chat.parameters(own) for name, own in self.endpoints.items()}
        return {
            field: members
            for field, value in chat.parameters({}).items()
            if (members := [name for name in self.member_names if sent.get(name, {}).get(field) != value])
        }

    def can_answer(self) -> bool:
        return self._ensemble.can_answer()

    def usage(self) -> dict[str, Usage]:
        return self._ensemble.usage

    def options(self) -> dict[str, Any]:
        rarer = self._settings.host_options
        shown = {name: rarer[name] for name in rarer if name.startswith(("coverage_", "random_sampling_"))}
        return shown | {name: getattr(self._settings, name) for name in _SHOWN}

    def answer(self, sources: list[str | Conversation]) -> list[Answer | list[Translation]]:
        """A chat's answer, and a text's `n_best`. A request is too short to show its form, so all are raw."""
        rows: list[Any] = [(source,) for source in sources]
        return [
            answer if isinstance(source, Conversation) else self._translations(answer)
            for source, answer in zip(sources, self._ensemble.answers(rows, in_pieces=False), strict=True)
        ]

    def posted_lines(self, request: SelectRequest) -> list[PostedLine]:
        """Raises InputError for what is wrong with the request as a whole."""
        lines = PieceJoiner().joined([list(map(_candidate, line)) for line in request.lines])
        sources = request.sources
        if sources is not None and len(sources) != len(lines):
            raise InputError(f"found {len(sources)} sources for {len(lines)} lines; give one for each")
        method = canonical_method(request.method or self._ensemble.method or DEFAULT_METHOD)
        # A request names a method and nothing else, so it can never name a file or code.
        if method != self._ensemble.method and METHODS[method].need:
            raise InputError(f"{method} needs a file, so the server must be started with it as its method")
        if method == self._ensemble.method:  # Here, since the lines are selected from in slices.
            self._ensemble.check_lines(lines, sources)
        elif len(lines) > 1:
            refuse_pairs(_plain_selector(method), lines, sources)
        texts = [[each.text for each in line] for line in lines]
        return [
            PostedLine(line, own_texts, source, method)
            for line, own_texts, source in itertools.zip_longest(lines, texts, sources or ())
        ]

    def select(self, posted: list[PostedLine]) -> list[Selected]:
        """The lines are of one request."""
        lines = [line.candidates for line in posted]
        sources = [line.source for line in posted if line.source is not None] or None
        if posted[0].method == self._ensemble.method:
            selections = self._ensemble.select_part(lines, sources)
        else:
            selections = _plain_selector(posted[0].method).select_many(lines, sources)
        return [
            Selected(
                text=each.text,
                winner=each.index,
                scores=list(each.scores),
                agreement=each.agreement,
                fused=each.fused,
                **_answer_field(each, each.answer),
                **(explanation(each) if each.reasons else {}),
            )
            for each in selections
        ]

    def _translations(self, answer: Answer) -> list[Translation]:
        """As in the host, a source's outer white space is kept: twice over, if that is all it has."""
        n_best, source = self._settings.n_best, answer.source
        before, after = source.removesuffix(source.lstrip()), source.removeprefix(source.rstrip())
        found = dict(zip(answer.candidates, answer.selection.answers, strict=False))
        return [
            Translation(
                src=source,
                tgt=before + output.text + after,
                n_best=n_best,
                pred_score=output.candidate.search_score if source.strip() else 0.0,
                member=output.candidate.member,
                agreement=answer.selection.agreement if rank == 0 else None,
                **({"finish_reason": reason} if (reason := output.candidate.finish_reason) else {}),
                **_answer_field(answer.selection, found.get(output.candidate)),
            )
            for rank, output in enumerate(self._ensemble.outputs(answer, n_best))
        ]


def _answer_field(selection: Selection, answer: str | None) -> dict[str, Any]:
    return {"answer": answer} if selection.answers else {}


@functools.cache
def _plain_selector(method: str) -> Selector:
    return build_selector(SelectionSettings(method))


def _candidate(posted: str | PostedCandidate) -> Candidate:
    return Candidate(posted) if isinstance(posted, str) else Candidate(**posted.model_dump())
