"""What a member is: source lines in, candidates for each line out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from onmt_postens.candidates import Candidate, Candidates
from onmt_postens.files.lines import one_line

#: Told how many more lines are done.
Progress = Callable[[int], object]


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
