"""What a member is: source lines in, candidates for each line out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from onmt_postens.candidates import Candidate, Candidates, Usage
from onmt_postens.decoder.conversation import Conversation
from onmt_postens.files.lines import one_line

#: Told how many more lines are done.
Progress = Callable[[int], object]


class ReplyStore(Protocol):
    """Keeps a server's replies one by one. Requests and replies are JSON values; threads may share it."""

    def find(self, request: Any) -> Any:
        """None unless its reply is saved."""

    def save(self, request: Any, reply: Any) -> None: ...


@dataclass(frozen=True)
class Chunk:
    """Consecutive source lines."""

    sources: Sequence[str]
    #: The lines of `-tgt`, when it is given.
    targets: Sequence[str] | None = None
    #: The number of the first, from 1, for messages.
    first_line: int = 1
    #: Set for a member with subword transforms of its own, when the whole source is in pieces already.
    skips_transforms: bool = False
    #: By position, the chats of which a source is the last user message.
    conversations: Mapping[int, Conversation] = field(default_factory=dict)
    #: For a member that is paid by the request: where this call's replies are kept, and what is told of each.
    replies: ReplyStore | None = None
    spend: Callable[[Usage], object] | None = None
    #: For the same: the numbers of the samples that are wanted, if not all.
    samples: Sequence[int] | None = None

    def conversation(self, position: int) -> Conversation:
        return self.conversations.get(position) or Conversation(self.sources[position])

    def filled_sources(self) -> dict[int, str]:
        """The sources that are not blank, each on one line, by their positions."""
        lines = enumerate(map(one_line, self.sources))
        return {position: source for position, source in lines if source}

    def seed(self, seed: int, random_stream: int) -> int:
        """By position, so that samples do not depend on which worker draws them."""
        return seed + 1_000_003 * random_stream + self.first_line - 1


class Member(Protocol):
    def translate(self, chunk: Chunk, progress: Progress) -> Candidates:
        """At least one candidate for every line, best first. A blank line gets an empty one."""

    def close(self) -> None:
        """Called once, after the last chunk."""


def empty_answer(member: str) -> list[Candidate]:
    """The answer to a blank line, which is certain."""
    return [Candidate("", member, log_prob=0.0, length=0, search_score=0.0)]
