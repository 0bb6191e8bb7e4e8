"""Selects from a pool of any length, a block of lines at a time."""

import logging
from collections.abc import Iterator, Sequence
from typing import cast

from onmt_postens.candidates import SCORE_FIELDS, Candidate, member_order
from onmt_postens.errors import InputError
from onmt_postens.files.beside import blocks_with_sources
from onmt_postens.files.pool import Pool, PoolReader
from onmt_postens.selection.baselines import MissingField
from onmt_postens.selection.batch import Line, LineError, Sources
from onmt_postens.selection.building import build_selector, warn_if_too_few
from onmt_postens.selection.methods import METHODS
from onmt_postens.selection.outputs import Outputs, WinnerWriter
from onmt_postens.selection.pairs import has_only_pairs, refuse_pairs
from onmt_postens.selection.pieces import PieceJoiner
from onmt_postens.selection.selector import Selector
from onmt_postens.selection.settings import SelectionSettings
from onmt_postens.selection.silence import SilentMembers

#: If so many lines at the start have two candidates, the rest will too.
_PAIRS_HELD = 1000

Block = tuple[Sequence[Line], Sources]

log = logging.getLogger(__name__)


def select_from_pool(read_pool: PoolReader, settings: SelectionSettings, outputs: Outputs) -> None:
    """`settings` are resolved."""
    selector = build_selector(settings)
    with selector.one_run():
        _select(read_pool(), selector, settings, outputs)


def _select(pool: Pool, selector: Selector, settings: SelectionSettings, outputs: Outputs) -> None:
    writer = WinnerWriter(pool, selector, outputs)
    done = most_candidates = 0
    members: set[str] = set()
    silent = SilentMembers(pool.system_names)
    named = writer.needs_names or selector.needs_names
    joiner = PieceJoiner()
    blocks = ((joiner.joined(lines), sources) for lines, sources in blocks_with_sources(pool, named=named))
    for lines, sources in _with_pairs_held(selector, blocks):
        if selector.needs_names:
            members.update(member_order(cast(Sequence[Sequence[Candidate]], lines)))
            if not done and pool.has_fixed_members:
                selector.check_members(sorted(members))
        try:
            if not done:
                refuse_pairs(selector, lines, sources)
                _name_an_unused_score(lines[0][0], settings)
            writer.select(lines, sources)
        except LineError as error:
            hint = ""
            if isinstance(error, MissingField):
                hint = (
                    f"; supply it in JSON Lines or with --{SCORE_FIELDS[str(METHODS[selector.name].field)]}"
                )
            raise InputError(f"{pool.place(done + error.index + 1)}: {error.problem}{hint}") from None
        silent.watch(lines)
        done += len(lines)
        most_candidates = max(most_candidates, *map(len, lines))
    silent.warn()
    if members:
        selector.check_members(sorted(members))
    if not selector.needs_names:
        warn_if_too_few(settings, most_candidates)
    writer.finish()


def _name_an_unused_score(first: Candidate | str, settings: SelectionSettings) -> None:
    if isinstance(first, Candidate) and not (settings.utility or settings.selector):
        for name in [*(first.outside_scores or ()), *{"reward", "score"}.intersection(first.fields or ())][
            :1
        ]:
            log.info(
                "%s does not go by the candidates' %s; --utility given=%s would", settings.method, name, name
            )


def _with_pairs_held(selector: Selector, blocks: Iterator[Block]) -> Iterator[Block]:
    """The first block grows while it holds only pairs, so that a refusal comes before any output."""
    lines: list[Line] = []
    sources: list[str] = []
    for own_lines, own_sources in blocks:
        lines += own_lines
        sources += own_sources or ()
        if len(lines) >= _PAIRS_HELD or not has_only_pairs(selector, lines):
            break
    if lines:
        yield lines, sources or None
    yield from blocks
