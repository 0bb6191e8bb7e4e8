"""Bytes to text, in the encoding that the bytes show or the user names."""

import codecs
import itertools
import logging
import math
from collections.abc import Iterator

from onmt_postens.errors import InputError

# charset-normalizer tries the first two only after a byte-order mark.
_WIDE_ENCODINGS = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_SAMPLE_BYTES = 16
_NO_SURROGATES = bytes.maketrans(bytes(range(0xD8, 0xE0)), b"????????")

log = logging.getLogger(__name__)


def decode_chunks(chunks: Iterator[bytes], name: str, encoding: str | None) -> Iterator[str]:
    """Decode piece by piece. The text may begin with a byte-order mark.

    All the text before a bad byte comes out before the UnicodeDecodeError, so that its line can be named.
    """
    given = codec_name(encoding)
    head = next(chunks, b"")
    detected = detect_encoding(head, given)
    decoder = codecs.getincrementaldecoder(detected or given)()
    # One --encoding serves all of a command's files, and must not garble those that are UTF-8.
    undecided = detected is None and given != "utf-8"
    for data in itertools.chain([head], chunks, [b""]):
        if undecided and not data.isascii():
            undecided = False
            if data[-1] >= 0x80:  # The only character beyond ASCII may be cut in two.
                data += next(chunks, b"")
            if _is_utf8(data):
                log.info("%s is valid UTF-8, so it is read as that and not as %s", name, encoding)
                decoder = codecs.getincrementaldecoder("utf-8")()
        state = decoder.getstate()
        try:
            yield decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            # The error's bytes end where `data` does, but may begin with some left from the piece before.
            bad_tail = len(error.object) - error.start
            decoder.setstate(state)
            yield decoder.decode(data[:-bad_tail])
            if error.encoding == "charmap":
                error.encoding = given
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


def detect_encoding(head: bytes, given: str = "utf-8") -> str | None:
    """The Unicode encoding that a file's first bytes settle. None leaves the choice of UTF-8 or `given`."""
    given_is_wide = given.startswith(("utf-16", "utf-32"))
    if head.startswith(codecs.BOM_UTF8):
        return "utf-8"
    if b"\0" not in head and _is_utf8(head):
        if not given_is_wide:
            return None
        # A newline of UTF-16 or UTF-32 would have brought a NUL.
        return "utf-8" if b"\n" in head else given

    from charset_normalizer import from_bytes  # Plain UTF-8 need not wait for the import.

    # One cut or damaged character would rule an encoding out, so the sample is short and has no surrogates.
    whole_units = head[: len(head) - len(head) % 4] or head
    sample = whole_units[:_SAMPLE_BYTES].translate(_NO_SURROGATES)
    # No threshold: a system's output may be as messy as it likes.
    for match in from_bytes(sample, cp_isolation=_WIDE_ENCODINGS, threshold=math.inf):
        # Almost any bytes are valid UTF-16, and the library's best guess takes some cp1252 for Chinese.
        if match.bom or (not given_is_wide and _is_mostly_latin(head.decode(match.encoding, "ignore"))):
            return codecs.lookup(match.encoding).name
    return given if given_is_wide else None


def _is_mostly_latin(text: str) -> bool:
    return len(text.encode("latin-1", "ignore")) > len(text) / 2


def _is_utf8(data: bytes) -> bool:
    """A character may be cut off at the end, unless it would be the only one beyond ASCII."""
    try:
        return data.isascii() or not codecs.getincrementaldecoder("utf-8")().decode(data).isascii()
    except UnicodeDecodeError:
        return False
