"""Bytes to text, in the encoding that the bytes show or the user names."""

import codecs
import itertools
import logging
from collections.abc import Iterator

from onmt_postens.errors import InputError

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)

log = logging.getLogger(__name__)


def decode_chunks(chunks: Iterator[bytes], name: str, encoding: str | None) -> Iterator[str]:
    """Decode piece by piece, keeping any byte-order mark.

    All the text before a bad byte comes out before the UnicodeDecodeError, so that its line can be named.
    """
    given = codec_name(encoding)
    head = next(chunks, b"")
    evident = evident_encoding(head, given)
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


def codec_name(encoding: str | None) -> str:
    """Python's name for the user's encoding, with its byte order spelled out."""
    try:
        "\n".encode(encoding or "utf-8")  # Refuses the codecs that are not for text, such as hex.
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding: {encoding!r} is not a known text encoding; try cp1252, latin-1 or shift_jis"
        ) from None
    name = codecs.lookup(encoding or "utf-8").name
    return {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(name, name)


def evident_encoding(head: bytes, given: str = "utf-8") -> str | None:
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
    """A character may be cut off at the end, unless it would be the only one beyond ASCII."""
    try:
        return not codecs.getincrementaldecoder("utf-8")().decode(data).isascii() or data.isascii()
    except UnicodeDecodeError:
        return False
