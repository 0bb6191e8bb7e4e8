"""What a search over a model's tokens is given, and what it finds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Line:
    #: What the encoder reads. It is never cut by the search, and must not be empty.
    source: Sequence[str]
    #: For each source token, what -replace_unk writes for it, or "" if it is not to be copied.
    #: Their number sets the length cap, so an end mark that was added to the source has none.
    copies: Sequence[str]
    #: The given start of the output.
    prefix: Sequence[str] = ()


@dataclass(frozen=True)
class Hypothesis:
    #: Without the tags and the end mark.
    tokens: list[str]
    #: These three are `Candidate`'s `log_prob`, `length` and `search_score`.
    log_prob: float
    length: int
    score: float
    #: Whether the length cap ended it.
    is_cut: bool
    #: Whose it is, where several members are stacked.
    member: int = 0


#: For each batch, its lines' hypotheses under the lines' keys: member by member, and best first.
TokenSearch = Callable[[Mapping[int, Line]], Iterator[dict[int, list[Hypothesis]]]]
