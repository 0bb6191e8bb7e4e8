"""Decodes a whole file with many members, in memory that follows the workers and not the members."""

import functools
import logging
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from onmt_postens.errors import InputError, MemberError
from onmt_postens.members.checking import build_member, weight_bytes
from onmt_postens.runtime.cluster import connected, plan_share
from onmt_postens.runtime.identity import Identity
from onmt_postens.runtime.resources import plan_workers
from onmt_postens.runtime.rows import read_side_by_side, to_rows
from onmt_postens.runtime.scheduling import Tasks, run_tasks
from onmt_postens.runtime.spool import CHUNK_LINES, Spool, chunks
from onmt_postens.runtime.store import SavedCandidates, prepare_folder
from onmt_postens.runtime.workers import Builder, LocalWorker, ProcessWorker, Worker
from onmt_postens.search.member import Candidates, MemberSpec

log = logging.getLogger(__name__)

#: Told how many lines are decoded, of how many, counting each member's.
RunProgress = Callable[[int, int], object]


@dataclass(frozen=True)
class RunSettings:
    """Where and how a run happens. None of it changes a member's text."""

    #: None takes what the cores, the memory and the devices allow.
    workers: int | None = None
    devices: tuple[str, ...] = ("cpu",)
    candidates_dir: str | os.PathLike[str] | None = None
    #: Carry on when members fail, as long as this many are left. None stops at the first failure.
    min_members: int | None = None
    #: The address of a Ray cluster to decode on.
    ray: str | None = None
    chunk_lines: int = CHUNK_LINES

    def require_enough(self, members: int) -> None:
        if self.min_members is not None and self.min_members > members:
            raise InputError(f"--min_members is {self.min_members}, but there are only {members} members.")

    def survive(self, error: Exception, left: int) -> None:
        """Raises, unless the run may go on with the `left` members that this failure leaves."""
        if self.min_members is None:
            raise error
        if left < self.min_members:
            raise MemberError(
                f"{error}\nThat leaves {left} members, and --min_members is {self.min_members}."
            )


def start_workers(
    run: RunSettings, specs: Sequence[MemberSpec], tasks: int, build: Builder, *, keep_all: bool, alone: bool
) -> list[Worker]:
    """Workers on this machine for these members.

    One that is `alone`, with no server beside it, runs in this process, which saves starting another.
    """
    if not specs:
        return []
    plan = plan_workers(run.workers, run.devices, tasks, max(map(weight_bytes, specs)))
    if len(plan.devices) == 1 and alone:
        return [LocalWorker(build, plan.devices[0], keep_all)]
    return [ProcessWorker(build, device, keep_all, plan.threads) for device in plan.devices]


def server_worker(build: Builder) -> Worker:
    """Waiting for a server takes no core, so each has a worker of its own in this process."""
    return LocalWorker(build, "cpu", keep_all=True)


def decode_with_sources(
    specs: Sequence[MemberSpec],
    rows: Iterable[tuple[str, ...]],
    run: RunSettings,
    progress: RunProgress = lambda done, total: None,
    build: Builder = build_member,
) -> Generator[tuple[Sequence[str], Candidates], None, None]:
    """Yields, some lines at a time, the sources and their candidates from all members in their order.

    `specs` come from `members.checked`. `rows` are (source,) or (source, target), as `aligned_lines` gives
    them. They are all read before any decoding, and all decoding is over before anything is yielded.
    """
    run.require_enough(len(specs))
    with closing(_Job(specs, run, progress, build)) as job:
        job.read(rows)
        job.decode()
        yield from job.results()


class _Job:
    """Fills a store with what it lacks. A task is a member's number and a chunk's."""

    def __init__(
        self, specs: Sequence[MemberSpec], run: RunSettings, progress: RunProgress, build: Builder
    ) -> None:
        self._specs, self._run, self._progress, self._build = specs, run, progress, build
        self._sources, self._unsaved = Spool(), Spool()
        self._store: Spool | SavedCandidates = self._unsaved
        self._sizes: list[int] = []
        self._identities: dict[int, Identity] = {}
        self._missing: set[tuple[int, int]] = set()
        self._queues: dict[Worker, Tasks] = {}
        self._failed: set[int] = set()
        self._done = self._total = 0
        self._lock = threading.Lock()

    def read(self, rows: Iterable[tuple[str, ...]]) -> None:
        for number, chunk in enumerate(chunks(rows, self._run.chunk_lines)):
            self._sources[number] = chunk
            self._sizes.append(len(chunk.sources))
        if self._run.candidates_dir is not None:
            self._store = self._saved_candidates(self._run.candidates_dir)
        tasks = [(member, number) for member in range(len(self._specs)) for number in range(len(self._sizes))]
        self._missing = {task for task in tasks if task not in self._store}
        if reused := len(tasks) - len(self._missing):
            log.info("reusing %d saved chunks; %d to decode", reused, len(self._missing))

    def decode(self) -> None:
        todo: dict[int, list[int]] = {}
        for member, number in sorted(self._missing):
            if member not in self._failed:
                todo.setdefault(member, []).append(number)
                self._total += self._sizes[number]
        with ExitStack() as stack:
            for member in [member for member in todo if self._specs[member].server]:
                self._queues[server_worker(self._build)] = Tasks({member: todo.pop(member)})
            if todo:
                self._queues |= dict.fromkeys(self._workers(todo, stack), Tasks(todo))
            if self._queues:
                self._advance(0)
                run_tasks(self._queues, self._decode)
        if isinstance(self._store, SavedCandidates):
            self._store.record_run(self._missing)
        for member in sorted(self._failed):
            voted = sum(
                size for number, size in enumerate(self._sizes) if (member, number) not in self._missing
            )
            log.warning("%s voted on %d of %d lines.", self._specs[member].name, voted, sum(self._sizes))

    def results(self) -> Iterator[tuple[Sequence[str], Candidates]]:
        for number, size in enumerate(self._sizes):
            voters = [
                (spec.name, functools.partial(self._store.__getitem__, (member, number)))
                for member, spec in enumerate(self._specs)
                if (member, number) not in self._missing
            ]
            sources = self._sources[number].sources
            for lines in read_side_by_side(voters, size):
                yield sources[: len(lines)], lines
                sources = sources[len(lines) :]

    def close(self) -> None:
        self._sources.close()
        self._unsaved.close()

    def _saved_candidates(self, folder: str | os.PathLike[str]) -> SavedCandidates:
        prepare_folder(folder)
        members: list[tuple[str, str | None]] = []
        known_files: dict[object, str] = {}
        for member, spec in enumerate(self._specs):
            try:
                self._identities[member] = Identity(spec, known_files)
                members.append((spec.name, self._identities[member].key))
            except (InputError, MemberError) as error:
                self._drop(member, MemberError(f"member {spec.name}: {error}"))
                members.append((spec.name, None))
        return SavedCandidates(folder, members, (self._sources[number] for number in range(len(self._sizes))))

    def _workers(self, todo: dict[int, list[int]], stack: ExitStack) -> Sequence[Worker]:
        specs, tasks = [self._specs[member] for member in todo], sum(map(len, todo.values()))
        if not self._run.ray:
            return start_workers(self._run, specs, tasks, self._build, keep_all=False, alone=not self._queues)
        stack.enter_context(connected(self._run.ray))
        from onmt_postens.runtime.ray_worker import RayWorker

        memory = (1 << 30) + 2 * max(map(weight_bytes, specs))
        share = plan_share(self._run.workers, self._run.devices, tasks, memory)
        return [RayWorker(self._build, share) for _ in range(share.count)]

    def _decode(self, worker: Worker, member: int, number: int) -> None:
        try:
            lines = worker.translate(self._specs[member], self._sources[number], self._advance)
            if identity := self._identities.get(member):
                identity.require_unchanged()
        except (InputError, MemberError) as error:
            if worker.closed:
                raise
            self._drop(member, error)
        else:
            self._store[member, number] = to_rows(lines)
            self._missing.discard((member, number))

    def _drop(self, member: int, error: Exception) -> None:
        for tasks in self._queues.values():
            tasks.cancel(member)
        with self._lock:
            if member in self._failed:  # on another worker too
                return
            self._failed.add(member)
            left = len(self._specs) - len(self._failed)
        self._run.survive(error, left)
        log.warning("%s\nCarrying on with %d members; --details records who voted on each line.", error, left)

    def _advance(self, lines: int) -> None:
        with self._lock:
            self._done += lines
            self._progress(self._done, self._total)
