"""The one runner: has every member decode every line, for a file, a Python call or a request alike."""

import functools
import logging
import threading
import weakref
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from typing import NamedTuple

from onmt_postens.candidates import Candidates
from onmt_postens.decoder.notices import SaidOnce
from onmt_postens.errors import InputError, PostEnsembleError
from onmt_postens.members.lineup import own_weights
from onmt_postens.members.spec import MemberSpec
from onmt_postens.runtime.call import Assignment, Call, RunProgress, RunSettings, Samples, Team
from onmt_postens.runtime.pool import TaskQueue, run_tasks, started_workers
from onmt_postens.runtime.replies import CallReplies
from onmt_postens.runtime.rounds import Lead, Rounds
from onmt_postens.runtime.saved import SavedReplies
from onmt_postens.runtime.sources import SourceForm
from onmt_postens.runtime.store import CandidateStore, Row
from onmt_postens.runtime.tasks import DeviceCheck
from onmt_postens.runtime.workers import LocalWorker, Worker

log = logging.getLogger(__name__)


class Decoded(NamedTuple):
    """Some lines of a call."""

    sources: Sequence[str]
    #: From all members, in their order.
    candidates: Candidates
    #: Whether the call's source is in subword pieces already.
    in_pieces: bool


class Runner:
    """Threads may share it. `specs` have been checked."""

    def __init__(self, specs: Sequence[MemberSpec], settings: RunSettings, lead: Lead | None = None) -> None:
        self._specs = specs
        self._settings = settings
        self.team = Team(specs, settings)
        self.source_form = SourceForm(specs)
        self._source_notices = SaidOnce()
        # Where calls run side by side, local members are in processes, at which they take turns.
        overlaps_calls = settings.keep_loaded and any(spec.is_remote for spec in specs)
        self._turn = nullcontext() if overlaps_calls else threading.Lock()
        self._starting = threading.Lock()
        self._assignment: Assignment = {}
        self._workers = ExitStack()
        self._finalizer = weakref.finalize(self, self._workers.close)
        self._lead: Lead | None = None
        if settings.keep_loaded:
            # A blank line loads every member, so that the first call is as quick as the rest.
            try:
                list(self.decode([("",)], in_pieces=False))
            except BaseException:
                self.close()
                raise
        self._lead = lead  # Only now, since rounds ask nothing for a blank line.

    def decode(
        self,
        rows: Iterable[Row],
        progress: RunProgress | None = None,
        in_pieces: bool | None = None,
    ) -> Generator[Decoded, None, None]:
        """Without `in_pieces`, the rows are judged as a file.

        All rows are read before any decoding, and all decoding is over before anything is yielded.
        """
        kept, folder = self._settings.replies, self._settings.candidates_dir
        replies = CallReplies(kept, None if folder is None else SavedReplies(Path(folder)))
        with closing(CandidateStore([spec.name for spec in self._specs], own_weights(self._specs))) as store:
            store.add_sources(rows, self._settings.chunk_lines)
            if in_pieces is None:
                in_pieces = self.source_form.judge(store.sources())
            with self._turn, self._source_notices.filtering():
                self._require_open()
                if any(map(str.strip, store.sources())):
                    self.source_form.announce(in_pieces)
                try:
                    self._fill(store, progress, replies, in_pieces)
                except BaseException:
                    kept.announce(replies.used)
                    raise
                finally:
                    if not self._settings.keep_loaded:
                        self._stop_workers()
                    self._require_open()
            for sources, candidates in store.results():
                yield Decoded(sources, candidates, in_pieces)
        kept.drop(replies.used)  # Only a caller that has taken every line gets here.

    def close(self) -> None:
        """Another thread may call it in the middle of a call."""
        self._finalizer()

    def _require_open(self) -> None:
        if not self._finalizer.alive:
            raise InputError("this Ensemble is closed; make a new one.")

    def _fill(
        self, store: CandidateStore, progress: RunProgress | None, replies: CallReplies, in_pieces: bool
    ) -> None:
        new_call = functools.partial(Call, self.team, self.team.policy.resting(), replies, in_pieces)
        if self._lead is None:
            self._run(call := new_call(store, progress))
            call.finish()
            return

        def fill(part: CandidateStore, progress: RunProgress | None, samples: Samples) -> None:
            self._run(new_call(part, progress, samples))

        Rounds(self._lead, self._specs, store, fill).run(progress)
        if self._settings.candidates_dir is not None:
            store.save_by_content(self._settings.candidates_dir)

    def _run(self, call: Call) -> None:
        if chunks := call.chunks_to_decode():
            with self._starting:
                if any(worker.closed for worker in self._assignment):  # By Ctrl-C, or after a round.
                    self._stop_workers()
                assignment = self._assignment = self._assignment or self._start_workers(chunks)
            call.decode(chunks, assignment)

    def _start_workers(self, chunks: dict[int, list[int]]) -> Assignment:
        keep_loaded = self._settings.keep_loaded
        members = range(len(self._specs)) if keep_loaded else chunks
        # Waiting for a server takes no core, so each has a worker of its own in this process.
        assignment: Assignment = {
            self._workers.enter_context(closing(LocalWorker("cpu"))): (member,)
            for member in members
            if self._specs[member].is_remote
        }
        local = tuple(member for member in members if not self._specs[member].is_remote)
        if not local:
            return assignment
        tasks = len(local) if keep_loaded else sum(len(chunks[member]) for member in local)
        largest = max(self._specs[member].weight_bytes() for member in local)
        workers = self._workers.enter_context(
            started_workers(self._settings.machine, tasks, largest, may_run_here=not assignment)
        )
        if not self._settings.machine.ray:
            workers = self._with_working_devices(workers)
        for number, worker in enumerate(workers):
            assignment[worker] = local[number :: len(workers)] if keep_loaded else local
        return assignment

    def _with_working_devices(self, workers: list[Worker]) -> list[Worker]:
        """A worker whose GPU fails is retired if members may fail too; else it stops the run at once."""
        failures: dict[Worker, PostEnsembleError] = {}

        def check(worker: Worker, *_: int) -> None:
            try:
                worker.run(DeviceCheck(), lambda lines: None)
            except PostEnsembleError as error:
                failures[worker] = error

        on_gpus = {worker: TaskQueue({0: [0]}) for worker in workers if worker.device != "cpu"}
        run_tasks(on_gpus, check, keep_workers=True)
        working = [worker for worker in workers if worker not in failures]
        for worker, error in failures.items():
            if self._settings.min_members is None or not working:
                raise error
            log.warning("%s\nCarrying on with the other devices.", error)
            worker.close()
        return working

    def _stop_workers(self) -> None:
        self._assignment = {}
        self._workers.close()
