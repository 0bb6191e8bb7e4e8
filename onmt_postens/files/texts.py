"""Reads a file that should hold one text a line, by its shape."""

import itertools
import logging
from collections.abc import Callable, Iterator

from onmt_postens.errors import InputError
from onmt_postens.files import shapes, tsv
from onmt_postens.files.columns import are_numbers
from onmt_postens.files.details import parse_winner
from onmt_postens.files.lines import MAX_LINE_CHARACTERS, MAX_RECORD_CHARACTERS, Blocks, read_blocks
from onmt_postens.files.shapes import Head, ScoreColumns, sampled
from onmt_postens.files.streams import FilePath, display_name, suffix
from onmt_postens.files.toolkits.formats import READERS, toolkit_of
from onmt_postens.files.toolkits.lists import first_text

log = logging.getLogger(__name__)


def read_texts(path: FilePath, encoding: str | None = None, *, chunk: int = 1 << 15) -> Blocks:
    """`read_blocks` for outputs and references; see `texts_in`."""
    limit = MAX_RECORD_CHARACTERS if suffix(path) in shapes.JSON_SUFFIXES else MAX_LINE_CHARACTERS
    yield from texts_in(*sampled(path, read_blocks(path, encoding, limit=limit, chunk=chunk), wait=True))


def read_sources(path: FilePath, encoding: str | None = None, *, chunk: int = 1 << 15) -> Blocks:
    """`read_blocks` for a model's inputs. It may expect any columns, so nothing is cut."""
    head, blocks = sampled(path, read_blocks(path, encoding, chunk=chunk))
    toolkit = toolkit_of(head.lines)
    if toolkit or holds_source_records(head) or (head.suffix == "csv" and head.table):
        found = READERS[toolkit].title if toolkit else head.shape.name
        raise InputError(
            f"{display_name(path)} looks like {found}, not one input a line; give the texts alone, "
            "or name their field with --src_field where the command has it."
        )
    yield from _unquoted(head, blocks)


def holds_source_records(head: Head) -> bool:
    """A model may take JSON or columns as its input, so it takes a suffix, or ids, to show records."""
    if head.suffix in ("csv", "tsv"):
        return bool(head.keys) or head.shape is shapes.TITLED
    return head.shape is shapes.RECORDS or (head.suffix in shapes.JSON_SUFFIXES and bool(head.lines))


def texts_in(head: Head, blocks: Iterator[list[str]]) -> Blocks:
    """The winners of a details file, a toolkit's best texts, or the lines without a title or scores."""
    name, shape = display_name(head.path), head.shape
    if shape.remedy:
        raise head.refusal()
    if shape is shapes.CANDIDATES:
        log.info("reading the winners in %s", name)
        blocks = _each_line(name, blocks, parse_winner)
    elif toolkit := toolkit_of(head.lines):
        log.info("%s is %s, so each input's first hypothesis is read", name, READERS[toolkit].title)
        blocks = (list(map(first_text, rows)) for rows in READERS[toolkit](name, head.lines).rows(blocks))
    elif shape is shapes.SCORED and (columns := head.scores):
        log.info("reading %s without its column of log-probabilities; %s", name, shapes.AS_IT_IS)
        blocks = _each_line(name, blocks, lambda line: _without_scores(line, columns))
    else:
        blocks = _unquoted(head, without_title(head, blocks))
    yield from blocks


def without_title(head: Head, blocks: Iterator[list[str]]) -> Iterator[list[str]]:
    if head.shape is not shapes.TITLED:
        return blocks
    log.info("reading %s without its title, %r; %s", display_name(head.path), head.lines[0], shapes.AS_IT_IS)
    blocks = tsv.from_line(head.lines[0], blocks)[1]
    return filter(None, itertools.chain([next(blocks)[1:]], blocks))


def _unquoted(head: Head, blocks: Iterator[list[str]]) -> Iterator[list[str]]:
    """A CSV of one column has quotes around the texts that hold a comma, a quote or a line break."""
    if head.suffix != "csv":
        return blocks
    rows = tsv.TableFile(head, blocks, tsv.NO_SEPARATOR).rows()
    return ([tsv.cells(row)[0] for row in block] for block in rows)


def _without_scores(line: str, columns: ScoreColumns) -> str:
    cells = line.split(columns.separator)
    stop = len(cells) - (columns.width - 1 - columns.text_place)
    # An editor may have trimmed the separator beside an empty text.
    if len(cells) == columns.width - 1 and are_numbers(cells):
        return ""
    if len(cells) < columns.width or not are_numbers([*cells[: columns.text_place], *cells[stop:]]):
        raise InputError(f"found {line[-50:]!r}, which lacks the other lines' score; mend it or delete it")
    return columns.separator.join(cells[columns.text_place : stop])


def _each_line(name: str, blocks: Iterator[list[str]], text_of: Callable[[str], str]) -> Blocks:
    number = 0
    for lines in blocks:
        texts = []
        for line in lines:
            number += 1
            try:
                texts.append(text_of(line) if line.strip() else "")
            except InputError as error:
                raise InputError(f"{name}, line {number}: {error}") from None
        yield texts
