"""Decides, for one call's source as a whole, whether the members' own subword transforms apply."""

import logging
from collections.abc import Iterable, Sequence

from onmt_postens.errors import first_few
from onmt_postens.members.spec import MemberSpec
from onmt_postens.members.subwords import Uncut
from onmt_postens.members.subwords_stored import SUBWORD_TRANSFORMS
from onmt_postens.search.pieces import PieceDetector

log = logging.getLogger(__name__)

_CUT_TWICE = (
    "the source is in subword pieces already, and -transforms cuts it again; "
    "give raw text, or leave out -transforms."
)


class SourceForm:
    def __init__(self, specs: Sequence[MemberSpec]) -> None:
        owners = [(spec, own) for spec in specs if (own := spec.settings.own_tokenisation)]
        cutters = [spec for spec in specs if _always_cuts(spec)]
        self._detector = PieceDetector(
            (spec.source_words() for spec in [*(spec for spec, _ in owners), *cutters]),
            {own.mark for _, own in owners},
        )
        self._owners = owners
        self._cutters = [spec.name for spec in cutters]
        self._uncut = [spec.name for spec, own in owners if isinstance(own, Uncut)]
        self._said: set[bool] = set()

    def is_in_pieces(self, sources: Iterable[str]) -> bool:
        """Never, unless a member has subword transforms."""
        return self._detector.is_in_pieces(sources)

    def misfed(self, in_pieces: bool) -> Sequence[str]:
        """The members that get such a source in the wrong form. `announce` says why."""
        return self._cutters if in_pieces else self._uncut

    def announce(self, in_pieces: bool) -> None:
        """Says, once, what the user should know of a source in this form."""
        if in_pieces in self._said:
            return
        self._said.add(in_pieces)
        extra = {"explains": self.misfed(in_pieces)}
        if in_pieces:
            if self._owners:
                log.info("the source is in subword pieces already, so the output stays in pieces too")
            if self._cutters:
                log.warning("%s: %s", first_few(self._cutters), _CUT_TWICE, extra=extra)
            return
        models: dict[str, list[str]] = {}
        for _, own in self._owners:
            for warning in own.warnings:
                models.setdefault(warning, []).append(own.model)
        for warning, names in models.items():
            log.warning("%s: %s", first_few(list(dict.fromkeys(names))), warning, extra=extra)


def _always_cuts(spec: MemberSpec) -> bool:
    """The user's own subword transforms apply to any source, as in the host."""
    options = spec.settings.without_own_subwords().host_options
    is_named = any(name in SUBWORD_TRANSFORMS for name in options.get("transforms") or ())
    return bool(is_named and options.get("src_subword_model") and spec.source_words())
