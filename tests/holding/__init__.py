"""Holds other processes at a chosen point, so that a test which kills one cannot come too early or late."""

import json
import os
from contextlib import contextmanager
from pathlib import Path

from tests.helpers import wait_until


class Hold:
    """It acts on the Python processes that start with `environment`, and on their descendants."""

    def __init__(self, folder):
        self._folder = Path(folder)
        paths = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
        self.environment = os.environ | {"HOLD_FOLDER": str(folder), "PYTHONPATH": os.pathsep.join(paths)}

    @contextmanager
    def before(self, event, pattern, after=0, workers_only=False):
        """Within it, a process stops before it touches a .pt, .json or .jsonl file that fits `pattern`.

        `event` is "open", or "os.rename" for a file that is about to appear. Each process gets through
        `after` of them first. `workers_only` spares the commands that the test itself starts.
        """
        for mark in self._folder.glob("*.held"):
            mark.unlink()
        spared = os.getpid() if workers_only else None
        draft = self._folder / "draft"
        draft.write_text(
            json.dumps({"event": event, "pattern": pattern, "after": after, "spared_parent": spared})
        )
        rule = draft.rename(self._folder / "rule")
        try:
            yield
        finally:
            rule.unlink()

    def wait_for(self, count, command):
        """The ids of the held processes, once there are so many."""

        def held():
            assert command.poll() is None, "the command ended before it was held"
            ids = [int(mark.stem) for mark in self._folder.glob("*.held")]
            return len(ids) >= count and ids

        return wait_until(held)
