"""One call of the runner: its members decode the chunks that are not saved already."""

import dataclasses
import functools
import logging
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from onmt_postens.candidates import Candidates, Usage
from onmt_postens.errors import MemberError, PostEnsembleError, blames_the_lines
from onmt_postens.files.streams import FilePath
from onmt_postens.members.python import PythonSpec
from onmt_postens.members.spec import MemberSpec
from onmt_postens.runtime.failures import FailurePolicy, summarised
from onmt_postens.runtime.identity import Identity, Stamp
from onmt_postens.runtime.pool import Machine, TaskQueue, run_tasks
from onmt_postens.runtime.replies import CallReplies, KeptReplies
from onmt_postens.runtime.saved import prepare_folder
from onmt_postens.runtime.stacks import Stack, Stacker
from onmt_postens.runtime.store import CHUNK_LINES, CandidateStore
from onmt_postens.runtime.tasks import Decoding
from onmt_postens.runtime.usage import Ledger
from onmt_postens.runtime.workers import Worker

#: Told how many lines are decoded, of how many, counting each member's.
RunProgress = Callable[[int, int], object]
#: The members, by position, that each worker may decode with.
Assignment = dict[Worker, tuple[int, ...]]
#: For a round of `--stop_at_lead`: the members that are asked, with the numbers of a paid one's samples.
Samples = Mapping[int, Sequence[int]]
#: Seconds that a failed run waits for the requests that are under way, and so paid for.
_GRACE_SECONDS = 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunSettings:
    """Where and how members run."""

    machine: Machine = Machine()
    candidates_dir: FilePath | None = None
    #: Carry on when members fail, as long as this many are left. None stops at the first failure.
    min_members: int | None = None
    #: Ask for no more candidates once one answer is so many votes ahead.
    stop_at_lead: int | None = None
    chunk_lines: int = CHUNK_LINES
    #: Whether all members stay loaded from call to call. Otherwise a worker holds one at a time, so that
    #: memory follows the workers and not the members.
    keep_loaded: bool = False
    replies: KeptReplies = dataclasses.field(default_factory=KeptReplies, compare=False)


class Team:
    """The members, and what their calls share."""

    def __init__(self, specs: Sequence[MemberSpec], settings: RunSettings) -> None:
        self.specs = specs
        self.settings = settings
        self.policy = FailurePolicy(len(specs), settings.min_members)
        self.stacker = Stacker(specs)
        self.ledger = Ledger(spec.name for spec in specs)


class Call:
    """Fills one store with what it lacks."""

    def __init__(
        self,
        team: Team,
        left_out: set[int],
        replies: CallReplies,
        in_pieces: bool,
        store: CandidateStore,
        progress: RunProgress | None,
        samples: Samples | None = None,
    ) -> None:
        """`left_out` are members, by position, and it adds those that fail."""
        self._specs, self._settings = team.specs, team.settings
        self._policy, self._stacker, self._ledger = team.policy, team.stacker, team.ledger
        self._left_out, self._replies, self._in_pieces = left_out, replies, in_pieces
        self._store, self._progress, self._samples = store, progress, samples
        self._identities: dict[int, Identity] = {}
        self._queues: dict[Worker, TaskQueue[Stack]] = {}
        self._fatal: PostEnsembleError | None = None
        self._lines_done = self._lines_to_do = 0
        self._lock = threading.Lock()
        #: The members whose replies are kept one by one, and those of them that are at work.
        self._paid = {at for at, spec in enumerate(team.specs) if spec.is_paid}
        self._paying: set[int] = set()
        self._has_paid = threading.Condition()

    def chunks_to_decode(self) -> dict[int, list[int]]:
        """By member: those that are not saved, unless the member is left out."""
        if self._settings.candidates_dir is not None:
            self._reuse_saved(self._settings.candidates_dir)
        chunks: dict[int, list[int]] = {}
        for member, number in sorted(self._store.missing):
            if member not in self._left_out:
                chunks.setdefault(member, []).append(number)
                self._lines_to_do += self._store.sizes[number]
        return chunks

    def decode(self, chunks: dict[int, list[int]], assignment: Assignment) -> None:
        # Workers that have the same members share one queue.
        queues = {members: self._queue(members, chunks, assignment) for members in set(assignment.values())}
        self._queues = {worker: queues[members] for worker, members in assignment.items()}
        self._advance(0)
        run_tasks(self._queues, self._decode_stack, keep_workers=self._settings.keep_loaded)
        if self._fatal:
            raise self._fatal

    def finish(self) -> None:
        self._store.finish()
        if not self._settings.keep_loaded:  # A server would say it at every request.
            for member in sorted(self._left_out):
                log.warning(
                    "%s voted on %d of %d lines; --details records who voted on each.",
                    self._specs[member].name,
                    self._store.lines_answered(member),
                    sum(self._store.sizes),
                )

    def _reuse_saved(self, folder: FilePath) -> None:
        prepare_folder(folder)
        known_files: dict[tuple[str, Stamp], str] = {}
        keys: list[str | None] = [None] * len(self._specs)
        for member, spec in enumerate(self._specs):
            if self._samples is not None and (spec.is_paid or member not in self._samples):
                continue  # A round of samples is made again from their replies.
            try:
                self._identities[member] = Identity(
                    spec.for_pieces() if self._in_pieces else spec,
                    self._settings.machine.devices,
                    known_files,
                )
                keys[member] = self._identities[member].key
            except PostEnsembleError as error:
                self._policy.drop(member, error, self._left_out)
        self._store.save_in(folder, keys, self._paid)

    def _queue(
        self, members: Sequence[int], chunks: dict[int, list[int]], assignment: Assignment
    ) -> TaskQueue[Stack]:
        devices = [worker.device for worker, own in assignment.items() if own == members]
        stacks = self._stacker.stacks([member for member in members if member in chunks], devices)
        return TaskQueue({stack: sorted({n for member in stack for n in chunks[member]}) for stack in stacks})

    def _decode_stack(self, worker: Worker, stack: Stack, number: int) -> None:
        together: dict[int, Candidates] = {}
        try:
            if len(stack) > 1:
                together = self._decoded_together(worker, stack, number)
        except PostEnsembleError as error:
            if worker.closed:
                raise
            self._stack_failed(worker, stack, error)
        for member in stack:
            if member not in self._left_out and (member, number) in self._store.missing:
                self._finish_chunk(worker, member, number, together.get(member))

    def _decoded_together(self, worker: Worker, stack: Stack, number: int) -> dict[int, Candidates]:
        first, *others = (self._specs[member] for member in stack)
        waiting = sum((member, number) in self._store.missing for member in stack)
        task = self._task(first.stacked_with(others), number)
        lines = worker.run(task, lambda done: self._advance(done * waiting))
        return {
            member: [[each for each in line if each.member == self._specs[member].name] for line in lines]
            for member in stack
        }

    def _stack_failed(self, worker: Worker, stack: Stack, error: PostEnsembleError) -> None:
        """Its members go on one by one, which needs less memory and shows whose the failure is."""
        self._queues[worker].split(stack, [(member,) for member in stack])
        if blames_the_lines(error):  # They read alike, so each would fail on them.
            for member in stack:
                self._drop(member, error)
        else:
            self._stacker.give_up(stack)
            log.info("%s\nDecoding them one by one.", error)

    def _task(self, spec: MemberSpec, number: int) -> Decoding:
        chunk = self._store.chunk(number)
        if self._in_pieces and spec.settings.applies_own_subwords:  # One loaded member serves both forms.
            chunk = dataclasses.replace(chunk, skips_transforms=True)
        if spec.is_paid:
            spend = functools.partial(self._ledger.add, spec.name)
            samples = (self._samples or {}).get(self._specs.index(spec))
            chunk = dataclasses.replace(chunk, replies=self._replies, spend=spend, samples=samples)
        return Decoding(spec, chunk, self._settings.keep_loaded)

    def _finish_chunk(self, worker: Worker, member: int, number: int, decoded: Candidates | None) -> None:
        try:
            lines = decoded or self._decoded(worker, member, number)
            if identity := self._identities.get(member):
                identity.require_unchanged()
        except PostEnsembleError as error:
            if worker.closed:
                raise
            self._drop(member, error)
        else:
            self._store.put((member, number), lines)
            self._note_answers(member, self._store.chunk(number).sources, lines)

    def _note_answers(self, member: int, sources: Sequence[str], lines: Candidates) -> None:
        written = [
            each for source, line in zip(sources, lines, strict=True) if source.strip() for each in line
        ]
        if written:
            self._policy.answered(member)
        if member not in self._paid:  # Those tell of each request themselves, since they reuse replies.
            self._ledger.add(self._specs[member].name, Usage.of(written))

    def _decoded(self, worker: Worker, member: int, number: int) -> Candidates:
        task = self._task(self._specs[member], number)
        if member not in self._paid:
            return worker.run(task, self._advance)
        self._paying.add(member)
        try:
            return worker.run(task, self._advance_unless_failed)
        finally:
            with self._has_paid:
                self._paying.remove(member)
                self._has_paid.notify_all()

    def _drop(self, member: int, error: PostEnsembleError) -> None:
        if self._fatal:
            return
        try:
            self._policy.drop(member, summarised(error, _summary(self._specs[member], error)), self._left_out)
        except PostEnsembleError as fatal:
            self._fatal = self._fatal or fatal
            for queue in self._queues.values():
                queue.cancel()
            # Raising closes the workers, which would unload the members that are well.
            if not self._settings.keep_loaded:
                with self._has_paid:
                    self._has_paid.wait_for(lambda: not self._paying, _GRACE_SECONDS)
                raise

    def _advance_unless_failed(self, lines: int) -> None:
        if self._fatal:
            raise MemberError("the run has stopped")
        self._advance(lines)

    def _advance(self, lines: int) -> None:
        if self._progress:
            with self._lock:
                self._lines_done += lines
                # A stack that fails has counted lines that are decoded again.
                self._progress(min(self._lines_done, self._lines_to_do), self._lines_to_do)


def _summary(spec: MemberSpec, error: PostEnsembleError) -> str | None:
    """None for what our own decoders say of a line, which is for its sender to mend."""
    if not blames_the_lines(error):
        return f"member {spec.name} failed"
    if not (spec.is_remote or isinstance(spec, PythonSpec)):
        return None
    line = re.match(r"source line \d+", str(error).removeprefix(f"member {spec.name}: "))
    return f"member {spec.name} cannot take {line[0] if line else 'a line of this request'}"
