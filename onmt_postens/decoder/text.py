"""The way between the user's lines and a model's tokens."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Protocol

from onmt_postens.decoder.member import Chunk
from onmt_postens.errors import InputError
from onmt_postens.files.lines import one_line, read_lines

#: How the host spells one within a line.
LINE_BREAK = "｟newline｠"

log = logging.getLogger(__name__)


class Text(Protocol):
    @property
    def phrase_table(self) -> Mapping[str, str]: ...

    def for_chunk(self, chunk: Chunk) -> "Text":
        """The one to use on this chunk and on its outputs: without transforms if the chunk skips them."""

    def sources(self, chunk: Chunk) -> dict[int, list[str]]:
        """By position in the chunk. A blank line has none."""

    def prefixes(self, chunk: Chunk) -> dict[int, list[str]]:
        """The same for the given starts of the outputs."""

    def text(self, tokens: Sequence[str]) -> str: ...

    def target_pieces(self, word: str) -> list[str]:
        """A word as the member's subword models would cut it."""


@contextmanager
def setting_up(transforms: Sequence[str]) -> Iterator[None]:
    try:
        yield
    # Each transform fails in a way of its own on a missing or wrong option, and bpe exits.
    except (Exception, SystemExit) as error:
        raise InputError(f"-transforms {' '.join(transforms)}: cannot be set up ({error}).") from error


def warn_of_emptied_lines(chunk: Chunk, positions: Collection[int]) -> None:
    if positions:
        count, first = len(positions), chunk.first_line + min(positions)
        log.warning("the transforms left nothing of %d lines, from line %d; they stay empty.", count, first)


def read_phrase_table(path: str | None) -> dict[str, str]:
    table = {}
    for number, line in enumerate(read_lines(path) if path else (), 1):
        source, separator, target = line.partition("|||")
        if separator:
            table[source.strip()] = one_line(target)
        elif line.strip():
            raise InputError(f"{path}, line {number}: expected SOURCE|||TARGET.")
    return table
