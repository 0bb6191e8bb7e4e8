"""Workers run tasks, in this process or in one of their own.

A worker process is a plain subprocess and not a `multiprocessing` one: a caller's script needs no
`__main__` guard, its thread count is set before torch starts, and it ends when its standard input closes,
so it cannot outlive even a parent that was killed.
"""

import json
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, NoReturn, Protocol

from onmt_postens.decoder.member import Progress
from onmt_postens.errors import MemberError, PostEnsembleError
from onmt_postens.runtime.tasks import Task, WorkerState
from onmt_postens.user_code.folders import own_module_path

#: The level, the text, and whether it may be said more than once.
LogEntry = tuple[int, str, bool]

log = logging.getLogger(__name__)

_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from onmt_postens.runtime.workers import serve; serve(sys.argv[2])"
)


class Worker(Protocol):
    #: Set by `close`: a failure after that is the run being stopped, and no fault of the task's.
    closed: bool
    device: str

    def run(self, task: Task, progress: Progress) -> Any:
        """The task's result. Every failure is a PostEnsembleError."""

    def close(self) -> None:
        """Frees the members. Another thread may call it to stop a process in the middle of a task."""


class LocalWorker:
    def __init__(self, device: str) -> None:
        self.device = device
        self._state = WorkerState(device)
        self.closed = False

    def run(self, task: Task, progress: Progress) -> Any:
        if self.closed:
            raise MemberError("the worker is closed")
        return task.run(self._state, progress)

    def close(self) -> None:
        self.closed = True
        self._state.unload()


class ProcessWorker:
    """Its process is started on first use, and again after it has died. Threads take turns."""

    def __init__(self, device: str, threads: int) -> None:
        self.device = device
        self._threads = threads
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._turn = threading.Lock(), threading.Lock()
        self.closed = False

    def run(self, task: Task, progress: Progress) -> Any:
        with self._turn:
            return self._exchange(task, progress)

    def _exchange(self, task: Task, progress: Progress) -> Any:
        process = self._running_process()
        assert process.stdin and process.stdout
        try:
            # Pickled twice, so that the thread which listens there imports nothing.
            _send(process.stdin, pickle.dumps(task))
            while True:
                kind, payload = pickle.load(process.stdout)
                if kind == "progress":
                    progress(payload)
                elif kind == "log":
                    log_forwarded(payload)
                else:
                    break
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise MemberError(f"{task.subject} failed: its worker {_describe_exit(self._stop())}") from None
        except BaseException:
            self._stop()  # Its unread reply would be taken for the next task's.
            raise
        if kind == "error":
            raise payload
        return payload

    def close(self) -> None:
        self.closed = True
        self._stop()

    def _running_process(self) -> "subprocess.Popen[bytes]":
        if (earlier := self._process) and earlier.poll() is not None:
            self._stop()  # It died while idle, which is no fault of the next task's.
        with self._lock:
            if self.closed:
                raise MemberError("the worker is closed")
            if self._process is None:
                threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(self._threads))
                module_path = json.dumps(own_module_path())
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _START, module_path, self.device],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env={**os.environ, **threads, "OPENBLAS_NUM_THREADS": "1"},
                    start_new_session=True,  # Ctrl-C reaches the parent alone, which then ends the workers.
                )
            return self._process

    def _stop(self) -> int | None:
        with self._lock:
            process, self._process = self._process, None
            if process is None:
                return None
            if process.returncode is None:  # Else its id may be another's by now.
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)  # A trainer or a user's code may have children.
            status = process.wait()
            for pipe in (process.stdin, process.stdout):
                assert pipe
                with suppress(OSError):
                    pipe.close()
            return status


def _describe_exit(status: int | None) -> str:
    if status is None or status >= 0:
        return f"ended with status {status}."
    advice = " If memory ran out, lower --workers or -batch_size." if -status == signal.SIGKILL else ""
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}.{advice}"


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def log_forwarded(entry: LogEntry) -> None:
    level, message, repeats = entry
    log.log(level, "%s", message, extra={"repeats": repeats})


def forward_log(send: Callable[[LogEntry], object]) -> None:
    """In a worker's process: passes on all that the package logs."""

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send((record.levelno, record.getMessage(), getattr(record, "repeats", False)))

    package_log = logging.getLogger("onmt_postens")
    package_log.addHandler(Forward())
    package_log.setLevel(logging.INFO)
    package_log.propagate = False


def serve(device: str) -> NoReturn:
    """A worker process's whole life: run the tasks from standard input until it closes."""
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    # Whatever a library reads or prints must stay out of the two pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def exit_with_children() -> None:
        os.killpg(os.getpid(), signal.SIGKILL)

    def listen() -> None:
        try:
            while True:
                waiting.put(pickle.load(requests))
        finally:
            exit_with_children()

    def reply(kind: str, payload: object) -> None:
        try:
            _send(replies, (kind, payload))
        except BrokenPipeError:  # The parent was killed.
            exit_with_children()

    threading.Thread(target=listen, daemon=True).start()
    forward_log(lambda record: reply("log", record))
    state = WorkerState(device)
    while True:
        task: Task = pickle.loads(waiting.get())
        try:
            result = task.run(state, lambda lines: reply("progress", lines))
        except PostEnsembleError as error:
            reply("error", error)
        else:
            reply("done", result)
