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
        self._resting_until: dict[int, float] = {}
        self._lock = threading.Lock()
        #: The members, by position, that are out of the current call.
        self.left_out: set[int] = set()

    def start_call(self) -> None:
        now = time.monotonic()
        self.left_out = {member for member, until in self._resting_until.items() if until > now}

    def drop(self, member: int, error: PostEnsembleError) -> None:
        """Leaves the member out, or raises if the call cannot do without it."""
        if self._min_members is None:
            raise error
        with self._lock:
            if member in self.left_out:  # It has failed on another worker too.
                return
            self.left_out.add(member)
            left = self._members - len(self.left_out)
            if left < self._min_members:
                self._resting_until.clear()  # Some may have recovered, and now they are needed.
                shortfall = f"That leaves {left} members, and --min_members is {self._min_members}"
                summary = (own := public_summary(error)) and f"{own}. {shortfall}"
                raise summarised(reworded(error, f"{error}\n{shortfall}."), summary)
            rests = not blames_the_lines(error)
            if rests:
                self._resting_until[member] = time.monotonic() + REST_SECONDS
        # Each rest is news, even in the same words as the last.
        log.warning("%s\nCarrying on with %d members.", error, left, extra={"repeats": rests})
