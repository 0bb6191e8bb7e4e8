"""When long work should say how far it is, and how much time it has left."""

import time

#: Seconds between two reports. They grow with the time spent, so that a run of days fills no log.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 10.0, 300.0


class Pace:
    """Its clock starts when it is made."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._next_report = _SHORTEST_PAUSE

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def is_due(self) -> bool:
        """True once for each report."""
        if (seconds := self.seconds) < self._next_report:
            return False
        self._next_report = seconds + min(max(_SHORTEST_PAUSE, seconds / 2), _LONGEST_PAUSE)
        return True

    def time_left(self, done: int, total: int) -> str:
        """A clause to end a report with; empty before the first of the work is done, and after the last."""
        return f"; {rough_duration(self.seconds * (total - done) / done)} left" if 0 < done < total else ""


def rough_duration(seconds: float) -> str:
    if seconds < 90:
        return "a minute or so"
    return f"about {seconds / 60:.0f} minutes" if seconds < 7200 else f"about {seconds / 3600:.0f} hours"
