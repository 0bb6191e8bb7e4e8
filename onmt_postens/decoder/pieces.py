"""Tells raw text from text that is cut into subword pieces."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

#: SentencePiece's word start (but no bar of a chart such as ▁▂▃), BPE's joiner, and OpenNMT's marks.
_MARKS = r"(?<![^ ])▁(?![▁-█])|(?<=[^\s@])@@(?![^ ￨])|(?<![^ ])￭|￭(?![^ ￨])|｟mrk_"
_USUAL_MARK = re.compile(_MARKS)
#: So many may be in a line or two of raw text by chance.
STRAY_MARKS = 3


def subword_marks(line: str) -> list[str]:
    has_any = "▁" in line or "@@" in line or "￭" in line or "｟" in line  # Far quicker than the pattern.
    return _USUAL_MARK.findall(line) if has_any else []


class PieceDetector:
    """Judges a source as a whole, since many lines of a text in BPE's pieces have no mark."""

    def __init__(self, vocabularies: Iterable[Collection[str]], other_marks: Iterable[str] = ()) -> None:
        """Both are those of the members that would cut the source. With no such member, none is in pieces."""
        self._vocabularies = set(map(frozenset, vocabularies))
        self._mark = re.compile("|".join([_MARKS, *map(re.escape, filter(None, other_marks))]))

    def is_in_pieces(self, sources: Iterable[str]) -> bool:
        """Whether most lines have marks, or a member knows more of the marked tokens than it lacks tokens."""
        if not self._vocabularies:
            return False
        tokens: Counter[str] = Counter()
        lines = marked_lines = 0
        for source in filter(str.strip, sources):
            lines += 1
            marked_lines += bool(self._mark.search(source))
            tokens.update(source.split())
        if not marked_lines:
            return False
        marked = [token for token in tokens if self._mark.search(token)]
        if 2 * marked_lines > lines and sum(tokens[token] for token in marked) > STRAY_MARKS:
            return True
        return any(
            sum(tokens[token] for token in marked if _word(token) in vocabulary)
            > sum(count for token, count in tokens.items() if _word(token) not in vocabulary)
            for vocabulary in self._vocabularies
        )


def _word(token: str) -> str:
    """Without its source features."""
    return token.partition("￨")[0]
