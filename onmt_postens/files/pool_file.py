"""One file of a pool: tells its format, and gives one cell for each of its rows."""

import logging
import re
from collections.abc import Iterator, Sequence

from onmt_postens.errors import InputError, first_few
from onmt_postens.files import columns, shapes, tsv
from onmt_postens.files.headers import Evidence, Table, split_by, table_in
from onmt_postens.files.lines import MAX_LINE_CHARACTERS, MAX_RECORD_CHARACTERS, read_blocks
from onmt_postens.files.shapes import Head, sampled
from onmt_postens.files.streams import FilePath, display_name, is_regular, suffix
from onmt_postens.files.texts import texts_in
from onmt_postens.files.toolkits.formats import READERS, TOOLKIT_FORMATS, toolkit_of
from onmt_postens.files.toolkits.lists import Cell, CellBlocks
from onmt_postens.files.toolkits.with_score import scored_rows

FORMATS = ("text", "jsonl", "tsv", "tsv_header", *TOOLKIT_FORMATS)

_JSON_START = re.compile(r"""\s*({\s*("|$)|\[$|\[\s*(["{]|]$))""")
_ALL_VOTE = "--input_format tsv takes every cell as a candidate"

log = logging.getLogger(__name__)


class PoolFile:
    def __init__(
        self, declared: str | None, *, is_alone: bool, n_best: int = 1, has_lists: bool = True
    ) -> None:
        """`declared` is one of `FORMATS`, or None to tell by the suffix and the first lines.

        The pool has `n_best` rows an input. Without `has_lists`, this file's text has one line an input.
        """
        self._declared = declared
        self._is_alone = is_alone
        self._n_best = n_best
        self._has_lists = has_lists
        #: "text", "jsonl", "tsv" or one of `TOOLKIT_FORMATS`. None until the file has shown which.
        self.format: str | None = None
        #: The names in its header.
        self.members: Sequence[str] = ()

    @property
    def is_padded(self) -> bool:
        """Whether each input is on the first of its `n_best` rows, and the others are only for alignment."""
        return self.format in READERS or not self._has_lists

    def read(self, path: FilePath, encoding: str | None, *, chunk: int) -> CellBlocks:
        """A `BlockReader`."""
        name, declared = display_name(path), self._declared
        is_named = suffix(path) in (*shapes.JSON_SUFFIXES, "tsv")
        # A file that comes alone may be a pipe, with no suffix to show that it holds many texts a line.
        has_long_lines = declared != "text" if declared else is_named or self._is_alone
        limit = MAX_RECORD_CHARACTERS if has_long_lines else MAX_LINE_CHARACTERS
        unread = read_blocks(path, encoding, limit=limit, chunk=chunk)
        head, blocks = sampled(path, unread)
        # A pipe may begin with blank lines, which show nothing.
        has_begun = False
        while not (head.lines or declared or is_named or is_regular(path)) and (blank := next(blocks, None)):
            yield blank
            has_begun = True
            head, blocks = sampled(path, unread)
        self.format = "tsv" if declared == "tsv_header" else declared or self._format_of(head)
        cells: Iterator[Sequence[Cell]] = blocks
        if self.format == "tsv":
            cells = self._table_rows(head, blocks)
        elif reader := READERS.get(self.format):
            if has_begun:
                raise InputError(
                    f"{name} is {reader.title}, but the blank lines at its start were taken for inputs; "
                    f"say --input_format {self.format}"
                )
            if not declared:
                log.info("reading %s as %s", name, reader.title)
            cells = reader(name, head.lines).rows(blocks)
        elif self.format == "with_score":
            if not declared:
                log.info("reading %s as texts with their scores, as -with_score writes them", name)
            cells = scored_rows(name, blocks, 1 if declared else self._n_best)
        elif self.format == "text" and not declared:
            cells = texts_in(head, blocks)
        yield from self._padded(cells) if self.is_padded and self._n_best > 1 else cells

    def _padded(self, blocks: Iterator[Sequence[Cell]]) -> CellBlocks:
        for lines in blocks:
            rows: list[Cell] = [""] * (len(lines) * self._n_best)
            rows[:: self._n_best] = lines
            yield rows

    def _format_of(self, head: Head) -> str:
        first = head.lines[0] if head.lines else ""
        if toolkit := toolkit_of(head.lines):
            return toolkit
        if head.shape in (shapes.RECORDS, shapes.MAYBE_WRAPPED):
            raise head.refusal()
        # Systems do write brackets, so a list is JSON only where it could not be one system's text.
        is_json = head.suffix in shapes.JSON_SUFFIXES or (self._is_alone and _JSON_START.match(first))
        if head.shape is shapes.CANDIDATES or is_json:
            return "jsonl"
        if has_host_scores(head):
            return "with_score"
        is_piped_table = self._is_alone and "\t" in first and not is_regular(head.path)
        if head.suffix == "tsv" and head.shape in (shapes.TABLE, shapes.TEXT):
            return "tsv"
        is_table = self._is_alone and head.shape is shapes.TABLE
        return "tsv" if is_table or (is_piped_table and head.shape is not shapes.SCORED) else "text"

    def _table_rows(self, head: Head, blocks: Iterator[list[str]]) -> Iterator[list[str]]:
        if not head.lines:
            return blocks
        name = display_name(head.path)
        table = head.table or table_in(head.lines, "tsv") or split_by("\t", head.lines)
        if self._declared == "tsv":
            return tsv.TableFile(head, blocks, table.separator).rows()
        if not self._declared and table.evidence is Evidence.WEAK:
            raise InputError(
                f"{name}: the row {first_few(table.names)} may be a header, or candidates.\n"
                f"--input_format tsv_header takes it as the members' names, and {_ALL_VOTE}."
            )
        if not (self._declared or table.evidence):
            _refuse_title(name, table)
            _refuse_other_columns(name, table)
            if head.suffix != "tsv" or table.separator != "\t":
                log.info("reading %s as a table with a column for each system", name)
            return tsv.TableFile(head, blocks, table.separator).rows()
        before, blocks = tsv.from_line(table.first_line, blocks)
        below_title = Head(head.path, head.lines[head.lines.index(table.first_line) :])
        file = tsv.TableFile(below_title, blocks, table.separator, before)
        self.members = file.header()
        if unfit := columns.first_no_system(self.members):
            raise columns.no_system_error(name, unfit, self.members)
        _refuse_other_columns(name, table, has_header=True)
        if not self._declared:
            log.info("reading %s as a table of the systems %s", name, first_few(self.members, 12))
        return file.rows()


def has_host_scores(head: Head) -> bool:
    """Whether it is as `-with_score` writes."""
    return head.shape is shapes.SCORED and head.scores == shapes.ScoreColumns("\t", 2, 0, True)


def _refuse_title(name: str, table: Table) -> None:
    """A spreadsheet pads a title with empty cells, and so would systems that all failed on one input."""
    rows = [row for row in table.below if any(row)]
    if len(table.names) > 2 and not any(table.names[1:]) and len(rows) > 2 and all(map(all, rows)):
        raise InputError(
            f"{name}: its first row ({table.names[0][:40]!r}) looks like a title; delete it.\n{_ALL_VOTE}."
        )


def _refuse_other_columns(name: str, table: Table, *, has_header: bool = False) -> None:
    """Each cell becomes a candidate, so ids, scores and sources must not be among them."""
    rows = table.below if has_header else [table.names, *table.below]
    cells = list(zip(*(row for row in rows if len(row) == len(table.names)), strict=True))
    # Among short answers, 7 may be a system's own beside "seven".
    has_texts = any(map(columns.are_sentences, cells)) or (len(cells) == 2 and not has_header)
    has_words = any(not any(columns.are_numbers([cell]) for cell in column) for column in cells)
    for place, column in enumerate(cells):
        if has_texts and has_words and (columns.are_numbers(column) or columns.are_ids(column)):
            found = "ids or scores"
        elif not place and not has_header and _leads_by_length(cells):
            found = "the sources"
        else:
            continue
        if has_header:
            raise columns.no_system_error(name, table.names[place], table.names)
        raise InputError(
            f"{name}: column {place + 1} ({column[0][:40]!r}) looks like {found}, and no system's output; "
            f"`cut` it off, or add a header and give --text_field.\n{_ALL_VOTE}, and {shapes.AS_IT_IS}."
        )


def _leads_by_length(cells: Sequence[Sequence[str]]) -> bool:
    """As an article does beside its summaries, in every row."""
    rows = list(zip(*cells, strict=True))
    return (
        len(cells) > 1
        and len(rows) > 2
        and all(len(first) > 1.5 * max(20, *map(len, rest), 0) for first, *rest in rows)
    )
