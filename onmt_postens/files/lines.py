"""Lines of text as people save them, alone or aligned across files."""

import contextlib
import itertools
import os
import re
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import TextIO, TypeVar

from onmt_postens.errors import InputError
from onmt_postens.files.decode import decode_chunks
from onmt_postens.files.streams import FilePath, display_name, is_regular, read_chunks, refuse_missing, suffix

MAX_LINE_CHARACTERS = 1_000_000
#: The longest line in the formats that hold many candidates on one.
MAX_RECORD_CHARACTERS = 16_000_000
#: In a row. No pool has so many blank lines.
MAX_WHITE_SPACE = 4_000_000
#: A file that is held in memory may unpack to so many times its size, or else to so many characters.
_MOST_GROWTH, _ALWAYS_HELD = 200, 100_000_000

#: A file's lines, in non-empty lists.
Blocks = Generator[list[str], None, None]
#: Is called as `read_blocks` is: with a path, an encoding and `chunk`.
BlockReader = Callable[..., Blocks]

_Cell = TypeVar("_Cell")
_SURROGATE = re.compile("[\ud800-\udfff]")
_LINE_BREAKS = re.compile(" *(?:[\n\r\v\f\x1c-\x1e\x85\u2028\u2029] *)+")


class EncodingError(InputError):
    """`problem` is for files that --encoding does not apply to."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return (
            f"{self.problem}; name the file's encoding with --encoding.\nIt follows the language: cp1252 "
            "Western, cp1251 Cyrillic, gb18030 Chinese, shift_jis Japanese, and so on; or utf-16-le."
        )


class UnequalLengths(InputError):
    """Files that should be aligned are not. `lengths` has each one's number of lines."""

    lengths: Sequence[int] = ()


def read_lines(path: FilePath, encoding: str | None = None) -> Iterator[str]:
    """Stream a file's lines without their ends; "-" is standard input.

    Lines end at LF or CRLF, or at CR in a file with no LF; nothing else splits one. Compression and
    byte-order marks are recognised. `encoding` is for files that have no mark and are not UTF-8.
    """
    return itertools.chain.from_iterable(read_blocks(path, encoding))


def aligned_lines(
    paths: Sequence[FilePath], encoding: str | None = None, read: BlockReader | None = None
) -> Iterator[tuple[str, ...]]:
    """Stream line N of every file together.

    Blank lines past the end of the shortest file are dropped. Any other difference in length is an
    InputError, raised on reaching it.
    """
    return itertools.chain.from_iterable(aligned_blocks(paths, encoding, [read or read_blocks] * len(paths)))


def read_blocks(
    path: FilePath, encoding: str | None = None, *, limit: int = MAX_LINE_CHARACTERS, chunk: int = 1 << 15
) -> Blocks:
    """`read_lines` in non-empty lists: all that is at hand, so that a batch never waits on a pipe."""
    name = display_name(path)
    count = 0
    # The line that has begun and not yet ended. It may be a whole JSON array, too long to copy at each read.
    pieces: list[str] = []
    held = white_space = 0
    end = ""  # The file's line end, once it is known.
    try:
        for text in decode_chunks(read_chunks(path, chunk), name, encoding):
            pieces.append(text)
            held += len(text)
            white_space = white_space + len(text) if text.isspace() else 0
            if white_space > MAX_WHITE_SPACE:
                raise InputError(
                    f"{name}, line {count + 1}: past the limit of {MAX_WHITE_SPACE:,} blank lines or spaces "
                    "in a row; remove them"
                )
            if not end and "\n" in text:
                end = "\n"
            elif not end and held > limit and "\r" in "".join(pieces)[:-1]:
                end = "\r"
            if end and (end in text or held > limit):
                whole = "".join(pieces)
                lines = whole.split(end)
                pieces = [lines.pop()]
                held = len(pieces[0])
                if lines:
                    yield _cleaned(lines, whole, name, count, limit)
                    count += len(lines)
            if held > limit + 2:  # Room for a byte-order mark and a CR.
                rest = "".join(pieces)
                _cleaned([rest], rest, name, count, limit)
    except UnicodeDecodeError as error:
        found = error.object[error.start : error.end][:4].hex(" ")
        number = count + 1 + "".join(pieces).count(end or "\r")
        raise EncodingError(
            f"{name}, line {number}: the bytes {found} are not valid {error.encoding}"
        ) from None
    rest = "".join(pieces)
    pieces.clear()
    lines = rest.split(end or "\r")
    if not lines[-1].strip("\ufeff\x1a"):  # Only a byte-order mark, or the end mark of DOS.
        lines.pop()
    if lines:
        yield _cleaned(lines, rest, name, count, limit)


def line_limit(path: FilePath) -> int:
    """For a file that may hold records. A JSON array may be all on one line."""
    return _held_limit(path) if suffix(path) == "json" or not is_regular(path) else MAX_RECORD_CHARACTERS


def read_held_blocks(path: FilePath, encoding: str | None, most_characters: int | None = None) -> Blocks:
    """`read_blocks` for a reader that keeps all it reads, so that a small file cannot fill the memory."""
    left = most = most_characters or _held_limit(path)
    for lines in read_blocks(path, encoding, limit=most_characters or line_limit(path)):
        left -= sum(map(len, lines)) + len(lines)
        if left < 0:
            advice = "" if most_characters else f", {_MOST_GROWTH} times its size; unpack it if it is meant"
            raise InputError(f"{display_name(path)} is longer than the limit of {most:,} characters{advice}")
        yield lines


def _held_limit(path: FilePath) -> int:
    return max(_ALWAYS_HELD, _MOST_GROWTH * os.path.getsize(path)) if is_regular(path) else 2_000_000_000


def aligned_blocks(
    paths: Sequence[FilePath],
    encoding: str | None,
    block_readers: Sequence[Callable[..., Generator[Sequence[_Cell], None, None]]],
    text_of: Callable[[_Cell], str] = str,
) -> Generator[list[tuple[_Cell, ...]], None, None]:
    """`aligned_lines` in non-empty lists, with a reader for each file. `text_of` tells a blank cell."""
    refuse_missing(paths)
    allow_open_files(len(paths))
    # The files share half a megabyte, in reads of 4 to 64 kB.
    chunk = max(1 << 12, (1 << 19) // max(len(paths), 8))
    readers = [read(path, encoding, chunk=chunk) for path, read in zip(paths, block_readers, strict=True)]
    # Reading ahead keeps the lists long. On a pipe it would hold back lines that are ready.
    ahead = list(map(is_regular, paths))
    waiting: list[list[_Cell]] = [[] for _ in paths]
    low_marks = [0] * len(paths)  # A file is read again when only so many of its lines are waiting.
    count = 0
    try:
        while True:
            for place, lines in enumerate(waiting):
                if len(lines) <= low_marks[place]:
                    more = next(readers[place], [])
                    lines += more
                    low_marks[place] = len(more) // 2 if ahead[place] else 0
            ready = min(map(len, waiting), default=0)
            if not ready:
                break
            yield list(zip(*waiting, strict=False))
            waiting = [lines[ready:] for lines in waiting]
            count += ready
        lengths = [
            count
            + length_without_blank_end(
                map(text_of, itertools.chain(lines, itertools.chain.from_iterable(reader)))
            )
            for lines, reader in zip(waiting, readers, strict=True)
        ]
    finally:
        for reader in readers:
            reader.close()
    if len(set(lengths)) > 1:
        raise unequal_lengths(list(map(display_name, paths)), lengths)


def unequal_lengths(names: Sequence[str], lengths: Sequence[int]) -> InputError:
    """The error for files that should be aligned, with each one's number of lines."""
    counts = ", ".join(f"{name} has {length}" for name, length in zip(names, lengths, strict=True))
    hint = ""
    times, rest = divmod(max(lengths), min(lengths) or 1)
    if max(lengths) == min(lengths) + 1:
        hint = ", so look for a title row"
    elif min(lengths) > 1 and not rest:
        hint = f", but select, compare and tune read n-best lists with --n_best {times}"
    error = UnequalLengths(
        f"the files differ in their number of lines: {counts}; each needs one line an input{hint}"
    )
    error.lengths = lengths
    return error


def one_line(text: str) -> str:
    """Turns whatever some reader takes for a line break into a space, so that no output can copy one."""
    return _LINE_BREAKS.sub(" ", text).strip()


def half_character(text: str) -> str | None:
    """The first lone surrogate, as JSON spells it. No file can hold one."""
    half = _SURROGATE.search(text)
    return f"\\u{ord(half[0]):04x}" if half else None


def write_lines(stream: TextIO, texts: Sequence[str]) -> int:
    """Writes one line a text. Returns how many held CR or LF, which become spaces; nothing else changes."""
    lines = list(texts)
    broken = [place for place, text in enumerate(lines) if "\n" in text or "\r" in text]
    for place in broken:
        lines[place] = without_line_ends(lines[place])
    stream.write("\n".join([*lines, ""]))
    return len(broken)


def without_line_ends(text: str) -> str:
    """The text as `write_lines` writes it."""
    return re.sub("[\r\n]+", " ", text.strip("\r\n"))


def length_without_blank_end(lines: Iterable[str]) -> int:
    """The number of the last line that holds more than white space."""
    return max((number for number, line in enumerate(lines, 1) if line.strip()), default=0)


def _cleaned(lines: list[str], whole: str, name: str, before: int, limit: int) -> list[str]:
    """Check and trim the lines cut from `whole`, which lets one search answer for all of them."""
    if "\r" in whole or "\ufeff" in whole:
        # Joining files with `cat` leaves a byte-order mark at the start of later lines too.
        lines = [line.rstrip("\r").lstrip("\ufeff") for line in lines]
    if len(whole) > limit or "\0" in whole:
        for number, line in enumerate(lines, before + 1):
            if "\0" in line:
                raise InputError(
                    f"{name}, line {number}: found a NUL byte, so this is not plain text; "
                    "if it is UTF-16 without a byte-order mark, say --encoding utf-16-le"
                )
            if len(line) > limit:
                raise InputError(
                    f"{name}, line {number}: longer than the limit of {limit:,} characters; "
                    "the file needs one text a line"
                )
    return lines


def allow_open_files(count: int) -> None:
    """Lift the soft limit on open files, often 256 or 1,024, where a pool of files needs it."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = count + 128
        if 0 <= soft < wanted:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
