"""The one runner: has every member decode every line, for a file, a Python call or a request alike."""

import dataclasses
import logging
import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import NamedTuple

from onmt_postens.candidates import Candidates
from onmt_postens.errors import InputError, PostEnsembleError
from onmt_postens.files.streams import FilePath
from onmt_postens.members.spec import MemberSpec
from onmt_postens.runtime.failures import FailurePolicy
from onmt_postens.runtime.identity import Identity, Stamp
from onmt_postens.runtime.pool import Machine, TaskQueue, run_tasks, started_workers
from onmt_postens.runtime.saved import prepare_folder
from onmt_postens.runtime.sources import SourceForm
from onmt_postens.runtime.store import CHUNK_LINES, CandidateStore
from onmt_postens.runtime.tasks import Decoding, DeviceCheck
from onmt_postens.runtime.workers import LocalWorker, Worker
from onmt_postens.search.notices import SaidOnce

#: Told how many lines are decoded, of how many, counting each member's.
RunProgress = Callable[[int, int], object]
#: The members, by position, that each worker may decode with.
Assignment = dict[Worker, tuple[int, ...]]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunSettings:
    """Where and how members run."""

    machine: Machine = Machine()
    candidates_dir: FilePath | None = None
    #: Carry on when members fail, as long as this many are left. None stops at the first failure.
    min_members: int | None = None
    chunk_lines: int = CHUNK_LINES
    #: Whether all members stay loaded from call to call. Otherwise a worker holds one at a time, so that
    #: memory follows the workers and not the members.
    keep_loaded: bool = False


class Decoded(NamedTuple):
    """Some lines of a call."""

    sources: Sequence[str]
    #: From all members, in their order.
    candidates: Candidates
    #: Whether the call's source is in subword pieces already.
    in_pieces: bool


class Runner:
    """Calls from several threads take turns. `specs` have been checked."""

    def __init__(self, specs: Sequence[MemberSpec], settings: RunSettings) -> None:
        self._specs = specs
        self._settings = settings
        self._policy = FailurePolicy(len(specs), settings.min_members)
        self.source_form = SourceForm(specs)
        self._source_notices = SaidOnce()
        self._lock = threading.Lock()
        self._assignment: Assignment = {}
        self._workers = ExitStack()
        self._finalizer = weakref.finalize(self, self._workers.close)
        if settings.keep_loaded:
            # A blank line loads every member, so that the first call is as quick as the rest.
            try:
                list(self.decode([("",)], in_pieces=False))
            except BaseException:
                self.close()
                raise

    def decode(
        self,
        rows: Iterable[tuple[str, ...]],
        progress: RunProgress | None = None,
        in_pieces: bool | None = None,
    ) -> Generator[Decoded, None, None]:
        """`rows` are (source,) or (source, target). `in_pieces` is for a part of a source that was judged.

        All rows are read before any decoding, and all decoding is over before anything is yielded.
        """
        with closing(CandidateStore([spec.name for spec in self._specs])) as store:
            store.add_sources(rows, self._settings.chunk_lines)
            if in_pieces is None:
                in_pieces = self.source_form.is_in_pieces(store.sources())
            with self._lock, self._source_notices.filtering():
                self._require_open()
                if any(map(str.strip, store.sources())):
                    self.source_form.announce(in_pieces)
                try:
                    self._fill(store, progress, in_pieces)
                finally:
                    if not self._settings.keep_loaded:
                        self._stop_workers()
                    self._require_open()
            for sources, candidates in store.results():
                yield Decoded(sources, candidates, in_pieces)

    def close(self) -> None:
        """Another thread may call it in the middle of a call."""
        self._finalizer()

    def _require_open(self) -> None:
        if not self._finalizer.alive:
            raise InputError("this Ensemble is closed; make a new one.")

    def _fill(self, store: CandidateStore, progress: RunProgress | None, in_pieces: bool) -> None:
        call = _Call(self._specs, self._settings, self._policy, store, progress, in_pieces)
        if chunks := call.chunks_to_decode():
            if any(worker.closed for worker in self._assignment):  # By Ctrl-C in an earlier call.
                self._stop_workers()
            if not self._assignment:
                self._assignment = self._start_workers(chunks)
            call.decode(chunks, self._assignment)
        call.finish()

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


class _Call:
    """Fills one store with what it lacks."""

    def __init__(
        self,
        specs: Sequence[MemberSpec],
        settings: RunSettings,
        policy: FailurePolicy,
        store: CandidateStore,
        progress: RunProgress | None,
        in_pieces: bool,
    ) -> None:
        self._specs = specs
        self._settings = settings
        self._policy = policy
        self._store = store
        self._progress = progress
        self._in_pieces = in_pieces
        self._identities: dict[int, Identity] = {}
        self._queues: list[TaskQueue] = []
        self._fatal: PostEnsembleError | None = None
        self._lines_done = self._lines_to_do = 0
        self._lock = threading.Lock()
        policy.start_call()

    def chunks_to_decode(self) -> dict[int, list[int]]:
        """By member: those that are not saved, unless the member is left out."""
        if self._settings.candidates_dir is not None:
            self._reuse_saved(self._settings.candidates_dir)
        chunks: dict[int, list[int]] = {}
        for member, number in sorted(self._store.missing):
            if member not in self._policy.left_out:
                chunks.setdefault(member, []).append(number)
                self._lines_to_do += self._store.sizes[number]
        return chunks

    def decode(self, chunks: dict[int, list[int]], assignment: Assignment) -> None:
        # Workers that have the same members share one queue.
        queues = {
            members: TaskQueue({member: chunks[member] for member in members if member in chunks})
            for members in set(assignment.values())
        }
        self._queues = list(queues.values())
        self._advance(0)
        by_worker = {worker: queues[members] for worker, members in assignment.items()}
        run_tasks(by_worker, self._decode_chunk, keep_workers=self._settings.keep_loaded)
        if self._fatal:
            raise self._fatal

    def finish(self) -> None:
        self._store.finish()
        if not self._settings.keep_loaded:  # A server would say it at every request.
            for member in sorted(self._policy.left_out):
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
            try:
                self._identities[member] = Identity(
                    spec.for_pieces() if self._in_pieces else spec, known_files
                )
                keys[member] = self._identities[member].key
            except PostEnsembleError as error:
                self._policy.drop(member, error)
        self._store.save_in(folder, keys)

    def _decode_chunk(self, worker: Worker, member: int, number: int) -> None:
        spec, chunk = self._specs[member], self._store.chunk(number)
        if self._in_pieces and spec.settings.applies_own_subwords:  # One loaded member serves both forms.
            chunk = dataclasses.replace(chunk, skips_transforms=True)
        task = Decoding(spec, chunk, self._settings.keep_loaded)
        try:
            lines = worker.run(task, self._advance)
            if identity := self._identities.get(member):
                identity.require_unchanged()
        except PostEnsembleError as error:
            if worker.closed:
                raise
            self._drop(member, error)
        else:
            self._store.put((member, number), lines)

    def _drop(self, member: int, error: PostEnsembleError) -> None:
        for queue in self._queues:
            queue.cancel(member)
        try:
            self._policy.drop(member, error)
        except PostEnsembleError as fatal:
            if not self._settings.keep_loaded:
                raise
            # Raised here it would close the workers, and so unload the members that are well.
            self._fatal = self._fatal or fatal
            for queue in self._queues:
                queue.cancel()

    def _advance(self, lines: int) -> None:
        if self._progress:
            with self._lock:
                self._lines_done += lines
                self._progress(self._lines_done, self._lines_to_do)
