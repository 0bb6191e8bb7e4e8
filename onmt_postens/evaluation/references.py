"""Reads what is to be judged, and sets the metrics up for it."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError, UsageError
from onmt_postens.evaluation import checks
from onmt_postens.evaluation.alignment import refuse_shifted_lines
from onmt_postens.evaluation.checks import NamedLines
from onmt_postens.evaluation.own_references import reference_members
from onmt_postens.files.beside import Watcher, read_beside
from onmt_postens.files.pool import Beside, Pool
from onmt_postens.files.streams import display_name
from onmt_postens.scorers.markup import running_text
from onmt_postens.scorers.reasoning import all_without_reasoning
from onmt_postens.scorers.rouge import Rouge
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.scorers.tokens import clean, invisible_share
from onmt_postens.scorers.translation import TranslationMetric
from onmt_postens.selection.batch import MAX_CANDIDATES
from onmt_postens.selection.pieces import PieceJoiner
from onmt_postens.selection.silence import SilentMembers

#: The share of letters outside a-z that calls for Unicode tokens. German has more, and English far less.
_NOT_ENGLISH = 0.01

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MetricSettings:
    rouge: RougeSettings
    #: Those of `TRANSLATION_METRICS` that are wanted too.
    others: tuple[str, ...] = ()
    #: By default, the one that the references' script needs.
    bleu_tokenizer: str | None = None
    #: Whether the user chose ROUGE's tokens.
    tokens_given: bool = True

    def refuse_idle_tokenizer(self, leading: str | None, remedy: str) -> None:
        """`remedy` is the flag that asks for BLEU."""
        if self.bleu_tokenizer and "bleu" not in (*self.others, leading):
            raise UsageError(f"--bleu_tokenizer is only for BLEU; add {remedy}, or drop it")

    def translation_metrics(self, references: Sequence[NamedLines]) -> dict[str, TranslationMetric]:
        columns = [lines for _, lines in references]
        return {
            name: TranslationMetric(name, columns, self.bleu_tokenizer, self.rouge) for name in self.others
        }

    def rouge_for(self, pool: "LabelledPool") -> RougeSettings:
        """With tokens that see the pool's text, unless others were asked for."""
        texts = [("the outputs", [each.text for line in pool.lines for each in line]), *pool.references]
        texts = [(name, all_without_reasoning(lines)) for name, lines in texts]
        if self.tokens_given or self.rouge.backend == "pyrouge":
            checks.warn_of_invisible_letters(texts, self.rouge)
        elif any(invisible_share(lines) >= _NOT_ENGLISH for _, lines in texts):
            return replace(self.rouge, tokens="unicode")
        return self.rouge


@dataclass(frozen=True)
class LabelledFiles:
    """The files of a pool, and those whose line N belongs to its line N."""

    pool: Pool
    references: Sequence[str]
    source: str | None = None
    #: Outputs that are scored, but not selected from.
    extras: Sequence[str] = ()
    #: The name of each line's document.
    documents: str | None = None

    def read(self, first: int | None = None, watch: Watcher | None = None) -> "LabelledPool":
        """The arguments are those of `read_beside`."""
        files = self.pool.located(Beside(self.references, self.source, self.extras, self.documents))
        paths = [*files.extras, *files.references, *filter(None, [files.source, files.documents])]
        lines, columns = read_beside(replace(self.pool, documents=self.documents), paths, first, watch)
        for number, line in enumerate(lines, 1):
            if len(line) > MAX_CANDIDATES:
                place = self.pool.place(number)
                raise InputError(f"{place}: {len(line):,} candidates is over the limit of {MAX_CANDIDATES:,}")
        silent = SilentMembers()
        silent.watch(lines)
        silent.warn()
        lines = PieceJoiner().joined(lines)
        documents = _document_names(self.documents, columns.pop()) if self.documents else None
        sources = columns.pop() if self.source else None
        named = list(zip(map(display_name, paths), columns, strict=False))
        extras, references = named[: len(self.extras)], named[len(self.extras) :]
        if own := reference_members(lines, references):
            lines = [[each for each in line if each.member not in own] or [Candidate("")] for line in lines]
        return LabelledPool(lines, references, sources, extras, documents, self.pool.format != "text")


@dataclass(frozen=True)
class LabelledPool:
    lines: Sequence[Sequence[Candidate]]
    references: Sequence[NamedLines]
    sources: Sequence[str] | None
    extras: Sequence[NamedLines]
    documents: Sequence[str] | None = None
    #: False where the lines are known to belong together, or the user has said to take them as they are.
    may_be_shifted: bool = False

    def warn_if_misleading(self, settings: RougeSettings) -> None:
        """Of markup that would be scored. Lines that are out of step are refused."""
        systems: dict[str, dict[int, str]] = {}
        for number, line in enumerate(self.lines):
            for each in line:
                name = f"{each.member} (entry {each.rank + 1})" if each.rank else each.member
                systems.setdefault(name or "a member", {}).setdefault(number, each.text)
        systems.update((name, dict(enumerate(lines))) for name, lines in self.extras)
        outputs: list[NamedLines] = [(name, list(texts.values())) for name, texts in systems.items()]
        checks.warn_of_markup([*self.references, *outputs], settings)
        if self.may_be_shifted:
            refuse_shifted_lines(outputs, self.references[0][1], settings)


def _document_names(path: str, lines: Sequence[str]) -> list[str]:
    names = [clean(line).strip() for line in lines]
    if "" in names:
        raise InputError(f"{display_name(path)}, line {names.index('') + 1}: is blank; name its document")
    return names


def build_rouge(references: Sequence[NamedLines], settings: RougeSettings) -> Rouge:
    """The scorer, after a look at its references."""
    for name, lines in references:
        if not lines:
            raise InputError(f"{name} has no lines, so there is nothing to score")
        if not any(map(str.strip, lines)):
            raise InputError(f"{name} has only blank lines; --ref needs one reference a line")
    checks.warn_of_blank_references([(name, running_text(lines, settings)) for name, lines in references])
    columns = [lines for _, lines in references]
    separator = settings.sentence_separator
    if separator and not any(separator in line for line in itertools.chain(*columns)):
        log.warning("--sentence_separator %r is in no reference, so each is one sentence", separator)
    return Rouge(columns, settings)


def warn_if_misread(texts: Sequence[NamedLines], settings: RougeSettings) -> None:
    """Warn if the metrics would not see the files' words: for their letters, their tags or their pieces."""
    checks.warn_of_invisible_letters(
        [(name, all_without_reasoning(lines)) for name, lines in texts], settings
    )
    checks.warn_of_markup(texts, settings)
