"""Files that should hold one text a line: takes the texts where that is plain, or says what is there."""

import itertools
import logging
from collections.abc import Iterator, Sequence

from onmt_postens.errors import InputError
from onmt_postens.files.details import parse_winner
from onmt_postens.files.layouts import Finding, holds_winner, other_layout, score_columns
from onmt_postens.files.lines import MAX_LINE_CHARACTERS, MAX_RECORD_CHARACTERS, Blocks, read_blocks
from onmt_postens.files.streams import FilePath, display_name, is_regular, suffix
from onmt_postens.files.toolkits.formats import READERS, toolkit_of
from onmt_postens.files.toolkits.lists import ListReader

_SAMPLE_LINES = 40
_SAMPLE_CHARACTERS = 1 << 16
_AS_IT_IS = "--input_format text takes each line as it is"

log = logging.getLogger(__name__)


def read_texts(
    path: FilePath, encoding: str | None = None, *, chunk: int = 1 << 15, refuse: bool = True
) -> Blocks:
    """`read_blocks` for outputs and references; see `texts_in`. Of a list, the first hypothesis is read."""
    limit = MAX_RECORD_CHARACTERS if suffix(path) in ("jsonl", "json") else MAX_LINE_CHARACTERS
    sample, blocks = sampled(path, read_blocks(path, encoding, limit=limit, chunk=chunk), wait=True)
    yield from texts_in(path, sample, blocks, refuse=refuse)


def read_sources(path: FilePath, encoding: str | None = None, *, chunk: int = 1 << 15) -> Blocks:
    """`read_blocks` with a warning at most. A model or a kernel may expect any columns, so none is cut."""
    sample, blocks = sampled(path, read_blocks(path, encoding, chunk=chunk))
    finding = None
    if toolkit := toolkit_of(sample):
        finding = Finding(READERS[toolkit].title, "give the file that was translated", False)
    elif score_columns(sample):
        finding = Finding("texts with a column of numbers", "`cut` can remove it", False)
    elif sample:
        finding = other_layout(sample, is_named_csv=suffix(path) == "csv")
    if finding:
        _warn(path, finding._replace(remedy=finding.remedy.replace("--text_field", "--src_field")))
    yield from blocks


def texts_in(
    path: FilePath, sample: Sequence[str], blocks: Iterator[list[str]], *, refuse: bool = True
) -> Blocks:
    """The lines without any columns of scores, the winners of a details file, or a toolkit's best texts.

    What is surely something else is an InputError, or a warning if `refuse` is false.
    """
    if sample and holds_winner(sample[0]):
        log.info("%s is from `select`, so its winners are read", display_name(path))
        yield from _winners(path, blocks)
        return
    if toolkit := toolkit_of(sample):
        yield from _first_hypotheses(READERS[toolkit](display_name(path), sample), blocks)
        return
    if columns := score_columns(sample):
        log.warning(
            "%s has a column of scores beside its texts, which is left out; %s", display_name(path), _AS_IT_IS
        )
        blocks = (list(map(columns.text, lines)) for lines in blocks)
        sample = [text for text in map(columns.text, sample) if text.strip()]
    finding = other_layout(sample, is_named_csv=suffix(path) == "csv") if sample else None
    if finding and finding.is_certain and refuse:
        raise InputError(
            f"{display_name(path)} looks like {finding.found}, not one text a line; {finding.remedy}.\n"
            f"If it is plain text, {_AS_IT_IS}."
        )
    if finding:
        _warn(path, finding, f", and {_AS_IT_IS} without this warning" if refuse else "")
    yield from blocks


def sampled(path: FilePath, blocks: Blocks, *, wait: bool = False) -> tuple[list[str], Iterator[list[str]]]:
    """The first lines that are not blank, and all the blocks.

    Unless `wait`, a pipe's sample is what has come so far, since its writer may wait for an answer.
    """
    wait = wait or is_regular(path)
    head = []
    sample: list[str] = []
    for lines in blocks:
        head.append(lines)
        sample += itertools.islice(filter(str.strip, lines), _SAMPLE_LINES - len(sample))
        if not wait or len(sample) == _SAMPLE_LINES or sum(map(len, sample)) > _SAMPLE_CHARACTERS:
            break
    return sample, itertools.chain(head, blocks)


def _first_hypotheses(reader: ListReader, blocks: Iterator[list[str]]) -> Blocks:
    log.info("%s is %s, so each input's first hypothesis is read", reader.name, reader.title)
    return (list(map(str, rows)) for rows in reader.rows(blocks))


def _warn(path: FilePath, finding: Finding, more: str = "") -> None:
    log.warning(
        "%s looks like %s, but each whole line is read as a text; %s%s",
        *(display_name(path), finding.found, finding.remedy, more),
    )


def _winners(path: FilePath, blocks: Iterator[list[str]]) -> Blocks:
    number = 0
    for lines in blocks:
        texts = []
        for line in lines:
            number += 1
            try:
                texts.append(parse_winner(line) if line.strip() else "")
            except InputError as error:
                raise InputError(f"{display_name(path)}, line {number}: {error}") from None
        yield texts
