"""Members' names from their files' paths."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from onmt_postens.files.streams import PACKED_SUFFIX, FilePath


def member_names(paths: Sequence[FilePath]) -> list[str]:
    """One unique name a path: its stem, with as many folders as it takes to tell equal stems apart.

    Files that differ only in their suffix keep it, and a path given again gets "#2", "#3" and so on.
    """
    files = [PurePath("stdin" if path == "-" else os.path.abspath(path)) for path in paths]
    options = {file: _names_by_length(file) for file in files}
    stems = Counter(names[-1] for names in options.values())
    for file, names in options.items():
        if stems[names[-1]] > 1:
            options[file] = _with_folders(file, file.name)
    uses = Counter(name for names in options.values() for name in names)
    chosen = [next((name for name in options[file] if uses[name] == 1), str(file)) for file in files]

    unique: dict[str, None] = {}
    reserved = set(chosen)
    for name in chosen:
        spelling = name
        copy = 1
        while spelling in unique or (copy > 1 and spelling in reserved):
            copy += 1
            spelling = f"{name}#{copy}"
        unique[spelling] = None
    # A name that is not valid UTF-8 could not be written out.
    return [os.fsencode(name).decode("utf-8", "backslashreplace") for name in unique]


def _names_by_length(file: PurePath) -> list[str]:
    if os.path.isdir(file):  # Its name has no suffix, though it may end in a version such as 1.3.
        return _with_folders(file, file.name)
    unpacked = PurePath(file.stem) if PACKED_SUFFIX.search(file.suffix) else file
    return _with_folders(file, unpacked.stem)


def _with_folders(file: PurePath, last: str) -> list[str]:
    folders = file.parts[1:-1]
    return ["/".join((*folders[start:], last)) for start in range(len(folders), -1, -1)]
