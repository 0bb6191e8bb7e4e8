"""Finds the members that wrote nothing at all, as one that crashed or was cut off does."""

import logging
from collections.abc import Iterable, Sequence

from onmt_postens.candidates import Candidate
from onmt_postens.errors import first_few
from onmt_postens.selection.batch import Line

log = logging.getLogger(__name__)


class SilentMembers:
    """`names` are those of plain strings, by their place on a line. Other places are numbered."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self._names = names
        self._has_written: dict[str, bool] = {}
        self._lines = 0

    def watch(self, lines: Iterable[Line]) -> None:
        for line in lines:
            if self._lines and all(self._has_written.values()):
                return  # The usual case, after the first line.
            self._lines += 1
            for place, item in enumerate(line):
                name = item.member if isinstance(item, Candidate) and item.member else self._name(place)
                text = item.text if isinstance(item, Candidate) else item
                self._has_written[name] = self._has_written.get(name, False) or bool(text.strip())

    def warn(self) -> None:
        """Call it after the last line."""
        silent = [name for name, has_written in self._has_written.items() if not has_written]
        if silent and len(silent) < len(self._has_written) and self._lines > 1:
            log.warning(
                "%s: empty on every line, and so without a say; check it, or leave it out", first_few(silent)
            )

    def _name(self, place: int) -> str:
        return self._names[place] if place < len(self._names) else f"candidate {place + 1}"
