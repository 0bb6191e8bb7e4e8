"""What members write and selectors pick."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from onmt_postens.errors import InputError

#: The values of `Candidate.finish_reason`.
CUT_OFF, REFUSED = "length", "refusal"
#: The option that gives bare texts each of these fields of `Candidate`.
SCORE_FIELDS = {"log_prob": "log_probs", "lm_score": "lm_scores"}


@dataclass(frozen=True, slots=True)
class Candidate:
    """One member's output for one source line."""

    text: str
    member: str = ""
    #: The member's summed natural-log probability of the text, free of any search penalty.
    log_prob: float | None = None
    #: Place in the member's own n-best list, from 0.
    rank: int = 0
    #: How many tokens `log_prob` sums over, the end mark included.
    length: int | None = None
    #: What the member's search ranked it by: `log_prob` after the length and coverage penalties.
    search_score: float | None = None
    #: A language model's log-probability of the text, for LMRank.
    lm_score: float | None = None
    #: Whether it was drawn at random, so that its probability has counted already.
    sampled: bool = False
    #: Others' scores of the text by name, such as a quality estimator's, for a learned selector.
    outside_scores: Mapping[str, float] | None = field(default=None, hash=False)
    #: Why the text is not a finished one: "length" at the limit of tokens, or "refusal".
    finish_reason: str | None = None
    #: Its member's vote, where a members file gave one. A selector's own `weights` come first.
    weight: float | None = None
    #: What its reply took, as a language model counted it, even if the reply was saved or shared.
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    #: The record or the object that it was read from, if that has more to it, for `--utility given`.
    fields: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)


def token_count_or_none(value: Any) -> int | None:
    return value if type(value) is int and value >= 0 else None


@dataclass(frozen=True, slots=True)
class Usage:
    """What some candidates cost. Tokens that no model counted are left out."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0

    @classmethod
    def of(cls, candidates: Sequence[Candidate]) -> "Usage":
        return cls(
            len(candidates),
            sum(each.prompt_tokens or 0 for each in candidates),
            sum(each.completion_tokens or 0 for each in candidates),
        )

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
        )


@dataclass(frozen=True, slots=True)
class Selection:
    """A selector's answer for one line."""

    text: str
    #: The winner's position among the candidates.
    index: int
    #: One score a candidate, in the candidates' order; higher is better.
    scores: tuple[float, ...]
    #: The winner's mean bag-of-words cosine with the other candidates, from 0 to 1; None if it is alone.
    #: In a vote on answers, the share of the votes that went to the winner's answer.
    agreement: float | None = None
    #: The positions of the candidates that a fused `text` was cut from, the winner first; else empty.
    pieces: tuple[int, ...] = ()
    #: A fused text that the members found too unlikely, so that `text` is the winner's own.
    vetoed: str | None = None
    #: Under a learned selector: the position of the best candidate with another text, if there is one.
    runner_up: int | None = None
    #: What put the winner ahead of it: (cause, amount), the largest first. They sum to its lead in `scores`.
    reasons: tuple[tuple[str, float], ...] = ()
    #: In a vote on answers: what was found in each candidate, None where nothing was. Else empty.
    answers: tuple[str | None, ...] = ()

    @property
    def answer(self) -> str | None:
        """The winner's answer, if answers were looked for and it has one."""
        return self.answers[self.index] if self.answers else None

    @property
    def fused(self) -> bool:
        """Whether `text` is a new one, which no member wrote."""
        return bool(self.pieces)


#: Each line's candidates, in the lines' order.
Candidates = list[list[Candidate]]


def source_list(lines: Iterable[str]) -> list[str]:
    """A caller's source lines, checked."""
    sources = None if isinstance(lines, str | bytes) or not isinstance(lines, Iterable) else list(lines)
    if sources is None or not all(isinstance(line, str) for line in sources):
        raise InputError("expected a list of source lines, each a string.")
    return sources


def member_order(lines: Iterable[Iterable[Candidate]]) -> list[str]:
    """The members' names, in the order of their first candidates."""
    return list(dict.fromkeys(each.member for line in lines for each in line if each.member))
