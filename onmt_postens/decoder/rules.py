"""What a search may write, and how it ranks and ends: by the host's rules, or by transformers'."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    """Words are given by their ids."""

    start: int
    end: int
    banned: tuple[int, ...]
    #: The end mark is banned until there are so many words.
    min_length: int
    #: An output's score is its log-probability over this, of its length with the end mark.
    length_divisor: Callable[[int], float]
    #: `generate`'s option, or None for the host's search. Only the former follows the fields below.
    early_stopping: bool | str | None = None
    #: Written at no cost, as the first word and at the length cap.
    forced_first: int | None = None
    forced_last: int | None = None
    #: No run of so many words comes twice. The start mark counts as a word.
    blocked_ngram: int = 0
    #: Whether a beam search ranks by the probabilities among the words that are allowed.
    renormalises: bool = False

    def special_words(self) -> list[int]:
        """Those that an output layer must always compute."""
        words = [self.end, self.forced_first, self.forced_last, *self.banned]
        return [word for word in words if word is not None]
