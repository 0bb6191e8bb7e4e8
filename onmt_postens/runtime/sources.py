"""Decides, for one call's source as a whole, whether the members' own subword transforms apply."""

import logging
from collections.abc import Iterable, Sequence

from onmt_postens.errors import first_few
from onmt_postens.members.spec import MemberSpec
from onmt_postens.search.pieces import PieceDetector

log = logging.getLogger(__name__)


class SourceForm:
    def __init__(self, specs: Sequence[MemberSpec]) -> None:
        owners = [(spec, own) for spec in specs if (own := spec.settings.own_tokenisation)]
        self._detector = PieceDetector(
            (spec.source_words() for spec, _ in owners), {own.mark for _, own in owners}
        )
        self._tokenisations = [own for _, own in owners]
        self._said: set[bool] = set()

    def is_in_pieces(self, sources: Iterable[str]) -> bool:
        """Never, unless a member has transforms of its own."""
        return self._detector.is_in_pieces(sources)

    def announce(self, in_pieces: bool) -> None:
        """Says, once, what the user should know of a source in this form."""
        if in_pieces in self._said:
            return
        self._said.add(in_pieces)
        if in_pieces:
            log.info("the source is in subword pieces already, so the output stays in pieces too")
            return
        models: dict[str, list[str]] = {}
        for own in self._tokenisations:
            for warning in own.warnings:
                models.setdefault(warning, []).append(own.model)
        for warning, names in models.items():
            log.warning("%s: %s", first_few(list(dict.fromkeys(names))), warning)
