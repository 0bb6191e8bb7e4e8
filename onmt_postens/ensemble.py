"""Members joined to a selector: the one engine of the command, the API, the service and the paper."""

import dataclasses
import functools
import logging
import math
import os
import sys
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, cast

from onmt_postens.candidates import Candidate, Candidates, Selection, source_list
from onmt_postens.decoder.devices import local_device, parse_devices
from onmt_postens.decoder.output_notices import OutputNotices
from onmt_postens.decoder.settings import RUNTIME_ENSEMBLES, Count, DecodeSettings
from onmt_postens.errors import InputError, MemberError, first_few
from onmt_postens.files.streams import FilePath
from onmt_postens.files.validation import validated
from onmt_postens.installation import require_host
from onmt_postens.members.lineup import (
    checked,
    joint_member,
    most_candidates,
    own_weights,
    separate_members,
    without_dropped,
)
from onmt_postens.members.spec import MemberSpec
from onmt_postens.runtime.call import RunProgress, RunSettings
from onmt_postens.runtime.pool import Machine
from onmt_postens.runtime.runner import Runner
from onmt_postens.selection.batch import MAX_CANDIDATES, Line, LineError, Sources
from onmt_postens.selection.building import build_selector, resolved, warn_if_too_few
from onmt_postens.selection.fusion.fuser import Fuser
from onmt_postens.selection.fusion.veto import FusionVeto
from onmt_postens.selection.given import candidate_lines
from onmt_postens.selection.learned.evidence import Needs
from onmt_postens.selection.learned.selector_file import SelectorFile
from onmt_postens.selection.methods import METHODS
from onmt_postens.selection.pairs import no_majority, refuse_pairs
from onmt_postens.selection.pieces import PieceJoiner
from onmt_postens.selection.selector import Selector
from onmt_postens.selection.settings import OPTIONS, SelectionSettings

#: Fewer may all be lines that a model will not answer.
_FEWEST_BLANK_LINES = 3
_FOR_TWO_MEMBERS = "Add a third member, or `samples:` or --pool_size, or give one a higher `weight:`."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """Everything that makes an ensemble, as flags or arguments gave it."""

    #: Checked already. With none, the ensemble only selects.
    members: Sequence[MemberSpec]
    #: None where nothing is selected: each line's candidates then stay in their members' own order.
    selection: SelectionSettings | None = None
    run: RunSettings = RunSettings()
    #: For LMRank.
    language_model: FilePath | None = None


@dataclass(frozen=True)
class Answer:
    """One line, from its source to its output."""

    source: str
    candidates: list[Candidate]
    selection: Selection


@dataclass(frozen=True)
class Output:
    """One entry of a line's n-best list."""

    text: str
    #: The method's score, or the search's where nothing is selected.
    score: float | None
    #: What it is, or was fused from.
    candidate: Candidate


class Ensemble:
    """Several members, loaded and ready. It can be shared between threads, whose calls take turns.

    `method` is a selection method, "EnsSum" or "EnsMul"; by default the one that `weights`, `selector` or
    `utility` imply, or PostCosB. `members` is a `--members` file, whose members follow `models`. The other
    arguments are the flags of `onmt_translate` without their dashes, such as `beam_size=10` or `kappa=2`.
    """

    def __init__(
        self,
        models: Sequence[FilePath] = (),
        method: str | None = None,
        *,
        members: FilePath | None = None,
        pool_size: int | None = None,
        min_members: int | None = None,
        workers: int | None = None,
        devices: Sequence[str | int] = ("cpu",),
        **options: Any,
    ) -> None:
        for name, count in {"pool_size": pool_size, "min_members": min_members, "workers": workers}.items():
            if count is not None:
                validated(Count, count, name, strict=True)
        models = [models] if isinstance(models, str | os.PathLike) else list(models)
        if not all(isinstance(path, str | os.PathLike) for path in [*models, members or ""]):
            raise InputError("models and members are paths; a function of your own goes in a members file.")
        machine = Machine(parse_devices([devices] if isinstance(devices, str | int) else devices), workers)
        run = resident(RunSettings(machine, min_members=min_members))
        language_model = options.pop("lm", None)
        selection = {name: options.pop(name) for name in OPTIONS if name in options}
        decoding = DecodeSettings().updated(options)
        if str(method).lower() in map(str.lower, RUNTIME_ENSEMBLES):
            others = {
                "lm": language_model,
                "members": members,
                "pool_size": pool_size,
                "min_members": min_members,
            }
            if unusable := [name for name, value in (selection | others).items() if value is not None]:
                raise InputError(f"{unusable[0]} has no effect on {method}; leave it out.")
            joint = [joint_member(models, decoding, method)] if models else []
            self._start(Plan(checked(joint, selecting=False), None, run))
        else:
            if decoding.n_best > 1:
                raise InputError("n_best: to select among each member's N best, give pool_size=N.")
            specs = separate_members(models, decoding, members, pool_size)
            settings = SelectionSettings(method, **selection).with_files_read()
            self._start(Plan(without_dropped(specs, settings.dropped_members), settings, run, language_model))

    @classmethod
    def from_plan(cls, plan: Plan) -> "Ensemble":
        """For our own commands; it is not public."""
        ensemble = cls.__new__(cls)
        ensemble._start(plan)
        return ensemble

    def translate(self, lines: Iterable[str]) -> list[str]:
        """The best output for each source line."""
        return [answer.selection.text for answer in with_some_text(self.answers(_rows(lines)))]

    def candidates(self, lines: Iterable[str]) -> list[list[Candidate]]:
        """Every member's output for each source line, in the members' order."""
        return [line for part in self._runner.decode(_rows(lines)) for line in part.candidates]

    def select(
        self, candidates: list[list[Candidate]], sources: Sequence[str] | None = None
    ) -> list[Selection]:
        """The method's choice, with every score, for each line of what `candidates` gave for `sources`."""
        if sources is not None and len(sources) != len(candidates):
            raise InputError(f"found {len(sources)} sources for {len(candidates)} lines; give one for each.")
        lines = PieceJoiner().joined(cast(Candidates, candidate_lines(candidates)))
        if self._selector and len(lines) > 1:
            refuse_pairs(self._selector, lines, sources)
        texts = sources or (candidate.text for line in lines for candidate in line)
        return self._choose(lines, sources, self._runner.source_form.has_pieces(texts))[1]

    def select_part(self, lines: Candidates, sources: Sources) -> list[Selection]:
        """`select`, for lines of raw text. It is not public."""
        return self._choose(cast(Candidates, candidate_lines(lines)), sources, in_pieces=False)[1]

    def expect_raw_text(self) -> None:
        """Raises InputError if a member cannot read it. It is not public."""
        self._runner.source_form.announce(in_pieces=False)

    def engines(self) -> list[str]:
        """What decodes each member, in the log's words. It is not public."""
        return [note.text for spec in self._members if (note := spec.engine_note(self._device))]

    def check_lines(self, lines: Sequence[Line], sources: Sources) -> None:
        """For candidates that are not its members' own. It is not public."""
        if self._selector:
            self._selector.check_lines(lines)
            if len(lines) > 1:
                refuse_pairs(self._selector, lines, sources)

    def answers(
        self,
        rows: Iterable[tuple[str, ...]],
        progress: RunProgress | None = None,
        in_pieces: bool | None = None,
    ) -> Generator[Answer, None, None]:
        """Streams any number of (source,) or (source, target) rows. It is not public."""
        done, joiner = 0, PieceJoiner()
        with closing(self._runner.decode(rows, progress, in_pieces)) as parts:
            for part in parts:
                try:
                    if self._selector and len(self._members) == 2 and not most_candidates(self._members):
                        refuse_pairs(self._selector, part.candidates, part.sources)
                    lines, selections = self._choose(
                        joiner.joined(part.candidates), part.sources, part.in_pieces
                    )
                except LineError as error:
                    raise type(error)(done + error.index, error.problem) from error.__cause__
                answers = list(map(Answer, part.sources, lines, selections))
                with self._watching:
                    for each in answers:
                        self._notices.watch(each.source, each.candidates, each.selection.text, part.in_pieces)
                yield from answers
                done += len(lines)
        with self._watching:
            self._notices.warn()

    def outputs(self, answer: Answer, count: int) -> list[Output]:
        """A line's best `count`, with empty ones where it has too few candidates. It is not public."""
        candidates, selection = answer.candidates, answer.selection
        if self._selector is None:
            outputs = [Output(each.text, each.search_score, each) for each in candidates[:count]]
        else:
            others = (
                self._selector.ranking(candidates, selection, count, answer.source)[1:] if count > 1 else []
            )
            outputs = [Output(selection.text, selection.scores[selection.index], candidates[selection.index])]
            outputs += [Output(candidates[at].text, selection.scores[at], candidates[at]) for at in others]
        return outputs + [Output("", -math.inf, Candidate(""))] * (count - len(outputs))

    def close(self) -> None:
        """Frees the models and ends the worker processes."""
        self._runner.close()

    def __enter__(self) -> "Ensemble":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, plan: Plan) -> None:
        """What selection needs is checked first, since loading the members takes longer."""
        self.member_names = [spec.name for spec in plan.members]
        self.method = self._selector = self._language_model = self._veto = None
        self._members = plan.members
        self._device = local_device(plan.run.machine.devices[0])
        self._notices = OutputNotices(
            {spec.name: spec.length_option() for spec in plan.members},
            keeps_unknown_words=not any(
                spec.settings.replace_unk or spec.settings.ban_unk_token for spec in plan.members
            ),
            selects=plan.selection is not None,
        )
        self._selecting, self._watching = threading.Lock(), threading.Lock()
        if plan.selection is not None:
            self._selection = dataclasses.replace(resolved(plan.selection), device=self._device)
            settings = _with_members_parts(self._selection, plan.members)
            self.method = settings.method
            _require_scores(settings, plan)
            self._selector = build_selector(settings)
            if plan.members:
                self._selector.check_members(self.member_names)
                candidates = most_candidates(plan.members)
                if candidates and candidates > MAX_CANDIDATES:
                    raise InputError(
                        f"the members would give {candidates:,} candidates a line, over the limit of "
                        f"{MAX_CANDIDATES:,}; lower --pool_size, or give fewer members."
                    )
                has_log_probs = all(spec.gives_log_probs for spec in plan.members)
                if candidates == len(plan.members) == 2 and not (
                    self._selector.tells_two_apart or (self._selector.breaks_ties and has_log_probs)
                ):
                    raise no_majority(self._selector, _FOR_TWO_MEMBERS)
                if candidates and settings.weights is None:
                    warn_if_too_few(settings, candidates)
            if plan.language_model is not None:
                require_host("--lm")
                from onmt_postens.host.scoring import LanguageModel

                self._language_model = LanguageModel(plan.language_model, self._device)
            self._veto = _members_veto(self._selector, plan.members, self._device)
        self._runner = Runner(plan.members, plan.run)

    @functools.cached_property
    def _choosers_of_pieces(self) -> tuple[Selector, FusionVeto | None]:
        """The members' word vectors and vetoes must not cut a text that is in pieces already."""
        selector, members = self._selector, [spec.for_pieces() for spec in self._members]
        assert selector
        if _borrows_vectors(self._selection):
            selector = build_selector(_with_members_parts(self._selection, members))
            selector.check_members(self.member_names)
        return selector, _members_veto(selector, members, self._device)

    def _choose(
        self, lines: Candidates, sources: Sources, in_pieces: bool
    ) -> tuple[Candidates, list[Selection]]:
        """The candidates, with LM scores if the method uses them, and each line's selection."""
        if self._selector is None:
            return lines, [
                Selection(line[0].text, 0, tuple(each.search_score or 0.0 for each in line)) for line in lines
            ]
        with self._selecting:
            if self._language_model:
                lines = self._language_model.scored(lines)
            differs = in_pieces and any(spec.settings.applies_own_subwords for spec in self._members)
            selector, veto = self._choosers_of_pieces if differs else (self._selector, self._veto)
            selections = selector.select_many(lines, sources)
            if veto and sources is not None:
                selections = veto.review(sources, lines, selections)
        return lines, selections


def with_some_text(answers: Iterable[Answer]) -> Iterator[Answer]:
    """The answers, and then an error if every reply was refused or cut off before its first word."""
    blank = has_text = 0
    for answer in answers:
        has_text += bool(answer.selection.text.strip())
        blank += all(each.finish_reason for each in answer.candidates)
        yield answer
    if not has_text and blank >= _FEWEST_BLANK_LINES:
        raise MemberError(
            f"no member wrote any text on {blank:,} lines: every reply was refused, empty or cut off.\n"
            "Check the prompt and the account; a reasoning model may need a higher `max_tokens:`."
        )


def resident(run: RunSettings) -> RunSettings:
    """For many small calls: the members stay loaded, and a call is not cut into chunks."""
    return dataclasses.replace(run, keep_loaded=True, chunk_lines=sys.maxsize)


def _rows(lines: Iterable[str]) -> list[tuple[str, ...]]:
    return [(source,) for source in source_list(lines)]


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
            raise InputError(
                f"{user} needs --lm, a language model's checkpoint (see docs/training-configs.md)."
            )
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
