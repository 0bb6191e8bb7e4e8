"""Decodes a whole file with many members, in memory that follows the workers and not the members."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from onmt_postens.decoding.member import Candidates, MemberSpec
from onmt_postens.decoding.resources import plan_workers
from onmt_postens.decoding.saved import SavedCandidates, side_by_side
from onmt_postens.decoding.scheduling import Tasks, run_tasks
from onmt_postens.decoding.spool import CHUNK_LINES, Spool, chunks
from onmt_postens.decoding.workers import LocalWorker, ProcessWorker, Worker
from onmt_postens.ensemble.members import build_member, weight_bytes
from onmt_postens.errors import InputError, MemberError

log = logging.getLogger(__name__)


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


def start_workers(run: RunSettings, tasks: int, member_bytes: int, keep_all: bool) -> list[Worker]:
    """A lone worker runs in this process, which saves starting another."""
    plan = plan_workers(run.workers, run.devices, tasks, member_bytes)
    if len(plan.devices) == 1:
        return [LocalWorker(build_member, plan.devices[0], keep_all)]
    return [ProcessWorker(build_member, device, keep_all, plan.threads) for device in plan.devices]


def decode_lines(
    specs: Sequence[MemberSpec],
    rows: Iterable[tuple[str, ...]],
    run: RunSettings,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> Iterator[Candidates]:
    """Yields, chunk by chunk, each line's candidates from all members in their order.

    `specs` come from `members.checked`. `rows` are (source,) or (source, target), as `aligned_lines` gives
    them. They are all read before any decoding, and all decoding is over before the first chunk is yielded.
    """
    if run.min_members is not None and run.min_members > len(specs):
        raise InputError(f"--min_members is {run.min_members}, but there are only {len(specs)} members.")
    with ExitStack() as stack:
        sources = stack.enter_context(closing(Spool()))
        sizes = []
        for number, chunk in enumerate(chunks(rows, run.chunk_lines)):
            sources[number] = chunk
            sizes.append(len(chunk.sources))
        numbers = range(len(sizes))
        store: Spool | SavedCandidates
        if run.candidates_dir is None:
            store = stack.enter_context(closing(Spool()))
        else:
            store = SavedCandidates(run.candidates_dir, specs, (sources[number] for number in numbers))
        job = _Job(specs, sources, sizes, store, run, progress)
        job.finish()
        if isinstance(store, SavedCandidates):
            store.record_run(job.missing)
        for number in numbers:
            tasks = ((member, number) for member in range(len(specs)))
            yield side_by_side([store[task] for task in tasks if task not in job.missing])


class _Job:
    """Fills a store with what it lacks."""

    def __init__(
        self,
        specs: Sequence[MemberSpec],
        sources: Spool,
        sizes: Sequence[int],
        store: Spool | SavedCandidates,
        run: RunSettings,
        progress: Callable[[int, int], object],
    ) -> None:
        self._specs, self._sources, self._store, self._run, self._progress = (
            specs,
            sources,
            store,
            run,
            progress,
        )
        self._todo = {
            member: [number for number in range(len(sizes)) if (member, number) not in store]
            for member in range(len(specs))
        }
        self.missing = {(member, number) for member, numbers in self._todo.items() for number in numbers}
        self._tasks = Tasks(self._todo)
        self._total = sum(sizes[number] for _, number in self.missing)
        self._done = 0
        self._failed: set[int] = set()
        self._lock = threading.Lock()
        if reused := len(specs) * len(sizes) - len(self.missing):
            log.info("reusing %d saved chunks; %d to decode", reused, len(self.missing))

    def finish(self) -> None:
        if self.missing:
            largest = max(
                weight_bytes(self._specs[member]) for member, numbers in self._todo.items() if numbers
            )
            workers = start_workers(self._run, len(self.missing), largest, keep_all=False)
            self._advance(0)
            run_tasks(workers, self._tasks, self._decode)

    def _decode(self, worker: Worker, member: int, number: int) -> None:
        try:
            candidates = worker.translate(self._specs[member], self._sources[number], self._advance)
        except (InputError, MemberError) as error:
            if self._run.min_members is None or worker.closed:
                raise
            self._drop(member, error)
        else:
            self._store[member, number] = candidates
            self.missing.discard((member, number))

    def _drop(self, member: int, error: Exception) -> None:
        self._tasks.cancel(member)
        self._failed.add(member)
        left = len(self._specs) - len(self._failed)
        if left < (self._run.min_members or 0):
            raise MemberError(
                f"{error}\nThat leaves {left} members, and --min_members is {self._run.min_members}."
            )
        log.warning("%s\nCarrying on with %d members; --details records who voted on each line.", error, left)

    def _advance(self, lines: int) -> None:
        with self._lock:
            self._done += lines
            self._progress(self._done, self._total)
