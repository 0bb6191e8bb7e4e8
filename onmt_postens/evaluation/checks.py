"""Says what in the outputs and references would make their scores mislead."""

import logging
import shlex
from collections.abc import Iterable, Sequence

from onmt_postens.scorers.markup import find_subword_mark, find_tags, running_text
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.scorers.tokens import invisible_share, sample

#: Warn when ROUGE would miss this share of the letters. English with foreign names stays far below it.
_MUCH_INVISIBLE = 0.02

#: A file's name, and its lines.
NamedLines = tuple[str, Sequence[str]]

log = logging.getLogger(__name__)


def warn_of_blank_references(references: Sequence[NamedLines]) -> None:
    blank = [{n for n, line in enumerate(lines, 1) if not line.strip()} for _, lines in references]
    everywhere = set.intersection(*blank)
    for (name, lines), numbers in zip(references, blank, strict=True):
        if own := numbers - everywhere:
            log.warning(
                "%s is blank on %d of %d lines, first on line %d; those are scored by the other references",
                *(name, len(own), len(lines), min(own)),
            )
    if everywhere:
        log.warning(
            "%s is blank on %d of %d lines, first on line %d; nothing can match there, which lowers "
            "the scores, so fill in or remove those lines",
            references[0][0] if len(references) == 1 else "every reference",
            *(len(everywhere), len(references[0][1]), min(everywhere)),
        )


def warn_of_invisible_letters(texts: Iterable[NamedLines], settings: RougeSettings) -> None:
    """Warn once, of the worst file, if ROUGE's tokens drop much of it."""
    if settings.tokens == "perl":
        share, name = max((invisible_share(lines), name) for name, lines in texts)
        if share >= _MUCH_INVISIBLE:
            log.warning(
                "ROUGE-1.5.5 sees only a-z and 0-9, and drops %.0f%% of the letters in %s; "
                "add --rouge_tokens unicode to count them",
                *(100 * share, name),
            )


def warn_of_markup(texts: Iterable[NamedLines], settings: RougeSettings) -> None:
    """Warn once of each kind that the settings leave in, naming the first file that has it."""
    found: dict[str, str] = {}
    for name, lines in texts:
        for finding in _markup_findings(running_text(sample(lines), settings), settings):
            found.setdefault(finding, name)
    for finding, name in found.items():
        log.warning("%s %s", name, finding)


def _markup_findings(lines: Sequence[str], settings: RougeSettings) -> Iterable[str]:
    if piece := find_subword_mark(lines):
        yield f"is cut into subword pieces ({piece}), which are scored as words; add --join_subwords"
    tags, marks = find_tags(lines)
    if tags:
        yield f"has tags ({' '.join(sorted(tags[:4]))}), which are scored as words; add --strip_tags"
    if marks and settings.sentence_separator:
        yield (
            f"has {marks[0]} between sentences, but --sentence_separator is {settings.sentence_separator}; "
            "use one mark in all the files, or add --strip_tags to remove this one"
        )
    elif marks:
        yield (
            f"has {marks[0]} between sentences, which is scored as text; "
            f"add --sentence_separator {shlex.quote(marks[0])}"
        )
