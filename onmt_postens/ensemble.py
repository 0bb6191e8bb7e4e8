"""Members joined to a selector: the one engine of the command, the API, the service and the paper."""

import math
import os
import threading
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from typing import Any, cast

from onmt_postens.candidates import Candidate, Candidates, Selection, Usage, source_list
from onmt_postens.decoder.conversation import Conversation
from onmt_postens.decoder.devices import local_device, parse_devices
from onmt_postens.decoder.output_notices import OutputNotices
from onmt_postens.decoder.settings import Count
from onmt_postens.errors import InputError, MemberError
from onmt_postens.files.streams import FilePath
from onmt_postens.files.validation import validated
from onmt_postens.members.lineup import (
    most_candidates,
)
from onmt_postens.runtime.call import RunProgress, RunSettings
from onmt_postens.runtime.chooser import Chooser
from onmt_postens.runtime.plan import Plan, plan_from_keywords, resident
from onmt_postens.runtime.pool import Machine
from onmt_postens.runtime.runner import Runner
from onmt_postens.runtime.store import Row
from onmt_postens.selection.batch import Line, LineError, Sources
from onmt_postens.selection.given import candidate_lines
from onmt_postens.selection.pairs import refuse_pairs
from onmt_postens.selection.pieces import PieceJoiner

#: A text, or a conversation in the form of OpenAI's `messages`.
Source = str | Sequence[Mapping[str, Any]]
#: Fewer may all be lines that a model will not answer.
_FEWEST_BLANK_LINES = 3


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
    """Several members, loaded and ready. Threads may share it, and take turns only at local members.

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
        stop_at_lead: int | None = None,
        workers: int | None = None,
        devices: Sequence[str | int] = ("cpu",),
        **options: Any,
    ) -> None:
        counts = {
            "pool_size": pool_size,
            "min_members": min_members,
            "stop_at_lead": stop_at_lead,
            "workers": workers,
        }
        for name, count in counts.items():
            if count is not None:
                validated(Count, count, name, strict=True)
        models = [models] if isinstance(models, str | os.PathLike) else list(models)
        if not all(isinstance(path, str | os.PathLike) for path in [*models, members or ""]):
            raise InputError("models and members are paths; a function of your own goes in a members file.")
        machine = Machine(parse_devices([devices] if isinstance(devices, str | int) else devices), workers)
        run = resident(RunSettings(machine, min_members=min_members, stop_at_lead=stop_at_lead))
        self._start(plan_from_keywords(models, method, members, pool_size, run, options))

    @classmethod
    def from_plan(cls, plan: Plan) -> "Ensemble":
        """For our own commands; it is not public."""
        ensemble = cls.__new__(cls)
        ensemble._start(plan)
        return ensemble

    def translate(self, lines: Iterable[Source]) -> list[str]:
        """The best output for each source line."""
        return [answer.selection.text for answer in with_some_text(self.answers(_rows(lines)))]

    def candidates(self, lines: Iterable[Source]) -> list[list[Candidate]]:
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

    @property
    def usage(self) -> dict[str, Usage]:
        """By member, what all calls so far have cost. A reply that was reused counts nothing."""
        return self._runner.team.ledger.sums()

    def can_answer(self) -> bool:
        """False for some seconds after too many members have failed. It asks none, and is not public."""
        return self._runner.team.policy.can_answer()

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
        rows: Iterable[Row],
        progress: RunProgress | None = None,
        in_pieces: bool | None = None,
    ) -> Generator[Answer, None, None]:
        """Streams any number of rows. It is not public."""
        done, joiner = 0, PieceJoiner()
        one_run = self._selector.one_run() if self._selector else nullcontext()
        with one_run, closing(self._runner.decode(rows, progress, in_pieces)) as parts:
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
        self._members = plan.members
        self._device = local_device(plan.run.machine.devices[0])
        self._notices = OutputNotices(
            {spec.name: spec.length_option() for spec in plan.members},
            keeps_unknown_words=not any(
                spec.settings.replace_unk or spec.settings.ban_unk_token for spec in plan.members
            ),
            selects=plan.selection is not None,
        )
        self._watching = threading.Lock()
        self._chooser = None if plan.selection is None else Chooser(plan, self._device)
        self._selector = self._chooser.selector if self._chooser else None
        self.method = self._chooser.method if self._chooser else None
        self.votes_on_answers = bool(self._selector and self._selector.votes_on_answers)
        self._runner = Runner(plan.members, plan.run, self._chooser.lead if self._chooser else None)

    def _choose(
        self, lines: Candidates, sources: Sources, in_pieces: bool
    ) -> tuple[Candidates, list[Selection]]:
        if self._chooser:
            return self._chooser.choose(lines, sources, in_pieces)
        return lines, [
            Selection(line[0].text, 0, tuple(each.search_score or 0.0 for each in line)) for line in lines
        ]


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


def _rows(lines: Iterable[Source]) -> list[Row]:
    if isinstance(lines, str | bytes) or not isinstance(lines, Iterable):
        raise InputError("expected a list of source lines, each a string or a list of messages.")
    return [
        (Conversation.of(line),) if _is_chat(line) else tuple(source_list([cast(str, line)]))
        for line in lines
    ]


def _is_chat(line: object) -> bool:
    return isinstance(line, list) and any(isinstance(message, Mapping) for message in line)
