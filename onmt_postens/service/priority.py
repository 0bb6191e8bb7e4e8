"""Makes a worker process, and the workers that it starts, give way to the server's other processes."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

#: It keeps a quarter of a core that another process would fill, so a busy machine does not starve it.
_NICENESS = 5
#: Linux lets a user change one session's priority in a tenth of a second.
_PAUSE_SECONDS = 0.11


@contextmanager
def giving_way() -> Iterator[None]:
    """Lasts for good. It reaches this process, which must lead a session, and those started within it."""
    os.nice(_NICENESS)
    all_started = threading.Event()
    threading.Thread(target=_lower_sessions, args=(all_started,), daemon=True).start()
    try:
        yield
    finally:
        all_started.set()


def _lower_sessions(all_started: threading.Event) -> None:
    """Linux may share the cores among sessions first (its autogroups), and each worker has its own."""
    lowered: set[int] = set()
    is_last_look = False
    while not is_last_look:
        is_last_look = all_started.wait(_PAUSE_SECONDS)
        for pid in {os.getpid(), *(child.pid for child in psutil.Process().children())} - lowered:
            with suppress(OSError):
                if os.getsid(pid) == pid:
                    Path(f"/proc/{pid}/autogroup").write_text(str(_NICENESS))
                    lowered.add(pid)
                    time.sleep(_PAUSE_SECONDS)
