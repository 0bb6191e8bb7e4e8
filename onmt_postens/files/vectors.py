"""Word vectors from a file of any size, fetched as they are needed."""

import array
import itertools
import logging
import operator
import threading
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.files.decode import codec_name, decode_chunks, detect_encoding
from onmt_postens.files.seekable import open_content, spool
from onmt_postens.files.streams import FilePath, display_name, unreadable
from onmt_postens.files.vector_formats import MAX_RECORD_BYTES, detect_layout
from onmt_postens.files.words import fold

_CACHE_BYTES = 128 << 20

log = logging.getLogger(__name__)


class VectorFile:
    """`WordVectors` from a word2vec (binary or text), GloVe or fastText file, compressed or not.

    The file is read through once, to note where each word lies: 24 bytes a word, and no vectors. A word
    gets the entry spelled exactly so, or else the first that folds to it, which in a file sorted by
    frequency is its commonest spelling. `encoding` is that of the words that are not UTF-8.
    Safe to share between threads.
    """

    def __init__(self, path: FilePath, encoding: str | None = None) -> None:
        self._name = display_name(path)
        # A UTF-16 file is rewritten as a whole, so that name says nothing of single words.
        self._encoding = "utf-8" if codec_name(encoding).startswith("utf-") else codec_name(encoding)
        self._cache: dict[str, np.ndarray] = {}
        self._lock = threading.Lock()
        try:
            self._content = open_content(path)
            self._index()
        except OSError as error:
            raise unreadable(self._name, error) from None

    def lookup(self, words: Sequence[str]) -> Mapping[str, np.ndarray]:
        with self._lock:
            found = {word: self._cache[word] for word in words if word in self._cache}
            fetched = self._fetch([word for word in words if word and word not in found])
            # Each array and its word also cost some 300 bytes of their own.
            if (len(self._cache) + len(fetched)) * (4 * self._layout.dimension + 300) > _CACHE_BYTES:
                self._cache = dict(itertools.islice(self._cache.items(), len(self._cache) // 2))
            self._cache.update(fetched)
            return found | fetched

    def _index(self) -> None:
        head, chunks = self._begin()
        self._layout = detect_layout(head, self._name)
        if self._layout.dimension * (self._layout.count or 0) > 1e8:
            log.info("indexing the %s words of %s", f"{self._layout.count:,}", self._name)
        hashes = array.array("q")  # Of each folded word.
        inexact = bytearray()  # Whether folding changed it.
        sizes = array.array("q", [self._layout.start])  # The header's bytes, and then each record's.
        undecodable = 0
        for words, record_sizes in self._layout.scan(itertools.chain([head[self._layout.start :]], chunks)):
            if words:
                text = self._decoded(b" ".join(words))
                spellings = unicodedata.normalize("NFC", text).split(" ")
                folded = fold(text).split(" ")
                hashes.extend(map(hash, folded))
                inexact.extend(map(operator.ne, spellings, folded))
                sizes.extend(record_sizes)
                if "\ufffd" in text:
                    undecodable += sum("\ufffd" in word for word in spellings)
        if undecodable:
            log.warning(
                "%s: %d words are not valid %s and are left out; --encoding can name another encoding",
                self._name,
                undecodable,
                self._encoding,
            )
        self._offsets = np.cumsum(sizes)
        # Equal hashes lie together, in the order of preference: exact spellings first, then by row.
        self._rows = np.lexsort((np.frombuffer(inexact, dtype=bool), np.asarray(hashes)))
        self._hashes = np.asarray(hashes)[self._rows]

    def _begin(self) -> tuple[bytes, Iterator[bytes]]:
        """The first bytes and the rest. UTF-16 and CR line ends are first rewritten to a temporary file."""
        head, chunks = _split_head(self._content.scan())
        # Only the first three characters: binary floats may follow them, with NUL bytes of their own.
        encoding = detect_encoding(head[:6])
        if encoding not in (None, "utf-8"):
            texts = decode_chunks(itertools.chain([head], chunks), self._name, encoding)
            try:
                self._content = spool((text.encode() for text in texts), self._name)
            except UnicodeDecodeError as error:
                raise InputError(f"{self._name} is damaged {encoding}: {error.reason}") from None
            head, chunks = _split_head(self._content.scan())
        if b"\n" not in head and b"\r" in head:
            lines = (chunk.replace(b"\r", b"\n") for chunk in itertools.chain([head], chunks))
            self._content = spool(lines, self._name)
            head, chunks = _split_head(self._content.scan())
        return head, chunks

    def _fetch(self, words: list[str]) -> dict[str, np.ndarray]:
        found = {}
        hashes = np.array([hash(word) for word in words], dtype=np.int64)
        firsts = np.searchsorted(self._hashes, hashes, "left").tolist()
        ends = np.searchsorted(self._hashes, hashes, "right").tolist()
        # Each word tries the entries that share its hash in turn. Each round reads in the file's order.
        pending = [
            (first, end, word) for first, end, word in zip(firsts, ends, words, strict=True) if first < end
        ]
        while pending:
            self._content.refuse_changed()
            retry = []
            for place, end, word in sorted(pending, key=lambda entry: self._rows[entry[0]]):
                row = int(self._rows[place])
                start, stop = self._offsets[row : row + 2].tolist()
                spelling, vector = self._layout.parse(self._content.read(start, stop - start), row)
                if fold(self._decoded(spelling)) == word:
                    found[word] = vector
                elif place + 1 < end:
                    retry.append((place + 1, end, word))
            pending = retry
        return found

    def _decoded(self, words: bytes) -> str:
        """Words joined by spaces. word2vec cuts long ones at a fixed size, even inside a character."""
        try:
            return words.decode()
        except UnicodeDecodeError:
            if b" " in words:
                return " ".join(map(self._decoded, words.split(b" ")))
            return words.decode(self._encoding, "replace")


def _split_head(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = b""
    while len(head) < MAX_RECORD_BYTES and (chunk := next(chunks, None)) is not None:
        head += chunk
    return head, chunks
