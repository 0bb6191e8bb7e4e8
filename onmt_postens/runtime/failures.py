"""The one failure policy: what a member's failure does to a run, a call or a request."""

import logging
import threading
import time

from onmt_postens.errors import InputError, PostEnsembleError, blames_the_lines, reworded

#: A member that has failed is left out of later calls this long, so that not every call waits for it.
REST_SECONDS = 30.0

log = logging.getLogger(__name__)


def summarised(error: PostEnsembleError, summary: str | None) -> PostEnsembleError:
    """The error, with what a server's clients may be told in its place. That survives pickling."""
    vars(error)["summary"] = summary
    return error


def public_summary(error: Exception) -> str | None:
    return vars(error).get("summary")


class FailurePolicy:
    """Any failure ends the call, unless `min_members` are left: then the call goes on without that member."""

    def __init__(self, members: int, min_members: int | None) -> None:
        if min_members is not None and min_members > members:
            raise InputError(f"--min_members is {min_members}, but there are only {members} members.")
        self._members = members
        self._min_members = min_members
        self._needed = min_members or members
        self._failing_until: dict[int, float] = {}
        self._lock = threading.Lock()

    def can_answer(self) -> bool:
        """Whether enough members have not failed lately."""
        return self._members - len(self._failing()) >= self._needed

    def resting(self) -> set[int]:
        """The members, by position, that a new call leaves out. If too few would be left, all are tried."""
        failing = self._failing()
        return failing if self._members - len(failing) >= self._needed else set()

    def answered(self, member: int) -> None:
        self._failing_until.pop(member, None)

    def drop(self, member: int, error: PostEnsembleError, left_out: set[int]) -> None:
        """Adds the member to those that a call leaves out, or raises if the call cannot do without it."""
        if rests := not blames_the_lines(error):
            self._failing_until[member] = time.monotonic() + REST_SECONDS
        if self._min_members is None:
            raise error
        with self._lock:
            if member in left_out:  # It has failed on another worker too.
                return
            left_out.add(member)
            left = self._members - len(left_out)
        if left < self._min_members:
            shortfall = f"That leaves {left} members, and --min_members is {self._min_members}"
            summary = (own := public_summary(error)) and f"{own}. {shortfall}"
            raise summarised(reworded(error, f"{error}\n{shortfall}."), summary)
        # Each rest is news, even in the same words as the last.
        log.warning("%s\nCarrying on with %d members.", error, left, extra={"repeats": rests})

    def _failing(self) -> set[int]:
        now = time.monotonic()
        return {member for member, until in self._failing_until.copy().items() if until > now}
