"""The entry points: find the command, and turn errors and signals into one line and an exit status."""

import errno
import gc
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import NoReturn

from onmt_postens.errors import PostEnsembleError, UsageError
from onmt_postens.files.escapes import printable
from onmt_postens.installation import require_host
from onmt_postens.version import __version__

#: Each is the module `onmt_postens.cli.<name>` with a `run(argv)`, imported only when it is asked for.
COMMANDS = {
    "translate": "run checkpoints or other members, alone or as an ensemble (the same as onmt_translate)",
    "select": "pick the best line from several systems' output files",
    "score": "score output files against references",
    "compare": "score every system and every method on the same outputs",
    "learn": "learn which output to prefer, from references or from scores",
    "tune": "fit member weights on a small labelled set",
    "serve": "answer requests over HTTP",
    "inspect": "show what each model is, and which can share a runtime ensemble",
    "convert": "write an older checkpoint, or an Eole folder, for OpenNMT-py 3.5.1's own tools",
    "train": "train the members of an ensemble, from two text files or a config",
    "distill": "train one model on an ensemble's outputs",
    "paper": "the steps behind the scripts that reproduce the paper",
    "doctor": "check the installation",
}
_ON_TEXTS = ("select", "score", "compare", "tune", "learn")
_NEED_HOST = ("convert", "train", "distill", "paper")

log = logging.getLogger("onmt_postens")


class _Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP, raised so that they clean up as Ctrl-C does."""


class _Once(logging.Filter):
    """Says each warning once: many members often have the same one. `extra={"repeats": True}` exempts one."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING or getattr(record, "repeats", False):
            return True
        is_new = record.getMessage() not in self._said
        self._said.add(record.getMessage())
        return is_new


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        # Messages quote files' names and content.
        return prefix + "\n".join(map(printable, record.getMessage().split("\n")))


def main() -> NoReturn:
    """The `onmt_postens` command."""
    _exit_after(sys.argv[1:])


def onmt_translate() -> NoReturn:
    """The `onmt_translate` command."""
    _exit_after(["translate", *sys.argv[1:]])


def run(argv: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    _fill_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Results are UTF-8, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    handler.addFilter(_Once())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        _dispatch(argv)
        sys.stdout.flush()
    except PostEnsembleError as error:
        log.error("%s", error)
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:
        _discard_output()  # The reader has had enough, as with `| head`.
        return 141
    except OSError as error:
        if error.errno == errno.EBADF and error.filename in (None, "standard output"):
            log.error("standard output is closed; send it somewhere, or give --output a file")
        else:
            log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
        try:
            sys.stdout.flush()
        except OSError:
            _discard_output()
        return 1
    except MemoryError:
        log.error("out of memory; give smaller files, or fewer at a time")
        return 1
    except KeyboardInterrupt as interrupt:
        log.error("interrupted")
        return 128 + (interrupt.args[0] if isinstance(interrupt, _Terminated) else signal.SIGINT)
    finally:
        log.removeHandler(handler)
    return 0


def _fill_closed_streams() -> None:
    """A file opened later would get a closed stream's number. Writing results there must still fail."""
    streams = (("stdin", os.O_RDONLY, "r"), ("stdout", os.O_RDONLY, "w"), ("stderr", os.O_WRONLY, "w"))
    for name, access, mode in streams:
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode))


def _discard_output() -> None:
    """Keeps the flush at exit quiet."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(argv: Sequence[str]) -> None:
    if not argv or argv[0] in ("-h", "--help", "-help"):
        print("usage: onmt_postens COMMAND [--help] ...\n")
        print("\n".join(f"  {name:<11}{summary}" for name, summary in COMMANDS.items()))
    elif argv[0] in ("--version", "-version"):
        print(f"onmt_postens {__version__}")
    elif argv[0] in COMMANDS:
        if argv[0] in _NEED_HOST:
            require_host(argv[0])
        importlib.import_module(f"onmt_postens.cli.{argv[0]}").run(list(argv[1:]))
    else:
        raise UsageError(f"unknown command {argv[0]!r}; the commands are {', '.join(COMMANDS)}")


def _exit_after(argv: Sequence[str]) -> NoReturn:
    def terminate(number: int, _frame: FrameType | None) -> None:
        raise _Terminated(number)

    for name in ("SIGTERM", "SIGHUP"):
        # A signal that is already ignored, as under nohup, stays ignored.
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), terminate)
    if is_on_texts := bool(argv) and argv[0] in _ON_TEXTS:
        gc.set_threshold(200_000)  # Their many small objects form no cycles, and looking for some is slow.
    status = run(argv)
    if is_on_texts:
        gc.freeze()  # Or Python would walk through them all once more on its way out.
    sys.exit(status)
