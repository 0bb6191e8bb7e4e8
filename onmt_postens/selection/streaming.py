"""Selects from files of any length, a block of lines at a time."""

import logging
from collections.abc import Sequence
from typing import TextIO, cast

from onmt_postens.candidates import Candidate, member_order
from onmt_postens.errors import InputError
from onmt_postens.files.beside import blocks_beside
from onmt_postens.files.details import details_line
from onmt_postens.files.lines import write_lines
from onmt_postens.files.names import member_names
from onmt_postens.files.pool import Pool
from onmt_postens.files.streams import FilePath
from onmt_postens.selection.baselines import MissingField
from onmt_postens.selection.batch import Line, LineError, Sources
from onmt_postens.selection.building import build_selector, warn_if_too_few
from onmt_postens.selection.methods import METHODS
from onmt_postens.selection.pieces import warn_of_mixed_pieces
from onmt_postens.selection.selector import Selector
from onmt_postens.selection.settings import SelectionSettings
from onmt_postens.selection.silence import SilentMembers

#: The flag that gives each of these fields of `Candidate` for plain text files.
NUMBER_FLAGS = {"log_prob": "log_probs", "lm_score": "lm_scores"}

log = logging.getLogger(__name__)


def select_from_files(
    pool: Pool,
    source_file: FilePath | None,
    settings: SelectionSettings,
    output: TextIO,
    details: TextIO | None,
) -> None:
    """Writes each line's winner, and its details if they are wanted. `settings` are resolved."""
    selector = build_selector(settings)
    beside = [] if source_file is None else [source_file]
    done = most_candidates = rejoined = 0
    members: set[str] = set()
    silent = SilentMembers(member_names(pool.paths) if len(pool.paths) > 1 else ())
    for lines, columns in blocks_beside(pool, beside, named=details is not None or selector.needs_names):
        sources = columns[0] if columns else None
        if not done and len(pool.paths) > 1:
            warn_of_mixed_pieces(lines)
        if selector.needs_names:
            members.update(member_order(cast(Sequence[Sequence[Candidate]], lines)))
            if not done and len(pool.paths) > 1:  # Files have every member on every line.
                selector.check_members(sorted(members))
        try:
            if details:
                winners = _write_details(details, selector, lines, sources, done + 1)
            else:
                winners = selector.best_texts(lines, sources)
        except LineError as error:
            hint = ""
            if isinstance(error, MissingField):
                hint = (
                    f"; supply it in JSON Lines or with --{NUMBER_FLAGS[str(METHODS[selector.name].field)]}"
                )
            raise InputError(f"{pool.place(done + error.index + 1)}: {error.problem}{hint}") from None
        silent.watch(lines)
        rejoined += write_lines(output, winners)
        output.flush()
        done += len(lines)
        most_candidates = max(most_candidates, *map(len, lines))
    silent.warn()
    if members:
        selector.check_members(sorted(members))
    if not selector.needs_names:
        warn_if_too_few(settings, most_candidates)
    if rejoined:
        log.warning("line breaks inside %d of the winners became spaces; --details keeps them", rejoined)


def _write_details(
    details: TextIO, selector: Selector, lines: Sequence[Line], sources: Sources, first_line: int
) -> list[str]:
    """Returns the winners' texts."""
    selections = selector.select_many(lines, sources)
    for number, (line, selection) in enumerate(zip(lines, selections, strict=True), first_line):
        details.write(details_line(number, selector.name, cast(Sequence[Candidate], line), selection) + "\n")
    details.flush()
    return [selection.text for selection in selections]
