"""The one pool: starts workers here or on a cluster, and shares tasks among them."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

from onmt_postens.runtime.cluster import connected, ray_workers
from onmt_postens.runtime.resources import plan_workers, worker_bytes
from onmt_postens.runtime.workers import LocalWorker, ProcessWorker, Worker

Group = TypeVar("Group")


@dataclass(frozen=True)
class Machine:
    """Where tasks run: "cpu" or "cuda:N", and how many at once."""

    devices: tuple[str, ...] = ("cpu",)
    #: By default one a GPU, or as many as the cores and the memory allow.
    workers: int | None = None
    #: The address of a Ray cluster, whose nodes then run the tasks.
    ray: str | None = None


@contextmanager
def started_workers(
    machine: Machine, tasks: int, weight_bytes: int, *, may_run_here: bool
) -> Iterator[list[Worker]]:
    """Workers for so many tasks, of which the largest holds `weight_bytes`.

    With `may_run_here`, a lone worker runs in this process, which saves starting another.
    """
    with ExitStack() as stack:
        workers: Sequence[Worker]
        if machine.ray:
            stack.enter_context(connected(machine.ray))
            workers = ray_workers(machine.workers, machine.devices, tasks, worker_bytes(weight_bytes))
        else:
            plan = plan_workers(machine.workers, machine.devices, tasks, weight_bytes)
            if may_run_here and len(plan.devices) == 1:
                workers = [LocalWorker(plan.devices[0])]
            else:
                workers = [ProcessWorker(device, plan.threads) for device in plan.devices]
        yield [stack.enter_context(closing(worker)) for worker in workers]


class TaskQueue(Generic[Group]):
    """Tasks in groups, such as a member's chunks. A worker stays with one group as long as it can."""

    def __init__(self, groups: Mapping[Group, Iterable[int]]) -> None:
        self._groups = {group: deque(numbers) for group, numbers in groups.items()}
        self._unstarted = deque(self._groups)
        self._lock = threading.Lock()

    def take(self, current: Group | None) -> tuple[Group, int] | None:
        """More of the current group; else a new group; else help with the one that is furthest behind."""
        with self._lock:
            group = current
            while not self._left(group) and self._unstarted:
                group = self._unstarted.popleft()
            if not self._left(group):
                group = max(self._groups, key=self._left, default=None)
            if group is None or not self._left(group):
                return None
            return group, self._groups[group].popleft()

    def split(self, group: Group, parts: Iterable[Group]) -> None:
        """Gives each of these groups a copy of the group's tasks that have not started."""
        with self._lock:
            for part in parts:
                self._groups.setdefault(part, deque()).extend(self._groups[group])
                self._unstarted.append(part)
            self._groups[group].clear()

    def cancel(self) -> None:
        """The tasks that have not started."""
        with self._lock:
            for tasks in self._groups.values():
                tasks.clear()

    def _left(self, group: Group | None) -> int:
        return 0 if group is None else len(self._groups[group])


def run_tasks(
    queues: Mapping[Worker, TaskQueue[Group]],
    run: Callable[[Worker, Group, int], None],
    *,
    keep_workers: bool = False,
) -> None:
    """Calls `run(worker, group, number)` for every task, from a thread for each worker."""

    def drain(worker: Worker) -> None:
        group = None
        while task := queues[worker].take(group):
            group, number = task
            run(worker, group, number)
        if not keep_workers:
            worker.close()  # At once: on a cluster, another worker may be waiting for its place.

    _on_each(list(queues), drain)


def _on_each(workers: Sequence[Worker], job: Callable[[Worker], None]) -> None:
    """Runs a job on all workers at once. The first failure, or Ctrl-C, closes them all and is raised."""
    if len(workers) == 1:
        job(workers[0])
        return
    outcomes: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def guarded(worker: Worker) -> None:
        try:
            job(worker)
            outcomes.put(None)
        except BaseException as error:
            outcomes.put(error)

    threads = [threading.Thread(target=guarded, args=(worker,), daemon=True) for worker in workers]
    try:
        for thread in threads:
            thread.start()
        for _ in threads:
            if error := outcomes.get():
                raise error
    except BaseException:
        for worker in workers:
            worker.close()
        raise
    finally:
        # A thread that closing has not woken is left behind.
        deadline = time.monotonic() + 2
        for thread in threads:
            if thread.is_alive():
                thread.join(max(0, deadline - time.monotonic()))
