"""What every family of models offers. Each is a frozen dataclass, whose fields are what the file stores."""

import abc
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from onmt_postens.errors import InputError, first_few
from onmt_postens.selection.learned.evidence import Evidence, Features, Needs
from onmt_postens.selection.learned.forecast import Forecast

#: A feature counts as at most so many standard deviations, so that one odd value cannot decide a line.
MOST_DEVIATIONS = 6.0


class Judgement(NamedTuple):
    #: One for each candidate; higher is better.
    scores: np.ndarray
    #: Splits the difference between two candidates' scores into named parts.
    causes: Callable[[int, int], dict[str, float]]
    #: For fusion to aim at, if the model has one.
    forecast: Forecast | None = None

    @classmethod
    def of_parts(cls, parts: Features, forecast: Forecast | None = None) -> "Judgement":
        """Where each candidate's score is a sum of named parts."""
        return cls(
            sum(parts.values(), np.zeros(1)),
            lambda winner, other: {name: part[winner] - part[other] for name, part in parts.items()},
            forecast,
        )


class Model(abc.ABC):
    @abc.abstractmethod
    def judge(self, seen: Evidence) -> Judgement: ...

    @abc.abstractmethod
    def weights(self) -> np.ndarray:
        """Each member's vote in fusion. A member with none may be left out of a run."""

    @property
    def can_fuse(self) -> bool:
        """Whether fusion would aim where the model does."""
        return True

    def usual_spread(self, score: str) -> float | None:
        """How much one of `Evidence.scores` varied within the training lines, if its size matters."""
        return None

    def needs(self, offered: Needs) -> Needs:
        """What it reads of all that was offered while it was learned."""
        return Needs()


def refuse_unknown(features: Iterable[str], known: Collection[str]) -> None:
    if unknown := [name for name in features if name not in known]:
        raise InputError(
            f"the model uses {first_few(unknown)}, which cannot be computed; "
            "if the file was not edited, upgrade onmt_postens"
        )


def spreads(features: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, or 1 where it is only rounding."""
    deviations = features.std(axis=0)
    return np.where(deviations > 1e-9 * np.abs(features).max(axis=0, initial=1e-290), deviations, 1.0)


def stored(numbers: np.ndarray | Sequence[float]) -> tuple[float, ...]:
    """Six digits are plenty, and keep the file readable."""
    return tuple(float(f"{number:.6g}") for number in numbers)
