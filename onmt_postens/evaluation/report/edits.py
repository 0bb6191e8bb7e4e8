"""What fusion changed in a text, and which candidate each change came from."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple


class Edit(NamedTuple):
    kind: Literal["kept", "cut", "added"]
    words: str
    #: The candidate that gave the words or, where words were only cut, the one that does without them.
    donor: int | None = None


def fusion_edits(fused: str, pieces: Mapping[int, str]) -> list[Edit]:
    """From the first of `pieces`, the text that `fused` was built on, to `fused`. No pieces give no edits."""
    if not pieces:
        return []
    base, *others = pieces
    # An empty word stands for each end. The base comes last, since it can only have had words moved.
    donors = {place: ["", *pieces[place].split(), ""] for place in (*others, base)}
    old, new = donors[base][1:-1], fused.split()
    padded, edits = ["", *new, ""], []
    for kind, old_start, old_stop, start, stop in SequenceMatcher(None, old, new, False).get_opcodes():
        words = " ".join(old[old_start:old_stop])
        if kind == "equal":
            edits.append(Edit("kept", words))
        elif words:
            joining = [place for place in others if _holds(donors[place], padded[start : start + 2])]
            edits.append(Edit("cut", words, joining[0] if joining and kind == "delete" else None))
        if kind in ("replace", "insert"):
            edits += _added(padded, start + 1, stop + 1, donors)
    return edits


def _added(words: list[str], start: int, stop: int, donors: Mapping[int, list[str]]) -> Iterator[Edit]:
    """`words[start:stop]` in the longest runs that one donor wrote, by preference with their neighbours."""
    while start < stop:
        fits = {}
        for place, donor in donors.items():
            end = start
            while end < stop and _holds(donor, words[start : end + 1]):
                end += 1
            neighbours = _holds(donor, words[start - 1 : end]) + _holds(donor, words[start : end + 1])
            fits[place] = (end, neighbours)
        best = max(fits, key=fits.__getitem__)
        end = max(fits[best][0], start + 1)
        yield Edit("added", " ".join(words[start:end]), best if fits[best][0] > start else None)
        start = end


def _holds(text: Sequence[str], run: Sequence[str]) -> bool:
    return f" {' '.join(run)} " in f" {' '.join(text)} "
