"""The flags that say where the candidates are, shared by the commands that read them from files."""

import argparse
import io
import logging
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from onmt_postens.candidates import SCORE_FIELDS
from onmt_postens.cli.flags import Parser, add_flag, positive_int
from onmt_postens.cli.record_flags import add_record_flags, record_settings
from onmt_postens.errors import InputError, UsageError
from onmt_postens.files.inputs import InputFiles
from onmt_postens.files.line_pool import line_pool
from onmt_postens.files.outside_scores import score_names
from onmt_postens.files.pool import Pool
from onmt_postens.files.pool_file import FORMATS
from onmt_postens.files.record_pool import record_pool
from onmt_postens.files.streams import FilePath, display_name, file_identity, refuse_missing
from onmt_postens.runtime.saved import is_saved_run, saved_pool
from onmt_postens.selection.batch import MAX_CANDIDATES
from onmt_postens.selection.kernels.utilities import given_scores
from onmt_postens.selection.learned.selector_file import SelectorFile
from onmt_postens.selection.settings import SelectionSettings

log = logging.getLogger(__name__)


def add_pool_flags(parser: Parser) -> None:
    """Add the candidates' files and how to read them. The command adds `--encoding` itself."""
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="a text file a system, JSON Lines, records or a --candidates_dir folder; stdin if none",
    )
    group = parser.add_argument_group("input")
    add_flag(
        group, "src", metavar="FILE", help="the source lines, one an input, for a selector or the report"
    )
    add_flag(group, "input_format", choices=FORMATS, help="default: by each file's suffix and first lines")
    add_flag(
        group, "n_best", type=positive_int, default=1, metavar="N", help="each file has N lines an input"
    )
    add_flag(
        group,
        "log_probs",
        nargs="+",
        metavar="FILE",
        help="for MaxLik and ties: one file of numbers a system",
    )
    add_flag(group, "lm_scores", nargs="+", metavar="FILE", help="for LMRank: one file of numbers a system")
    add_flag(
        group,
        "outside_scores",
        nargs="+",
        action="extend",
        metavar="FOLDER",
        help="for a learned selector: a score named after each folder, which has a file of numbers a member",
    )
    add_record_flags(parser)


def input_files(
    options: argparse.Namespace, other_inputs: Sequence[FilePath] = (), *, keeps_others: bool = False
) -> InputFiles:
    """Those that the flags name. They and `other_inputs` must exist; none is read yet.

    `keeps_others` keeps the other fields of records.
    """
    if not options.files:
        _require_piped_input(options)
    numbers = {name: files for name, flag in SCORE_FIELDS.items() if (files := getattr(options, flag))}
    given, records = options.files or ["-"], record_settings(options, options.n_best)
    # A file of records may hold the source beside a system.
    places = distinct_systems(given, None if records else options.src)
    paths = [given[place] for place in places]
    folders = list(score_names(options.outside_scores or ()).values())
    if records:
        if numbers:
            flag = SCORE_FIELDS[min(numbers)]
            raise UsageError(f"--{flag} goes by lines, and records by ids; leave it out")
        if saved := next(filter(is_saved_run, paths), None):
            raise UsageError(
                f"{saved} keeps no ids; write --details from it or from translate, and give that"
            )
        records = replace(records, keeps_others=keeps_others or bool(given_scores(options.utility)))
    elif saved := next((path for path in paths if not options.input_format and is_saved_run(path)), None):
        if len(paths) > 1:
            raise UsageError(
                f"{saved} holds a whole run, and is read alone; to mix it with other files, "
                "first turn it into one with `onmt_postens select --details`"
            )
        if numbers or options.n_best > 1:
            raise UsageError(f"{saved} holds its own ranks and scores; leave out the flags that give them")
    elif len(paths) * options.n_best > MAX_CANDIDATES:
        raise InputError(
            f"{len(paths) * options.n_best:,} candidates a line is over the limit of {MAX_CANDIDATES:,}"
        )
    for name, files in numbers.items():
        if len(files) not in (len(given), len(paths)):
            raise UsageError(
                f"--{SCORE_FIELDS[name]} names {len(files)} files for {len(paths)} systems; "
                "give one each, in order"
            )
        if len(files) == len(given):
            numbers[name] = [files[place] for place in places]
    found = InputFiles(
        paths,
        options.input_format,
        options.n_best,
        numbers,
        options.encoding,
        records,
        outside_scores=folders,
        sources=options.src,
        references=getattr(options, "ref", None) or (),
        extras=getattr(options, "extra", ()),
        documents=getattr(options, "docs", None),
        ratings=getattr(options, "scores", None),
    )
    # A saved run may be a folder, and of the ratings only the members' files are read.
    needed = replace(found, paths=() if _is_saved(found) else paths, ratings=None)
    refuse_missing([*needed.all(), *other_inputs])
    return found


def read_pool(files: InputFiles) -> Pool:
    if files.records:
        return record_pool(files, files.records)
    return saved_pool(files) if _is_saved(files) else line_pool(files)


def _is_saved(files: InputFiles) -> bool:
    return not files.format and is_saved_run(files.paths[0])


def _require_piped_input(options: argparse.Namespace) -> None:
    is_typed = sys.stdin is None or sys.stdin.isatty()
    for flag in ("ref", "extra", *SCORE_FIELDS.values()):
        files = getattr(options, flag, None) or ()
        if len(files) > 1 and (is_typed or not cast(io.BufferedReader, sys.stdin.buffer).peek(1)):
            raise UsageError(f"--{flag} took all {len(files)} files after it; put the systems' files first")
    if is_typed:
        raise UsageError("give one output file a system, or pipe JSON Lines in (see --help)")


def distinct_systems(paths: Sequence[str], source: str | None) -> list[int]:
    """The places of the files that vote. Globs that overlap name a file twice, or catch the source."""
    first_places: dict[object, int] = {}
    for place, path in enumerate(paths):
        if first_places.setdefault(file_identity(path) or place, place) != place:
            log.info("%s is given again, and counts once", display_name(path))
    if source and len(first_places) > 1 and first_places.pop(file_identity(source), None) is not None:
        log.info("%s is the source, so it is left out of the systems", display_name(source))
    return list(first_places.values())


def check_outside_scores(files: InputFiles, settings: SelectionSettings) -> None:
    """A selector may have been offered them and done without, so that is only a warning."""
    names = [name for name in score_names(files.outside_scores) if name not in given_scores(settings.utility)]
    if not isinstance(settings.selector, SelectorFile):
        if names:
            raise UsageError(
                f"--outside_scores has no effect here; to select by it, add --utility given={names[0]} "
                "or a --selector, and to judge by scores, give `compare` --scores"
            )
    elif unused := [name for name in names if name not in settings.selector.setting.needs.outside_scores]:
        log.warning("%s has no use for the outside score %s", settings.selector.name, unused[0])
