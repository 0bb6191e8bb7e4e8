"""Judges a source as a whole: whether the members' own transforms apply, and whether they can read it."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterable, Sequence

from onmt_postens.decoder.pieces import PieceDetector
from onmt_postens.decoder.settings import SUBWORD_TRANSFORMS
from onmt_postens.decoder.source_fit import misfit
from onmt_postens.errors import InputError, first_few
from onmt_postens.members.spec import MemberSpec

#: So many lines show a source's case and tokenisation.
_SAMPLE_LINES = 10_000

log = logging.getLogger(__name__)


class SourceForm:
    def __init__(self, specs: Sequence[MemberSpec]) -> None:
        owners = [(spec, own) for spec in specs if (own := spec.settings.own_tokenisation)]
        cutters = [spec for spec in specs if _always_cuts(spec)]
        self._detector = PieceDetector(
            (spec.source_words() for spec in [*(spec for spec, _ in owners), *cutters]),
            {own.mark for _, own in owners},
        )
        self._owners = [own for _, own in owners]
        self._cutters = [spec.name for spec in cutters]
        # Each vocabulary once, since a family shares one.
        self._word_readers: dict[tuple[frozenset[str], bool], list[str]] = {}
        for spec in filter(_reads_whole_words, specs):
            if words := frozenset(spec.source_words()):
                self._word_readers.setdefault((words, spec.lowercases_source()), []).append(spec.name)
        self._has_said_pieces = False

    def has_pieces(self, texts: Iterable[str]) -> bool:
        """Never, unless a member has subword transforms."""
        return self._detector.is_in_pieces(texts)

    def judge(self, sources: Iterable[str]) -> bool:
        """Whether a whole file is in pieces. Raises InputError for one that a member would misread."""
        lines = filter(str.strip, sources)
        sample = list(itertools.islice(lines, _SAMPLE_LINES))
        if self.has_pieces(itertools.chain(sample, lines)):
            return True
        if sample:
            self._require_tags(sample)
        if len(sample) > 1:  # One line may be a request, and may be odd by chance.
            self._require_fit(sample)
        return False

    def announce(self, in_pieces: bool) -> None:
        """Raises InputError if a member cannot take a source in this form."""
        if not in_pieces:
            if fault := next((own.fault for own in self._owners if own.fault), None):
                models = dict.fromkeys(own.model for own in self._owners if own.fault == fault)
                raise InputError(f"{first_few(list(models))}: {fault}")
        elif self._cutters:
            raise InputError(
                f"{first_few(self._cutters)}: the source is in subword pieces already, and -transforms would "
                "cut it again; give raw text, or leave out -transforms."
            )
        elif not self._has_said_pieces:
            self._has_said_pieces = True
            log.info("the source is in subword pieces already, so the output stays in pieces too")

    def _require_tags(self, lines: Sequence[str]) -> None:
        for own in self._owners:
            if own.tags and not any(tag in line for line in lines for tag in own.tags):
                raise InputError(
                    f"{own.model}: trained with a tag such as {own.tags[0]} on every source, and this source "
                    f"has none. Give {own.tag_flags}"
                )

    def _require_fit(self, lines: Sequence[str]) -> None:
        for (vocabulary, lowercases), members in self._word_readers.items():
            words = (word for line in lines for word in (line.lower() if lowercases else line).split())
            if cure := misfit(Counter(word.partition("￨")[0] for word in words), vocabulary):
                raise InputError(
                    f"{first_few(members)}: {cure}, as in the training text. "
                    "To decode it as it is, give -transforms none."
                )


def _always_cuts(spec: MemberSpec) -> bool:
    """The user's own subword transforms apply to any source, as in the host."""
    options = spec.settings.without_own_subwords().host_options
    is_named = any(name in SUBWORD_TRANSFORMS for name in options.get("transforms") or ())
    return bool(is_named and options.get("src_subword_model") and spec.source_words())


def _reads_whole_words(spec: MemberSpec) -> bool:
    """With no transform of its own or the user's, and not because the user said so."""
    settings, own = spec.settings, spec.settings.own_tokenisation
    has_transforms = settings.applies_own_subwords or settings.host_options.get("transforms")
    return not (has_transforms or (own and own.fault) or "transforms" in settings.stated_defaults)
