"""A folder with one file of scores for each member, found by the member's name."""

import math
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError
from onmt_postens.files.lines import allow_open_files
from onmt_postens.files.score_file import ScoreFile, ScoreLines
from onmt_postens.files.streams import PACKED_SUFFIX, FilePath, display_name, unreadable


def read_scores(
    folder: FilePath,
    lines: Sequence[Sequence[Candidate]],
    *,
    lines_of: ScoreLines,
    first: int | None = None,
) -> list[np.ndarray]:
    """For each line, one score a candidate, with NaN for the unrated.

    With `first`, the lines are only the first so many, and the files may be longer.
    """
    reader = ScoreFolder(folder, lines_of)
    scores = [np.array(reader.scores(line), dtype=float) for line in lines]
    if len(lines) == first:
        reader.cut()
    else:
        reader.finish()
    return scores


def score_files(folder: FilePath) -> list[Path]:
    """Every file in the folder and below it that may be a member's: all but hidden ones and backups."""

    def refuse(error: OSError) -> None:
        raise unreadable(display_name(error.filename), error)

    if os.path.isfile(folder):
        raise InputError(
            f"{display_name(folder)} is a file; give a folder with a file of scores for each member"
        )
    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".") and not name.endswith("~")]
    return sorted(filter(Path.is_file, files))


class ScoreFolder:
    """Streams the scores: it is asked for each line in order, and then finished."""

    def __init__(self, folder: FilePath, lines_of: ScoreLines) -> None:
        self._folder, self._lines_of = folder, lines_of
        #: For each file, the names of the members that it may belong to, the longest first.
        self._names = {path: _names(path.relative_to(folder)) for path in score_files(folder)}
        self._paths = defaultdict(list)
        for path, names in self._names.items():
            for name in names:
                self._paths[name].append(path)
        self._members: set[str] = set()
        self._files: dict[str, ScoreFile] = {}
        self._count = 0
        allow_open_files(len(self._names))

    def scores(self, line: Sequence[Candidate]) -> list[float]:
        """One for each of the next line's candidates. One without a member is unrated."""
        places = defaultdict(list)
        for place, candidate in enumerate(line):
            if candidate.member:
                places[candidate.member].append(place)
        if new := [member for member in places if member not in self._files]:
            self._members.update(map(_composed, new))
            self._files |= {member: ScoreFile(self._path(member), member, self._lines_of) for member in new}
        # As among the pool's own files, blank lines may go on past the end of this one.
        may_end = not any(candidate.text.strip() for candidate in line)
        scores = [math.nan] * len(line)
        for member, own in places.items():
            found = self._files[member].scores(self._count, len(own), may_end=may_end)
            for place, score in zip(own, found, strict=True):
                scores[place] = score
        self._count += 1
        return scores

    def finish(self) -> None:
        """Refuses a file that has more scores."""
        for file in self._files.values():
            file.finish(self._count)

    def cut(self) -> None:
        """Ends it where there are more lines. The files can then be measured only against each other."""
        rests = {file.name: rest for file in self._files.values() if (rest := file.cut())}
        longest = max(rests, key=lambda name: rests[name].start, default="")
        if shorter := [name for name, rest in rests.items() if rests[longest].start not in rest]:
            raise InputError(
                f"{longest} has more lines than {shorter[0]}, so the first {self._count} may not belong "
                "together; look for a title or a lost line"
            )

    def _path(self, member: str) -> Path:
        name = _composed(member)
        # With the members m and m.big, the file m.big is the second one's.
        paths = [
            path
            for path in self._paths[name]
            if name == next(each for each in self._names[path] if each in self._members)
        ]
        if not paths:
            raise InputError(
                f"{display_name(self._folder)} has no file of scores for the member {member!r}; "
                f"add one named {member + '.txt'!r}, or with any other suffix"
            )
        if len(paths) > 1:
            raise InputError(
                f"{' and '.join(map(display_name, paths))} may each hold the scores of {member!r}; keep one"
            )
        return paths[0]


def _names(path: Path) -> list[str]:
    """With all suffixes, without that of compression, and without one more. The 5 of gpt-3.5 is no suffix."""
    whole = _composed(path.as_posix())
    unpacked = PACKED_SUFFIX.sub("", whole)
    return list(dict.fromkeys([whole, unpacked, re.sub(r"\.[^\d./][^./]*$", "", unpacked)]))


def _composed(name: str) -> str:
    """Some file systems store accents apart from their letters."""
    return unicodedata.normalize("NFC", name)
