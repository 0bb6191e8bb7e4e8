"""The key under which a member's text is saved."""

import hashlib
import os
from collections.abc import Sequence

from onmt_postens.errors import MemberError, PostEnsembleError
from onmt_postens.members.spec import MemberSpec
from onmt_postens.runtime.saved import digest

#: Part of every key that has been saved. To change it would be to decode everyone's text again.
_KEY_RECIPE = 1

#: A file's size and time of change, or None if it is gone.
Stamp = tuple[int, int] | None


class Identity:
    """`key` follows the member's fingerprint, so a checkpoint keeps it when it is moved or renamed."""

    def __init__(self, spec: MemberSpec, devices: Sequence[str], known: dict[tuple[str, Stamp], str]) -> None:
        """`known` is shared by a run's members, so that a file that many of them use is read once."""
        self._spec = spec
        kinds = sorted({device.partition(":")[0] for device in devices})
        # `fast` approximates in another way on a GPU. The CPU's keys stay as they were released.
        self._devices = (
            kinds if spec.settings.speed == "fast" and kinds != ["cpu"] and not spec.is_remote else []
        )
        self._known = known
        self._stamps: dict[str, Stamp] = {}
        self.key = self._current_key()

    def require_unchanged(self) -> None:
        """A model replaced during the run must not have its text saved under the old one's key."""
        changed = [path for path, stamp in self._stamps.items() if file_stamp(path) != stamp]
        if not changed and self._spec.is_remote and self._current_key() != self.key:
            changed = ["its model"]
        if changed:
            raise MemberError(f"member {self._spec.name}: {changed[0]} changed during the run; run it again.")

    def _current_key(self) -> str:
        try:
            fingerprint = self._spec.fingerprint(self._file_digest)
        except PostEnsembleError as error:
            raise MemberError(f"member {self._spec.name}: {error}") from error
        return digest([_KEY_RECIPE, *fingerprint, self._spec.random_stream, *self._devices])

    def _file_digest(self, path: str) -> str:
        stamp = self._stamps[path] = file_stamp(path)
        if (path, stamp) not in self._known:
            content = hashlib.sha256()
            with open(path, "rb") as file:
                while block := file.read(1 << 20):
                    content.update(block)
            self._known[path, stamp] = content.hexdigest()
        return self._known[path, stamp]


def file_stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
