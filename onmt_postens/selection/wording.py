"""The commands' messages, with arguments in place of their flags."""

import contextlib
import logging
import re
import threading
from collections.abc import Callable, Iterator

from onmt_postens.errors import InputError
from onmt_postens.scorers.registry import SCORERS, scorer_options, switches
from onmt_postens.selection.batch import LineError
from onmt_postens.selection.settings import OPTIONS

_SWITCHES = switches() + "strip_tags join_subwords lower_is_better fuse skip_reasoning".split()
_OTHERS = (
    "method metric baseline resamples seed paired_test scores extra docs lines log_probs lm_scores "
    "outside_scores rouge_tokens stemmer multi_ref protocol backend byte_limit "
    "sentence_separator rouge_dir keep"
).split()
_ARGUMENTS = {name: name for name in (*OPTIONS, *_SWITCHES, *_OTHERS, *scorer_options())} | {
    "ref": "references",
    "src": "sources",
}
_VALUES = "|".join(map(re.escape, ["unicode", "pyrouge", "files2rouge", *sorted(SCORERS, reverse=True)]))
_FLAG = re.compile(rf"(?<![\w-])--({'|'.join(_ARGUMENTS)})\b(?: (?:({_VALUES})(?!\w)|(\d+\b|'[^']*')))?")
_PHRASES = {
    "--src or `sources`": "--src",
    "--outside_scores and a folder of that name": "--outside_scores",
    "give it in JSON Lines or with": "give it in its Candidate or with",
    "or what onmt_translate --details writes": "or Candidates that have a log_prob",
    'or JSON Lines with an "lm_score" for each candidate': "or Candidates that have an lm_score",
    "for text files,": "for strings,",
    "--utility FILE.py:NAME": "--utility",
    "with a file from `onmt_postens learn`": "with what `learn` returns",
    "write it with `select --fuse`, score that file too": "make it with select_many, score it too",
    "; --devices 0, or --device 0,": "; `device=0`",
    "with --n_best": "as Candidates",
}

_package_log = logging.getLogger("onmt_postens")
_handlers_lock = threading.Lock()


def for_python(message: str) -> str:
    for phrase, replacement in _PHRASES.items():
        message = message.replace(phrase, replacement)
    return _FLAG.sub(_argument, message)


def _argument(flag: re.Match[str]) -> str:
    name = _ARGUMENTS[flag[1]]
    value = f'"{flag[2]}"' if flag[2] else flag[3] or ("True" if name in _SWITCHES else None)
    return f"`{name}={value}`" if value else f"`{name}`"


@contextlib.contextmanager
def python_wording() -> Iterator[None]:
    """For the errors and the warnings of this thread."""
    try:
        with _rewording.for_this_thread():
            yield
    except LineError as error:
        error.problem = for_python(error.problem)
        raise
    except InputError as error:
        error.args = (for_python(str(error)),)
        raise


class _Rewording(logging.Handler):
    """All threads share one, which is ahead of the handlers that print while any thread needs it."""

    def __init__(self) -> None:
        super().__init__()
        self._threads: list[int] = []
        #: Python prints warnings by itself only while there is no handler, so this one passes them on.
        self._printer: logging.Handler | None = None

    @contextlib.contextmanager
    def for_this_thread(self) -> Iterator[None]:
        self._update(self._threads.append)
        try:
            yield
        finally:
            self._update(self._threads.remove)

    def emit(self, record: logging.LogRecord) -> None:
        if threading.get_ident() in self._threads:
            record.msg, record.args = for_python(record.getMessage()), ()
        if self._printer and record.levelno >= self._printer.level:
            self._printer.handle(record)

    def _update(self, change: Callable[[int], None]) -> None:
        with _handlers_lock:
            if not self._threads:
                self._printer = None if _package_log.hasHandlers() else logging.lastResort
            change(threading.get_ident())
            others = [handler for handler in _package_log.handlers if handler is not self]
            # A new list, since another thread may be going through the old one.
            _package_log.handlers = [self, *others] if self._threads else others


_rewording = _Rewording()
