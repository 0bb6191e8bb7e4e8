"""Shares (member, chunk) tasks among workers, loading each member as few times as it can."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence

from onmt_postens.runtime.workers import Worker


class Tasks:
    """The chunks still to be decoded, by member."""

    def __init__(self, chunks: Mapping[int, Iterable[int]]) -> None:
        self._chunks = {member: deque(numbers) for member, numbers in chunks.items()}
        self._unstarted = deque(self._chunks)
        self._lock = threading.Lock()

    def take(self, loaded: int | None) -> tuple[int, int] | None:
        """More of the member that is loaded; else a new member; else help with the one furthest behind."""
        with self._lock:
            member = loaded
            while (member is None or not self._chunks[member]) and self._unstarted:
                member = self._unstarted.popleft()
            if member is None or not self._chunks[member]:
                member = max(self._chunks, key=lambda other: len(self._chunks[other]), default=None)
            if member is None or not self._chunks[member]:
                return None
            return member, self._chunks[member].popleft()

    def cancel(self, member: int) -> None:
        with self._lock:
            self._chunks.get(member, deque()).clear()


def run_tasks(queues: Mapping[Worker, Tasks], run: Callable[[Worker, int, int], None]) -> None:
    """Calls `run(worker, member, chunk)` for every task, and closes the workers whatever happens."""

    def drain(worker: Worker) -> None:
        loaded = None
        while task := queues[worker].take(loaded):
            loaded = task[0]
            run(worker, *task)
        worker.close()  # at once: on a cluster, another worker may be waiting for its place

    try:
        on_each(list(queues), drain)
    finally:
        for worker in queues:
            worker.close()


def on_each(workers: Sequence[Worker], job: Callable[[Worker], None]) -> None:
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
        # Closing cannot interrupt a thread that is still connecting to a server, so that one is left behind.
        deadline = time.monotonic() + 2
        for thread in threads:
            if thread.is_alive():
                thread.join(max(0, deadline - time.monotonic()))
