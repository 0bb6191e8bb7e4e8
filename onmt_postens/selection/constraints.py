"""The user's own rules for a winner: `--max_words`, `--max_characters` and `--keep_spans`."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable

from onmt_postens.errors import InputError
from onmt_postens.scorers.patterns import UserPattern
from onmt_postens.selection.spans import lost_spans_and_numbers
from onmt_postens.spelling import by_front, spelled

CONSTRAINT_OPTIONS = ("max_words", "max_characters", "keep_spans")


class Constraints:
    def __init__(
        self, max_words: int | None = None, max_characters: int | None = None, keep_spans: object = None
    ) -> None:
        self._max_words, self._max_characters, self._keeps_spans = max_words, max_characters, bool(keep_spans)
        if isinstance(keep_spans, str) and by_front(keep_spans, python="") and os.path.isfile(keep_spans):
            raise InputError(f"--keep_spans took the file {keep_spans} for its pattern; put the files first")
        self._pattern = UserPattern("keep_spans", keep_spans) if keep_spans not in (None, True) else None

    def breaches(self, texts: Iterable[str], source: str | None) -> list[int]:
        """How many limits each of a line's texts exceeds, and how many of the source's spans it lacks."""
        if self._keeps_spans and source is None:
            raise InputError(f"{spelled('keep_spans')} needs the sources; give {spelled('src')}")
        # Most sources have nothing to lose.
        wanted = source if self._keeps_spans and source and self._lost(source, "") else None
        return [self._excesses(text) + (self._lost(wanted, text) if wanted else 0) for text in texts]

    def _excesses(self, text: str) -> int:
        has_more_words = self._max_words and len(text.split()) > self._max_words
        is_longer = (
            self._max_characters and len(unicodedata.normalize("NFC", text.strip())) > self._max_characters
        )
        return bool(has_more_words) + bool(is_longer)

    def _lost(self, source: str, text: str) -> int:
        if self._pattern is None:
            return lost_spans_and_numbers(source, text)
        wanted, kept = (
            Counter(filter(None, (match[0] for match in self._pattern.matches(each))))
            for each in (source, text)
        )
        return (wanted - kept).total()
