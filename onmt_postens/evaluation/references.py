"""Reads what is to be judged, and sets the metrics up for it."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError, UsageError
from onmt_postens.evaluation.alignment import NamedLines, refuse_shifted_lines
from onmt_postens.evaluation.own_references import reference_members
from onmt_postens.files.beside import Watcher, read_beside
from onmt_postens.files.pool import Pool
from onmt_postens.scorers.adapting import adapted
from onmt_postens.scorers.markup import running_text
from onmt_postens.scorers.metric import Metric
from onmt_postens.scorers.registry import ROUGE, SCORERS, canonical_spec, scorer_class
from onmt_postens.scorers.rouge import Rouge
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.scorers.tokens import clean
from onmt_postens.selection.batch import MAX_CANDIDATES
from onmt_postens.selection.pieces import PieceJoiner
from onmt_postens.selection.silence import SilentMembers
from onmt_postens.spelling import by_front, spelled

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MetricSettings:
    rouge: RougeSettings
    #: What `--metric` names. The first leads.
    named: tuple[str, ...] = ()
    #: Those that a switch such as `--bleu` adds.
    added: tuple[str, ...] = ()
    #: The values of the scorers' own options.
    options: Mapping[str, str] = field(default_factory=dict)
    #: Whether the user chose ROUGE's tokens.
    tokens_given: bool = True

    def __post_init__(self) -> None:
        asked = list(map(scorer_class, self.specs))
        if twice := [scorer.name for scorer in asked if asked.count(scorer) > 1]:
            raise UsageError(
                f"{spelled('metric')} names {twice[0]} twice, and a table has one column for it; drop one"
            )
        for name in self.options:
            users = [scorer for scorer in SCORERS.values() if name in scorer.options]
            if not set(users) & set(asked):
                titles = ", ".join(scorer.title for scorer in users)
                remedy = f"add {spelled('metric', None if users[1:] else users[0].name)}, or drop it"
                raise UsageError(f"{spelled(name)} is only for {titles}; {remedy}")

    @property
    def specs(self) -> list[str]:
        """All that were asked for, from the one that leads."""
        return list(dict.fromkeys(map(canonical_spec, [*(self.named or [ROUGE]), *self.added])))

    @property
    def others(self) -> list[str]:
        """Those of `specs` beside ROUGE."""
        return [spec for spec in self.specs if spec != ROUGE]

    @property
    def shows_rouge(self) -> bool:
        return ROUGE in self.specs or not scorer_class(self.specs[0]).stands_alone

    def only_one(self) -> str:
        """For a command that aims at one metric."""
        if len(self.specs) > 1:
            raise UsageError(f"{spelled('metric')} names the one to aim at; found {' and '.join(self.specs)}")
        return self.specs[0]


class Judge:
    """References, with the settings that suit them and the outputs. It refuses what cannot be scored."""

    def __init__(
        self,
        outputs: Sequence[NamedLines],
        references: Sequence[NamedLines],
        asked: MetricSettings,
        sources: Sequence[str] | None = None,
        *,
        may_be_shifted: bool,
    ) -> None:
        for name, lines in references:
            if not lines:
                raise InputError(f"{name} has no lines, so there is nothing to score")
        self._columns = [lines for _, lines in references]
        self._options, self._sources = asked.options, sources
        texts = [lines for _, lines in outputs]
        self.settings = adapted(asked.rouge, texts, self._columns, tokens_given=asked.tokens_given)
        plain = [running_text(lines, self.settings) for lines in self._columns]
        for (name, _), lines in zip(references, plain, strict=True):
            if not any(map(str.strip, lines)):
                raise InputError(f"{name} has only blank lines; {spelled('ref')} needs one reference a line")
        #: By line, those that are not blank, without markup.
        self.references = [list(filter(str.strip, line)) for line in zip(*plain, strict=True)]
        #: The lines that are scored, from 0: those with a reference, or all if another tool would.
        self.lines = [
            number for number, own in enumerate(self.references) if own or self.settings.follows_a_tool
        ]
        separator = self.settings.sentence_separator
        if separator and not any(separator in line for line in itertools.chain(*self._columns)):
            given = by_front(
                f"--sentence_separator {separator!r}", python=f"`sentence_separator={separator!r}`"
            )
            log.warning("%s is in no reference, so each is one sentence", given)
        if may_be_shifted:
            refuse_shifted_lines(outputs, self._columns[0], self.settings)

    def rouge(self) -> Rouge:
        return Rouge(self._columns, self.settings)

    def metric(self, spec: str) -> Metric:
        return Metric(spec, self._columns, self._options, self.settings, self._sources)

    def remarks(self) -> list[str]:
        count = len(self.references)
        blank = count - len(self.lines)
        return (
            [f"Left out {blank:,} of the {count:,} lines, on which there is no reference."] if blank else []
        )


@dataclass(frozen=True)
class LabelledPool:
    lines: Sequence[Sequence[Candidate]]
    references: Sequence[NamedLines]
    sources: Sequence[str] | None
    extras: Sequence[NamedLines]
    documents: Sequence[str] | None = None
    #: False where the lines are known to belong together, or the user has said to take them as they are.
    may_be_shifted: bool = False

    def judge(self, metrics: MetricSettings) -> Judge:
        systems: dict[str, dict[int, str]] = {}
        for number, line in enumerate(self.lines):
            for each in line:
                name = f"{each.member} (entry {each.rank + 1})" if each.rank else each.member
                systems.setdefault(name or "a member", {}).setdefault(number, each.text)
        systems.update((name, dict(enumerate(lines))) for name, lines in self.extras)
        outputs: list[NamedLines] = [(name, list(texts.values())) for name, texts in systems.items()]
        return Judge(outputs, self.references, metrics, self.sources, may_be_shifted=self.may_be_shifted)

    def only(self, numbers: Sequence[int]) -> "LabelledPool":
        """These lines, from 0."""

        def kept(by_line: Any) -> Any:
            return None if by_line is None else [by_line[number] for number in numbers]

        references, extras = (
            [(name, kept(lines)) for name, lines in each] for each in (self.references, self.extras)
        )
        return LabelledPool(kept(self.lines), references, kept(self.sources), extras, kept(self.documents))


def read_labelled(pool: Pool, first: int | None = None, watch: Watcher | None = None) -> LabelledPool:
    """The whole pool in memory. The other arguments are those of `read_beside`."""
    beside = [*pool.extras, *pool.references, *filter(None, [pool.sources, pool.documents])]
    lines, columns = read_beside(pool, beside, first, watch)
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_CANDIDATES:
            place = pool.place(number)
            raise InputError(f"{place}: {len(line):,} candidates is over the limit of {MAX_CANDIDATES:,}")
    silent = SilentMembers()
    silent.watch(lines)
    silent.warn()
    lines = PieceJoiner().joined(lines)
    documents = _document_names(pool.documents.origin, columns.pop()) if pool.documents else None
    sources = columns.pop() if pool.sources else None
    named = [(each.origin, column) for each, column in zip(beside, columns, strict=False)]
    extras, references = named[: len(pool.extras)], named[len(pool.extras) :]
    as_systems = [(each.name, texts) for each, (_, texts) in zip(pool.references, references, strict=True)]
    if own := reference_members(lines, as_systems):
        lines = [[each for each in line if each.member not in own] or [Candidate("")] for line in lines]
    return LabelledPool(lines, references, sources, extras, documents, not pool.is_as_given)


def _document_names(origin: str, lines: Sequence[str]) -> list[str]:
    names = [clean(line).strip() for line in lines]
    if "" in names:
        raise InputError(f"{origin}, line {names.index('') + 1}: is blank; name its document")
    return names
