"""Finds outputs that answer other lines than their own, as they do after a title row or a lost line."""

import logging
from collections.abc import Iterable, Sequence

from onmt_postens.evaluation.checks import NamedLines
from onmt_postens.metrics.tokens import clean, invisible_share, word_stream

_WINDOW = 20
_FEWEST_STRAYS = 6
_CHARACTERS = 500

log = logging.getLogger(__name__)


def warn_of_shifted_lines(outputs: Iterable[NamedLines], references: Sequence[str]) -> None:
    """Looks at the first lines and the last. Warns once, of the first such output."""
    starts = sorted({0, max(0, len(references) - _WINDOW)})
    # Unicode tokens are slow to set up, and text in mostly Latin letters does not need them.
    tokens = "perl" if invisible_share(references[:_WINDOW]) < 0.2 else "unicode"
    windows = {start: _word_sets(references[start : start + _WINDOW], tokens) for start in starts}
    for name, lines in outputs:
        for start, window in windows.items() if len(lines) == len(references) else ():
            own_words = _word_sets(lines[start : start + _WINDOW], tokens)
            matches = [_clear_match(words, window) for words in own_words]
            strays = [(own, match) for own, match in enumerate(matches) if match not in (None, own)]
            at_home = sum(match == own for own, match in enumerate(matches))
            if len(strays) >= max(_FEWEST_STRAYS, 3 * at_home):
                own, match = strays[0]
                log.warning(
                    "%s seems out of step with the references: its line %d matches their line %d. "
                    "Look for a title row, a lost line, another order or an n-best list",
                    *(name, start + own + 1, start + (match or 0) + 1),
                )
                return


def _clear_match(words: set[bytes], references: Sequence[set[bytes]]) -> int | None:
    """The reference that shares far more with these words than any other does."""
    shares = [len(words & each) / (len(words | each) or 1) for each in references]
    best, second, *_ = sorted([*shares, 0.0, 0.0], reverse=True)
    return shares.index(best) if best > max(0.15, 2 * second) else None


def _word_sets(lines: Sequence[str], tokens: str) -> list[set[bytes]]:
    return [set(word_stream([clean(line[:_CHARACTERS])], tokens)[:-1]) for line in lines]
