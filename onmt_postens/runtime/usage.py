"""What each member has cost."""

import logging
import threading
from collections.abc import Iterable, Mapping

from onmt_postens.candidates import Usage

log = logging.getLogger(__name__)


class Ledger:
    """Sums by member's name. Threads may share it."""

    def __init__(self, members: Iterable[str]) -> None:
        self._sums = dict.fromkeys(members, Usage())
        self._lock = threading.Lock()

    def add(self, member: str, usage: Usage) -> None:
        with self._lock:
            self._sums[member] += usage

    def sums(self) -> dict[str, Usage]:
        with self._lock:
            return dict(self._sums)


def log_tokens(sums: Mapping[str, Usage]) -> None:
    """One line, for the members that have counted any."""
    if counts := [
        f"{member} {own.prompt_tokens:,} + {own.completion_tokens:,} in {own.calls:,} calls"
        for member, own in sums.items()
        if own.prompt_tokens or own.completion_tokens
    ]:
        log.info("tokens spent, prompt + completion: %s", "; ".join(counts))
