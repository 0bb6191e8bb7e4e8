"""Workers hold loaded members and run them, in this process or in one of their own.

A worker process is a plain subprocess and not a `multiprocessing` one: a caller's script needs no
`__main__` guard, its thread count is set before torch starts, and it ends when its standard input closes,
so it cannot outlive even a parent that was killed.
"""

import gc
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

from onmt_postens.errors import InputError, MemberError, PostEnsembleError
from onmt_postens.search.member import Candidates, Chunk, Member, MemberSpec, Progress

#: Builds a member on a device. It must be importable by name, since it is sent to worker processes.
Builder = Callable[[MemberSpec, str], Member]

log = logging.getLogger(__name__)

_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from onmt_postens.runtime.workers import serve; serve()"
)


class Worker(Protocol):
    #: Set by `close`: a failure after that is the run being stopped, and no fault of a member's.
    closed: bool

    def translate(self, spec: MemberSpec, chunk: Chunk, progress: Progress) -> Candidates:
        """Loads the member unless it is loaded. Every failure is a PostEnsembleError that names it."""

    def close(self) -> None:
        """Frees the members. Another thread may call it to stop a process in the middle of a chunk."""


class LocalWorker:
    """Runs members in this process. Without `keep_all` it holds one at a time."""

    def __init__(self, build: Builder, device: str, keep_all: bool) -> None:
        self._build, self._device, self._keep_all = build, device, keep_all
        self._members: dict[str, Member] = {}
        self.closed = False

    def translate(self, spec: MemberSpec, chunk: Chunk, progress: Progress) -> Candidates:
        if self.closed:
            raise MemberError("the worker is closed")
        try:
            if spec.name not in self._members:
                if self._members and not self._keep_all:
                    self._unload()
                    gc.collect()  # the host's modules hold cycles; free them before the next weights come
                self._members[spec.name] = self._build(spec, self._device)
            lines = self._members[spec.name].translate(chunk, progress)
            if len(lines) != len(chunk.sources) or not all(lines):
                raise MemberError(f"it answered {sum(map(bool, lines))} of {len(chunk.sources)} lines.")
            return lines
        except PostEnsembleError as error:
            kind = InputError if isinstance(error, InputError) else MemberError
            raise kind(f"member {spec.name}: {error}") from error
        except (Exception, SystemExit) as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:400]
            raise MemberError(f"member {spec.name} failed: {cause}") from error

    def close(self) -> None:
        self.closed = True
        self._unload()

    def _unload(self) -> None:
        members, self._members = self._members, {}
        for member in members.values():
            member.close()


class ProcessWorker:
    """A LocalWorker in a process of its own, started on first use and again after it has died."""

    def __init__(self, build: Builder, device: str, keep_all: bool, threads: int) -> None:
        self._arguments = (build, device, keep_all)
        self._threads = threads
        self._process: subprocess.Popen[bytes] | None = None
        self.closed = False
        self._lock = threading.Lock()

    def translate(self, spec: MemberSpec, chunk: Chunk, progress: Progress) -> Candidates:
        process = self._running_process()
        assert process.stdin and process.stdout
        try:
            _send(process.stdin, (self._arguments, spec, chunk))
            while True:
                kind, payload = pickle.load(process.stdout)
                if kind == "progress":
                    progress(payload)
                elif kind == "log":
                    log.log(payload[0], "%s", payload[1])
                else:
                    break
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise MemberError(f"member {spec.name} failed: its worker {_fate(self._stop())}") from None
        except BaseException:
            self._stop()  # its unread reply would be taken for the next chunk's
            raise
        if kind == "error":
            raise payload
        return payload

    def close(self) -> None:
        self.closed = True
        self._stop()

    def _running_process(self) -> "subprocess.Popen[bytes]":
        if (earlier := self._process) and earlier.poll() is not None:
            self._stop()  # it died while idle, which is no fault of the next member's
        with self._lock:
            if self.closed:
                raise MemberError("the worker is closed")
            if self._process is None:
                threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(self._threads))
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _START, json.dumps([str(entry) for entry in sys.path])],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env={**os.environ, **threads, "OPENBLAS_NUM_THREADS": "1"},
                    start_new_session=True,  # Ctrl-C reaches the parent alone, which then ends the workers
                )
            return self._process

    def _stop(self) -> int | None:
        with self._lock:
            process, self._process = self._process, None
            if process is None:
                return None
            process.kill()
            status = process.wait()
            for pipe in (process.stdin, process.stdout):
                assert pipe
                with suppress(OSError):
                    pipe.close()
            return status


def _fate(status: int | None) -> str:
    if status is None or status >= 0:
        return f"ended with status {status}."
    advice = " If memory ran out, lower --workers or -batch_size." if -status == signal.SIGKILL else ""
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}.{advice}"


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def forward_log(send: Callable[[tuple[int, str]], object]) -> None:
    """In a worker's process: passes on the level and text of all that the package logs."""

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send((record.levelno, record.getMessage()))

    package_log = logging.getLogger("onmt_postens")
    package_log.addHandler(Forward())
    package_log.setLevel(logging.INFO)
    package_log.propagate = False


def serve() -> NoReturn:
    """A worker process's whole life: answer requests from standard input until it closes."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not land among the replies
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(1)

    def reply(kind: str, payload: object) -> None:
        try:
            _send(replies, (kind, payload))
        except BrokenPipeError:  # the parent was killed
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    forward_log(lambda record: reply("log", record))
    worker = None
    while True:
        arguments, spec, chunk = requests.get()
        worker = worker or LocalWorker(*arguments)
        try:
            candidates = worker.translate(spec, chunk, lambda lines: reply("progress", lines))
        except PostEnsembleError as error:
            reply("error", error)
        else:
            reply("done", candidates)
