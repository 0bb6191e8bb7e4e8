"""Reads what is to be judged, and says what in it would make the scores mislead."""

import itertools
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError
from onmt_postens.files.beside import read_beside
from onmt_postens.files.pool import Pool
from onmt_postens.files.streams import display_name
from onmt_postens.metrics.rouge import Rouge
from onmt_postens.metrics.settings import RougeSettings
from onmt_postens.metrics.tokens import invisible_share
from onmt_postens.metrics.translation import TranslationMetric
from onmt_postens.selection.batch import MAX_CANDIDATES

#: Warn when ROUGE would miss this share of the letters. English with foreign names stays far below it.
_MUCH_INVISIBLE = 0.02

#: A file's name, and its lines.
NamedLines = tuple[str, Sequence[str]]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MetricSettings:
    rouge: RougeSettings
    #: Those of `TRANSLATION_METRICS` that are wanted too.
    others: tuple[str, ...] = ()
    bleu_tokenizer: str = "13a"

    def translation_metrics(self, references: Sequence[NamedLines]) -> dict[str, TranslationMetric]:
        columns = [lines for _, lines in references]
        return {name: TranslationMetric(name, columns, self.bleu_tokenizer) for name in self.others}


@dataclass(frozen=True)
class LabelledFiles:
    """The files of a pool, and those whose line N belongs to its line N."""

    pool: Pool
    references: Sequence[str]
    source: str | None = None
    #: Outputs that are scored, but not selected from.
    extras: Sequence[str] = ()

    def read(self, first: int | None = None) -> "LabelledPool":
        """With `first`, only so many lines."""
        paths = [*self.extras, *self.references, *filter(None, [self.source])]
        lines, columns = read_beside(self.pool, paths, first)
        for number, line in enumerate(lines, 1):
            if len(line) > MAX_CANDIDATES:
                place = self.pool.place(number)
                raise InputError(f"{place}: {len(line):,} candidates is over the limit of {MAX_CANDIDATES:,}")
        sources = columns.pop() if self.source else None
        named = list(zip(map(display_name, paths), columns, strict=False))
        return LabelledPool(lines, named[len(self.extras) :], sources, columns[: len(self.extras)])


@dataclass(frozen=True)
class LabelledPool:
    lines: Sequence[Sequence[Candidate]]
    references: Sequence[NamedLines]
    sources: Sequence[str] | None
    extras: Sequence[Sequence[str]]


def build_rouge(references: Sequence[NamedLines], settings: RougeSettings) -> Rouge:
    """The scorer, after a look at its references."""
    for name, lines in references:
        blank = [number for number, line in enumerate(lines, 1) if not line.strip()]
        if not lines:
            raise InputError(f"{name} has no lines, so there is nothing to score")
        if len(blank) == len(lines):
            raise InputError(f"{name} has only blank lines; --ref needs one reference a line")
        if blank:
            log.warning(
                "%s is blank on %d of %d lines, first on line %d; nothing can match a blank reference",
                *(name, len(blank), len(lines), blank[0]),
            )
    columns = [lines for _, lines in references]
    separator = settings.sentence_separator
    if separator and not any(separator in line for line in itertools.chain(*columns)):
        log.warning("--sentence_separator %r is in no reference, so each is one sentence", separator)
    return Rouge(columns, settings)


def warn_if_invisible(texts: Iterable[tuple[str, Iterable[str]]], settings: RougeSettings) -> None:
    """Warn once, of the worst of the (name, lines) pairs, if ROUGE's tokens drop much of it."""
    if settings.tokens == "perl":
        share, name = max((invisible_share(lines), name) for name, lines in texts)
        if share >= _MUCH_INVISIBLE:
            log.warning(
                "ROUGE-1.5.5 sees only a-z and 0-9, and drops %.0f%% of the letters in %s; "
                "add --rouge_tokens unicode to count them",
                *(100 * share, name),
            )
