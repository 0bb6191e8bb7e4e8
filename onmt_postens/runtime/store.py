"""The one store of members' outputs: a run's sources, and each member's candidates for each chunk of them."""

import hashlib
import logging
import pickle
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import closing

from onmt_postens.candidates import Candidate, Candidates
from onmt_postens.decoder.conversation import Conversation
from onmt_postens.decoder.member import Chunk
from onmt_postens.files.streams import FilePath
from onmt_postens.runtime.rows import Voter, side_by_side, to_rows
from onmt_postens.runtime.saved import SavedCandidates, Slot, digest
from onmt_postens.runtime.spool import Spool, SpooledRows

#: (source,) or (source, target), as `aligned_lines` gives them; or (conversation,).
Row = tuple[str, ...] | tuple[Conversation]
#: Lines a chunk: the unit of work and of saving.
CHUNK_LINES = 1000
_CHUNK_CHARACTERS = 4_000_000

log = logging.getLogger(__name__)


class CandidateStore:
    """Temporary, unless `save_in` names a folder. Threads may fill different slots at once."""

    def __init__(self, members: Sequence[str], weights: Mapping[str, float] | None = None) -> None:
        self._members = [Voter(name, (weights or {}).get(name)) for name in members]
        self._spool = Spool()
        self._chunks: list[SpooledRows] = []
        self._unsaved: dict[Slot, SpooledRows] = {}
        self._saved: SavedCandidates | None = None
        #: Each chunk's number of lines.
        self.sizes: list[int] = []
        #: The (member, chunk) positions that have no candidates yet.
        self.missing: set[Slot] = set()

    def add_sources(self, rows: Iterable[Row], chunk_lines: int) -> None:
        self.add_chunks(_chunks(rows, chunk_lines), range(len(self._members)))

    def add_chunks(self, chunks: Iterable[Chunk], members: Collection[int]) -> None:
        """`members` are those that are to fill them."""
        for number, chunk in enumerate(chunks):
            self._chunks.append(self._spool.add([pickle.dumps(chunk)]))
            self.sizes.append(len(chunk.sources))
            self.missing.update((member, number) for member in members)

    def save_in(self, folder: FilePath, keys: Sequence[str | None], paid: Container[int] = ()) -> None:
        """Reuses what the folder holds under the members' keys, and saves the rest there as it comes.

        A `paid` member's chunk with a refusal is made again from its replies, among which is no rejection.
        """
        self._saved = self._folder(folder, keys)
        if reused := {slot for slot in sorted(self.missing) if self._saved.holds(slot, slot[0] not in paid)}:
            self.missing -= reused
            log.info("reusing %d saved chunks; %d to decode", len(reused), len(self.missing))

    def save_by_content(self, folder: FilePath) -> None:
        """Saves a full store as a run, where the members alone do not decide what it holds."""
        numbers = range(len(self.sizes))
        keys = [
            digest([hashlib.sha256(b"\n".join(self._unsaved[member, n].read())).hexdigest() for n in numbers])
            for member in range(len(self._members))
        ]
        saved = self._folder(folder, keys)
        for slot, rows in self._unsaved.items():
            saved.write(slot, rows.read())
        saved.record_run(self.missing)

    def chunk(self, number: int) -> Chunk:
        return pickle.loads(self._chunks[number].read()[0])

    def chunks(self) -> Iterator[Chunk]:
        return map(self.chunk, range(len(self.sizes)))

    def sources(self) -> Iterator[str]:
        for chunk in self.chunks():
            yield from chunk.sources

    def put(self, slot: Slot, lines: Candidates, is_ranked: bool = True) -> None:
        rows = to_rows(lines, is_ranked)
        if self._saved and self._saved.has_key(slot[0]):
            self._saved.write(slot, rows)
        else:
            self._unsaved[slot] = self._spool.add(rows)
        self.missing.discard(slot)

    def finish(self) -> None:
        """Called when no more will be put."""
        if self._saved:
            self._saved.record_run(self.missing)

    def lines_answered(self, member: int) -> int:
        return sum(size for number, size in enumerate(self.sizes) if (member, number) not in self.missing)

    def lines_of(self, member: int) -> Iterator[list[Candidate]]:
        """Its candidates for every line; none where it has failed."""
        for number, size in enumerate(self.sizes):
            if (member, number) in self.missing:
                yield from ([] for _ in range(size))
                continue
            with closing(Spool()) as scratch:
                for lines in side_by_side([(self._members[member], self._rows((member, number), scratch))]):
                    yield from lines

    def results(self) -> Iterator[tuple[Sequence[str], Candidates]]:
        """Some lines at a time: the sources, and their candidates from all members in their order."""
        for number in range(len(self.sizes)):
            sources = self.chunk(number).sources
            with closing(Spool()) as scratch:
                members = [
                    (voter, self._rows((member, number), scratch))
                    for member, voter in enumerate(self._members)
                    if (member, number) not in self.missing
                ]
                for lines in side_by_side(members):
                    yield sources[: len(lines)], lines
                    sources = sources[len(lines) :]

    def close(self) -> None:
        self._spool.close()

    def _rows(self, slot: Slot, scratch: Spool) -> SpooledRows:
        if self._saved and slot not in self._unsaved:
            return scratch.add(self._saved.read(slot))
        return self._unsaved[slot]

    def _folder(self, folder: FilePath, keys: Sequence[str | None]) -> SavedCandidates:
        return SavedCandidates(folder, list(zip(self._members, keys, strict=True)), self.chunks())


def _chunks(rows: Iterable[Row], size: int) -> Iterator[Chunk]:
    """Very long lines make shorter chunks."""
    first_line = 1
    characters = 0
    pending: list[Row] = []
    for row in rows:
        pending.append(row)
        characters += len(_text(row[0]))
        if len(pending) == size or characters >= _CHUNK_CHARACTERS:
            yield _chunk(pending, first_line)
            first_line += len(pending)
            characters = 0
            pending = []
    if pending:
        yield _chunk(pending, first_line)


def _chunk(rows: Sequence[Row], first_line: int) -> Chunk:
    sources, *targets = zip(*rows, strict=True)
    chats = {position: source for position, source in enumerate(sources) if isinstance(source, Conversation)}
    return Chunk(tuple(map(_text, sources)), targets[0] if targets else None, first_line, conversations=chats)


def _text(source: str | Conversation) -> str:
    return source.text if isinstance(source, Conversation) else source
