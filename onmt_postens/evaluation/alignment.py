"""Finds outputs that answer other lines than their own, as they do after a title row or a lost line."""

import functools
from collections.abc import Iterable, Sequence

from onmt_postens.errors import InputError
from onmt_postens.scorers.markup import running_text
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.scorers.tokens import clean, invisible_share, word_stream

#: A file's name, and its lines.
NamedLines = tuple[str, Sequence[str]]

_WINDOW = 20
_FARTHEST = 5_000
_FEWEST_STRAYS = 6
_CHARACTERS = 500


def refuse_shifted_lines(
    outputs: Iterable[NamedLines], references: Sequence[str], markup: RougeSettings
) -> None:
    """Looks at the first lines and the last."""
    starts = sorted({0, max(0, len(references) - _WINDOW)})
    # Unicode tokens are slow to set up, and text in mostly Latin letters does not need them.
    tokens = "perl" if invisible_share(references[:_WINDOW]) < 0.2 else "unicode"

    @functools.cache
    def reference_words(start: int, count: int) -> list[set[bytes]]:
        return _word_sets(running_text(references[start : start + count], markup), tokens)

    def find_stray(lines: Sequence[str], start: int, reach: int) -> tuple[int, int] | None:
        window = reference_words(start, reach)
        texts = running_text(lines[start : start + _WINDOW], markup)
        matches = [_clear_match(words, window) for words in _word_sets(texts, tokens)]
        strays = [(own, match) for own, match in enumerate(matches) if match is not None and match != own]
        at_home = sum(match == own for own, match in enumerate(matches))
        # A poor system may write one stock text, which matches the same reference each time.
        if len({match for _, match in strays}) >= _FEWEST_STRAYS and len(strays) >= 3 * at_home:
            return start + strays[0][0], start + strays[0][1]
        # In another order, as in an unsorted log, the lines' own references may be anywhere.
        looks_further = not start and reach == _WINDOW and at_home < _FEWEST_STRAYS
        return find_stray(lines, 0, _FARTHEST) if looks_further else None

    for name, lines in outputs:
        for start in starts if len(lines) == len(references) else ():
            if stray := find_stray(lines, start, _WINDOW):
                raise InputError(
                    f"{name} is out of step with the references: its line {stray[0] + 1} matches their line "
                    f"{stray[1] + 1}.\nLook for a title row, a lost line, another order or an n-best list. "
                    "If that is meant, the commands take --input_format text."
                )


def _clear_match(words: set[bytes], references: Sequence[set[bytes]]) -> int | None:
    """The reference that shares far more with these words than any other does."""
    shares = [len(words & each) / (len(words | each) or 1) for each in references]
    best, second, *_ = sorted([*shares, 0.0, 0.0], reverse=True)
    # Short answers, such as years, match other lines' by chance.
    is_clear = best > max(0.15, 2 * second) and len(words & references[shares.index(best)]) > 1
    return shares.index(best) if is_clear else None


def _word_sets(lines: Sequence[str], tokens: str) -> list[set[bytes]]:
    return [set(word_stream([clean(line[:_CHARACTERS])], tokens)[:-1]) for line in lines]
