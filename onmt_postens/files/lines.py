"""Lines of text as people save them, alone or aligned across files."""

import codecs
import contextlib
import itertools
import logging
import sys
from collections.abc import Generator, Iterator, Sequence

from onmt_postens.errors import InputError
from onmt_postens.files.streams import FilePath, display_name, read_chunks

MAX_LINE_CHARACTERS = 1_000_000

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)

log = logging.getLogger(__name__)


def read_lines(path: FilePath, encoding: str | None = None) -> Iterator[str]:
    """Stream a file's lines without their ends; "-" is standard input.

    Lines end at LF or CRLF, or at CR in a file with no LF; nothing else splits one. Compression and
    byte-order marks are recognised. `encoding` is for files that have no mark and are not UTF-8.
    """
    return itertools.chain.from_iterable(read_blocks(path, encoding))


def aligned_lines(paths: Sequence[FilePath], encoding: str | None = None) -> Iterator[tuple[str, ...]]:
    """Stream line N of every file together.

    Blank lines past the end of the shortest file are dropped. Any other difference in length is an
    InputError, raised on reaching it.
    """
    return itertools.chain.from_iterable(aligned_blocks(paths, encoding))


def read_blocks(
    path: FilePath, encoding: str | None = None, *, limit: int = MAX_LINE_CHARACTERS, chunk: int = 1 << 15
) -> Generator[list[str], None, None]:
    """`read_lines` in non-empty lists: all that is at hand, so that a batch never waits on a pipe."""
    name = display_name(path)
    count, rest, end = 0, "", ""
    try:
        for text in _decode(read_chunks(path, chunk), name, encoding):
            rest += text
            if not end and "\n" in text:
                end = "\n"
            elif not end and len(rest) > limit and "\r" in rest[:-1]:
                end = "\r"
            if end and (end in text or len(rest) > limit):
                lines = rest.split(end)
                whole, rest = rest, lines.pop()
                if lines:
                    yield _cleaned(lines, whole, name, count, limit)
                    count += len(lines)
            if len(rest) > limit + 2:  # Room for a byte-order mark and a CR.
                _cleaned([rest], rest, name, count, limit)
    except UnicodeDecodeError as error:
        found = error.object[error.start : error.end][:4].hex(" ")
        raise InputError(
            f"{name}, line {count + 1 + rest.count(end or chr(13))}: the bytes {found} are not valid "
            f"{error.encoding}; name the file's encoding with --encoding (such as cp1252, latin-1 or shift_jis)"
        ) from None
    lines = rest.split(end or "\r")
    if not lines[-1].strip("\ufeff\x1a"):
        lines.pop()
    if lines:
        yield _cleaned(lines, rest, name, count, limit)


def aligned_blocks(
    paths: Sequence[FilePath], encoding: str | None = None
) -> Generator[list[tuple[str, ...]], None, None]:
    """`aligned_lines` in non-empty lists."""
    if sum(path == "-" for path in paths) > 1:
        raise InputError("standard input (-) is given twice, but can be read only once")
    _allow_open_files(len(paths))
    chunk = min(1 << 15, max(1 << 12, (1 << 20) // max(len(paths), 1)))
    with contextlib.ExitStack() as stack:
        readers = [
            stack.enter_context(contextlib.closing(read_blocks(path, encoding, chunk=chunk)))
            for path in paths
        ]
        waiting: list[list[str]] = [[] for _ in paths]
        count = 0
        while True:
            waiting = [lines or next(reader, []) for lines, reader in zip(waiting, readers, strict=True)]
            ready = min(map(len, waiting), default=0)
            if not ready:
                break
            yield list(zip(*waiting, strict=False))
            waiting = [lines[ready:] for lines in waiting]
            count += ready
        lengths = [
            count + _length_without_blank_end(itertools.chain(lines, itertools.chain.from_iterable(reader)))
            for lines, reader in zip(waiting, readers, strict=True)
        ]
    if len(set(lengths)) > 1:
        counts = ", ".join(f"{display_name(path)} has {n}" for path, n in zip(paths, lengths, strict=True))
        raise InputError(f"the files differ in their number of lines: {counts}; each needs one line an input")


def _length_without_blank_end(lines: Iterator[str]) -> int:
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


def _decode(chunks: Generator[bytes, None, None], name: str, encoding: str | None) -> Iterator[str]:
    """Decode piece by piece. All the text before a bad byte comes out first, so its line can be named."""
    given = _codec_name(encoding)
    with contextlib.closing(chunks):
        head = next(chunks, b"")
        evident = _evident_encoding(head, given)
        decoder = codecs.getincrementaldecoder(evident or given)()
        # One --encoding serves all of a command's files, and must not garble those that are UTF-8.
        undecided = evident is None and given != "utf-8"
        for data in itertools.chain([head], chunks, [b""]):
            if undecided and not data.isascii():
                undecided = False
                data += next(chunks, b"") if data[-1] >= 0x80 else b""
                if _is_utf8(data):
                    log.info("%s is valid UTF-8, so it is read as that and not as %s", name, encoding)
                    decoder = codecs.getincrementaldecoder("utf-8")()
            state = decoder.getstate()
            try:
                yield decoder.decode(data, final=not data)
            except UnicodeDecodeError as error:
                decoder.setstate(state)
                yield decoder.decode(data[: max(0, len(data) - len(error.object) + error.start)])
                error.encoding = given if error.encoding == "charmap" else error.encoding
                raise


def _codec_name(encoding: str | None) -> str:
    try:
        "\n".encode(encoding or "utf-8")  # Refuses the codecs that are not for text, such as hex.
    except (LookupError, UnicodeError):
        raise InputError(
            f"--encoding: {encoding!r} is not a known text encoding; try cp1252, latin-1 or shift_jis"
        ) from None
    name = codecs.lookup(encoding or "utf-8").name
    return {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(name, name)


def _evident_encoding(head: bytes, given: str) -> str | None:
    """The encoding that the first bytes give away, if any."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if given.startswith(("utf-16", "utf-32")):
        return "utf-8" if b"\0" not in head and b"\n" in head and _is_utf8(head) else given
    # UTF-16 of mostly Latin text has a NUL in every other byte, and hardly any between.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) <= len(head) / 100:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _is_utf8(data: bytes) -> bool:
    try:
        return not codecs.getincrementaldecoder("utf-8")().decode(data).isascii() or data.isascii()
    except UnicodeDecodeError:
        return False


def _allow_open_files(count: int) -> None:
    """Lift the soft limit on open files, often 256 or 1,024, where a pool of files needs it."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = count + 128
        if 0 <= soft < wanted:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
