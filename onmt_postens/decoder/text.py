"""The way between the user's lines and a model's tokens."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from onmt_postens.decoder.member import Chunk


class Text(Protocol):
    @property
    def phrase_table(self) -> Mapping[str, str]: ...

    def for_chunk(self, chunk: Chunk) -> "Text":
        """The one to use on this chunk and on its outputs: without transforms if the chunk skips them."""

    def sources(self, chunk: Chunk) -> dict[int, list[str]]:
        """By position in the chunk. A blank line has none."""

    def text(self, tokens: Sequence[str]) -> str: ...


class PlainText:
    """What the host does when it has no transforms."""

    phrase_table: Mapping[str, str] = {}

    def for_chunk(self, chunk: Chunk) -> "PlainText":
        return self

    def sources(self, chunk: Chunk) -> dict[int, list[str]]:
        return {position: source.split(" ") for position, source in chunk.filled_sources().items()}

    def text(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens).replace("\r", " ").replace("\n", " ")
