"""The two layouts of word vector files: text (word2vec, GloVe, fastText) and word2vec's binary one."""

import codecs
import io
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.files.streams import refuse_foreign

MAX_RECORD_BYTES = 1 << 20

_HEADER = re.compile(rb"[ \t]*(\d{1,12})[ \t]+(\d{1,12})[ \t\r]*\n")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_FASTTEXT_MODEL = (793712314).to_bytes(4, "little")

log = logging.getLogger(__name__)

#: Some consecutive records' words, and their sizes in bytes. A blank line is a record with an empty word.
Records = tuple[list[bytes], list[int]]


@dataclass(frozen=True)
class TextLayout:
    """One word and its numbers a line, with or without a first line of the count and the dimension."""

    name: str
    dimension: int
    count: int | None
    #: The first record's offset and line number.
    start: int
    first_line: int

    def scan(self, chunks: Iterable[bytes]) -> Iterator[Records]:
        """Every record's word and size. Numbers are left unread, but for the last line's."""
        rest = b""
        rows = words = 0
        last_record = (b"", 0)  # The last line that is not blank, and its row.
        for chunk in _with_final_newline(chunks):
            lines = io.BytesIO(rest + chunk).readlines()
            rest = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
            if len(rest) > MAX_RECORD_BYTES:
                raise InputError(
                    f"{self._place(rows + len(lines))}: over 1 MB long, so not one word's vector"
                )
            found = [(line.split(None, 1) or [b""])[0] for line in lines]
            for place in reversed(range(len(found))):
                if found[place]:
                    last_record = (lines[place], rows + place)
                    break
            rows += len(found)
            words += len(found) - found.count(b"")
            yield found, list(map(len, lines))
        self.parse(*last_record)
        if self.count not in (None, words):
            # `head` is how people make a large file small, and it leaves the count as it was.
            log.warning("%s holds %d words, though its first line says %d", self.name, words, self.count)

    def parse(self, record: bytes, row: int) -> tuple[bytes, np.ndarray]:
        """A record's word and vector. A few words in GloVe's files hold spaces."""
        fields = record.split()
        word, values = fields[: -self.dimension], fields[-self.dimension :]
        surplus = len(word) > 1 and all(map(_is_number, word[1:]))
        # A line that begins with white space holds the vector of that white space.
        least_fields = self.dimension if record[:1].isspace() else self.dimension + 1
        if len(fields) < least_fields or surplus:
            raise InputError(
                f"{self._place(row)}: found {max(len(fields) - 1, 0)} numbers, not {self.dimension}; "
                "the file is cut off or damaged"
            )
        try:
            with np.errstate(over="ignore"):
                return b" ".join(word), np.array(list(map(float, values)), dtype=np.float32)
        except ValueError:
            bad = next(value for value in values if not _is_number(value))
            raise InputError(f"{self._place(row)}: found {_shown(bad)} in place of a number") from None

    def _place(self, row: int) -> str:
        return f"{self.name}, line {self.first_line + row}"


@dataclass(frozen=True)
class BinaryLayout:
    """After the first line, each word is followed by a space, 32-bit floats, and in some files a newline."""

    name: str
    dimension: int
    count: int
    start: int

    def scan(self, chunks: Iterable[bytes]) -> Iterator[Records]:
        """Every record's word and size."""
        stride = 1 + 4 * self.dimension  # The space after a word, and its floats.
        rest = b""
        seen = 0
        for chunk in chunks:
            data = rest + chunk
            position = 0
            found = []
            limit = max(len(data) - stride + 1, 0)
            while (space := data.find(b" ", position, limit)) >= 0:
                found.append(data[position:space])
                position = space + stride
            rest = data[position:]
            seen += len(found)
            if len(rest) > 2 * MAX_RECORD_BYTES or seen > self.count:
                break
            yield [word.lstrip() for word in found], [len(word) + stride for word in found]
        promise = f"{self.name}: its first line promises {self.count:,} words of {self.dimension} floats"
        if seen < self.count:
            raise InputError(f"{promise}, but it breaks off after {seen:,}; copy it again")
        if seen > self.count or rest.strip():
            raise InputError(f"{promise}, but more data follows")

    def parse(self, record: bytes, row: int) -> tuple[bytes, np.ndarray]:
        """A record's word and vector."""
        word, _, values = record.partition(b" ")
        return word.lstrip(), np.frombuffer(values, dtype="<f4")


def detect_layout(head: bytes, name: str) -> TextLayout | BinaryLayout:
    """Tell the layout from a file's first bytes, whatever it is called."""
    refuse_foreign(head, name)
    if head.startswith(_FASTTEXT_MODEL):
        raise InputError(f"{name} is a whole fastText model; give the .vec file of its word vectors")
    body = head.removeprefix(codecs.BOM_UTF8).lstrip()
    header = _HEADER.match(body)
    body = body[header.end() :].lstrip(b"\r\n") if header else body
    start = len(head) - len(body)
    line = head.count(b"\n", 0, start) + 1
    fields = body.partition(b"\n")[0].split()
    numbers = len(fields) > 1 and all(map(_is_number, fields[1:]))
    if header and body and 0 < int(header[2]) <= MAX_RECORD_BYTES // 4:
        count, dimension = int(header[1]), int(header[2])
        whole_line = numbers and len(fields) == dimension + 1 > 2
        # Floats in binary soon hold a control byte, or a byte beyond ASCII where text has digits.
        textual = len(fields) > 1 and b"".join(fields[1:]).isascii() and not _CONTROL.search(body[:1000])
        if not (whole_line or textual):
            return BinaryLayout(name, dimension, count, start)
        layout = TextLayout(name, dimension, count, start, line)
        layout.parse(b" ".join(fields), 0)
        return layout
    if numbers and not header:
        return TextLayout(name, len(fields) - 1, None, start, line)
    found = f"line {line} begins {_shown(body)}" if body else "it holds no vectors"
    raise InputError(
        f"{name} is not a word2vec, GloVe or fastText vector file: {found}. "
        "From gensim, write one with save_word2vec_format"
    )


def _with_final_newline(chunks: Iterable[bytes]) -> Iterator[bytes]:
    yield from chunks
    yield b"\n"


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _shown(data: bytes) -> str:
    return repr(data[:40].partition(b"\n")[0].decode("utf-8", "replace"))
