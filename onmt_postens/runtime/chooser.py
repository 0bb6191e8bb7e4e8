"""A selector, with what the members add to it: word vectors, weights and the veto of fused texts."""

import dataclasses
import functools
import logging
import threading
from collections.abc import Hashable, Mapping, Sequence

from onmt_postens.candidates import Candidates, Selection
from onmt_postens.errors import InputError, first_few
from onmt_postens.files.weights import WeightsFile
from onmt_postens.installation import require_host
from onmt_postens.members.lineup import (
    most_candidates,
    own_weights,
)
from onmt_postens.members.spec import MemberSpec
from onmt_postens.runtime.plan import Plan
from onmt_postens.runtime.rounds import Lead
from onmt_postens.selection.batch import MAX_CANDIDATES, Sources
from onmt_postens.selection.building import build_selector, resolved, warn_if_too_few
from onmt_postens.selection.fusion.fuser import Fuser
from onmt_postens.selection.fusion.veto import FusionVeto
from onmt_postens.selection.learned.evidence import Needs
from onmt_postens.selection.learned.selector_file import SelectorFile
from onmt_postens.selection.methods import METHODS
from onmt_postens.selection.pairs import no_majority
from onmt_postens.selection.selector import Selector
from onmt_postens.selection.settings import SelectionSettings

_FOR_TWO_MEMBERS = "Add a third member, or `samples:` or --pool_size, or give one a higher `weight:`."

log = logging.getLogger(__name__)


class Chooser:
    """Making one refuses a method that cannot work with the plan's members. Threads take turns."""

    def __init__(self, plan: Plan, device: str) -> None:
        assert plan.selection is not None
        self._members, self._device = plan.members, device
        self._selection = dataclasses.replace(resolved(plan.selection), device=device)
        settings = _with_members_parts(self._selection, plan.members)
        self.method = settings.method
        _require_scores(settings, plan)
        self.selector = build_selector(settings)
        if plan.members:
            _check_members(self.selector, settings, plan.members)
        self._language_model = None
        if plan.language_model is not None:
            require_host("--lm")
            from onmt_postens.host.scoring import LanguageModel

            self._language_model = LanguageModel(plan.language_model, device)
        self._veto = _members_veto(self.selector, plan.members, device)
        self._lock = threading.Lock()
        votes = plan.run.stop_at_lead
        self.lead = Lead(votes, _weights_by_name(settings), self._ballots) if votes else None

    def choose(
        self, lines: Candidates, sources: Sources, in_pieces: bool
    ) -> tuple[Candidates, list[Selection]]:
        """The candidates, with LM scores if the method uses them, and each line's selection."""
        with self._lock:
            if self._language_model:
                lines = self._language_model.scored(lines)
            differs = in_pieces and any(spec.settings.applies_own_subwords for spec in self._members)
            selector, veto = self._for_pieces if differs else (self.selector, self._veto)
            selections = selector.select_many(lines, sources)
            if veto and sources is not None:
                selections = veto.review(sources, lines, selections)
        return lines, selections

    def _ballots(self, lines: Candidates) -> list[list[Hashable]]:
        with self._lock:
            return self.selector.ballots(lines)

    @functools.cached_property
    def _for_pieces(self) -> tuple[Selector, FusionVeto | None]:
        """The members' word vectors and vetoes must not cut a text that is in pieces already."""
        selector, members = self.selector, [spec.for_pieces() for spec in self._members]
        if _borrows_vectors(self._selection):
            selector = build_selector(_with_members_parts(self._selection, members))
            selector.check_members([spec.name for spec in members])
        return selector, _members_veto(selector, members, self._device)


def _check_members(selector: Selector, settings: SelectionSettings, members: Sequence[MemberSpec]) -> None:
    selector.check_members([spec.name for spec in members])
    candidates = most_candidates(members)
    if candidates and candidates > MAX_CANDIDATES:
        raise InputError(
            f"the members would give {candidates:,} candidates a line, over the limit of "
            f"{MAX_CANDIDATES:,}; lower --pool_size, or give fewer members."
        )
    has_log_probs = all(spec.gives_log_probs for spec in members)
    if candidates == len(members) == 2 and not (
        selector.tells_two_apart or (selector.breaks_ties and has_log_probs)
    ):
        raise no_majority(selector, _FOR_TWO_MEMBERS)
    if candidates and settings.weights is None:
        warn_if_too_few(settings, candidates)


def _weights_by_name(settings: SelectionSettings) -> Mapping[str, float]:
    if isinstance(learned := settings.selector, SelectorFile):
        return dict(zip(learned.setting.members, learned.model.weights().tolist(), strict=True))
    weights = settings.weights.weights if isinstance(settings.weights, WeightsFile) else settings.weights
    if weights is not None and not isinstance(weights, Mapping):
        raise InputError(
            "stop_at_lead leaves lines with unequal numbers of candidates; give weights by name."
        )
    return weights or {}


def _borrows_vectors(settings: SelectionSettings) -> bool:
    return "embeddings" in METHODS[str(settings.method)].options and settings.embeddings is None


def _with_members_parts(settings: SelectionSettings, members: Sequence[MemberSpec]) -> SelectionSettings:
    """With the word vectors and the weights that the members bring."""
    offers = filter(None, (spec.target_vectors() for spec in members))
    if _borrows_vectors(settings) and (found := next(offers, None)):
        path, vectors = found
        log.warning("no --embeddings given: %s uses the target embeddings of %s", settings.method, path)
        settings = dataclasses.replace(settings, embeddings=vectors)
    if weights := own_weights(members):
        if settings.weights is not None:
            raise InputError("--members gives weights and so does --weights; keep one of the two.")
        if "weights" not in METHODS[str(settings.method)].options:
            raise InputError(f"{settings.method} cannot use the weights in --members; leave them out.")
        settings = dataclasses.replace(settings, weights=weights)
    return settings


def _require_scores(settings: SelectionSettings, plan: Plan) -> None:
    method = str(settings.method)
    learned = settings.selector if isinstance(settings.selector, SelectorFile) else None
    needs = learned.setting.needs if learned else Needs()
    if learned and plan.members and needs.outside_scores:
        raise InputError(
            f"{learned.name} needs the outside score {needs.outside_scores[0]}, which no member gives; write "
            "--details, score those, and run `onmt_postens select`; or learn with that score as a --utility."
        )
    lacking = [spec.name for spec in plan.members if not spec.gives_log_probs]
    if lacking and METHODS[method].field == "log_prob":
        raise InputError(f'{method} ranks by "log_prob", and gets none from {first_few(lacking)}.')
    if plan.language_model is None:
        if METHODS[method].field == "lm_score" or (plan.members and "lm_score" in needs.fields):
            user = learned.name if learned else method
            raise InputError(f"{user} needs --lm, a language model's checkpoint (see docs/training.md).")
    elif METHODS[method].field != "lm_score" and not learned:
        raise InputError(f"--lm has no effect on {method}; leave it out, or use LMRank.")


def _members_veto(selector: Selector, members: Sequence[MemberSpec], device: str) -> FusionVeto | None:
    if not isinstance(selector, Fuser):
        return None
    loaders = {}
    for spec in members:
        if spec.weight != 0:
            loaders.update(spec.output_scorers(device))
    return FusionVeto(selector, list(loaders.values()))
