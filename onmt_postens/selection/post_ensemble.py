"""Post-ensemble (Kobayashi 2018, Algorithm 1): keep the candidate most similar to all the candidates."""

import math
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.selection.agreement import from_cosine_sums, mean_cosines
from onmt_postens.selection.base import Batch, Selector
from onmt_postens.selection.kernels.features import BagOfWords, Features
from onmt_postens.selection.tokens import Tokenizer, default_tokens
from onmt_postens.selection.votes import Votes

DEFAULT_KAPPA = 0.69
KAPPA_RULES = ("paper", "banerjee")


class Kernel:
    """A similarity between candidates."""

    def matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        """For each line, the similarity of candidate i to candidate j, which stands in for the reference."""
        raise NotImplementedError

    def density(self, batch: Batch, votes: np.ndarray | None) -> np.ndarray:
        """Each candidate's mean similarity to those on its line, or a rising function of that.

        `votes` weigh the mean, as `Votes.shares` gives them.
        """
        votes = 1 / batch.sizes[batch.line_of] if votes is None else votes
        lines = zip(self.matrices(batch), batch.spans(), strict=True)
        return np.concatenate([matrix @ votes[start:stop] for matrix, (start, stop) in lines])


class PostEnsemble(Selector):
    """Algorithm 1 with any kernel and any votes. A candidate with no vote wins only if no other can."""

    def __init__(
        self, name: str, kernel: Kernel, votes: Votes | None = None, tokenizer: Tokenizer = default_tokens
    ) -> None:
        super().__init__(name)
        self.kernel, self.votes, self._tokenizer = kernel, votes or Votes(), tokenizer
        self.needs_names = self.votes.needs_names

    def check_members(self, names: Sequence[str]) -> None:
        self.votes.check_members(names)

    def score(self, batch: Batch) -> np.ndarray:
        votes = self.votes.shares(batch)
        density = self.kernel.density(batch, votes)
        return density if votes is None else np.where(votes > 0, density, -np.inf)

    def agreements(self, batch: Batch, scores: np.ndarray, best: np.ndarray) -> list[float | None]:
        votes = self.votes.shares(batch)
        if votes is None and isinstance(self.kernel, Cosine) and isinstance(self.kernel.features, BagOfWords):
            return from_cosine_sums(batch, scores[best] * batch.sizes)
        return mean_cosines(batch, best, votes, self._tokenizer)


class Cosine(Kernel):
    """The cosine kernel. With equal votes time is linear: one dot product with the summed unit vectors."""

    def __init__(self, features: Features) -> None:
        self.features = features

    def matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        return (cosines for cosines, _ in self.features.cosines(batch))

    def density(self, batch: Batch, votes: np.ndarray | None) -> np.ndarray:
        if votes is not None:
            return super().density(batch, votes)
        return self.features.cosine_sums(batch) / batch.sizes[batch.line_of]


class SameText(Kernel):
    """1 between equal texts and 0 between others: MajVote, for members that have weights."""

    def matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        numbers: dict[str, int] = {}
        spellings = (" ".join(unicodedata.normalize("NFC", text).split()) for text in batch.texts)
        kinds = np.array([numbers.setdefault(spelling, len(numbers)) for spelling in spellings])
        return (1.0 * (kinds[start:stop, None] == kinds[start:stop]) for start, stop in batch.spans())


class VonMisesFisher(Kernel):
    """The kernel of Eq. 5. Time is quadratic in the candidates.

    The score is the log of the mean of exp(kappa (cos - 1)) over the *other* candidates: a candidate's own
    term is the same for all, and would swamp the rest at a large kappa. A kappa below 1 also divides the
    score, so that a tiny one cannot shrink every difference to a tie. Under unequal votes the own
    term differs, and is counted.
    """

    def __init__(self, features: Features, kappa: float | str) -> None:
        self._features, self._kappa = features, kappa

    def matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        for cosines, dimension in self._features.cosines(batch):
            kappa = self._kappa_for(cosines, dimension)
            yield _less_one(cosines, kappa) / min(kappa, 1)

    def density(self, batch: Batch, votes: np.ndarray | None) -> np.ndarray:
        lines = zip(self._features.cosines(batch), batch.spans(), strict=True)
        return np.concatenate(
            [self._line(*line, None if votes is None else votes[start:stop]) for line, (start, stop) in lines]
        )

    def _kappa_for(self, cosines: np.ndarray, dimension: int) -> float:
        if not isinstance(self._kappa, str):
            return self._kappa
        from onmt_postens.selection.kernels.vmf import kappa_by_rule

        return kappa_by_rule(self._kappa, cosines, dimension)

    def _line(self, cosines: np.ndarray, dimension: int, votes: np.ndarray | None) -> np.ndarray:
        count = len(cosines)
        if count == 1:
            return np.zeros(1)
        kappa = self._kappa_for(cosines, dimension)
        if votes is not None and np.ptp(votes) > 1e-12:
            return np.log1p(np.maximum(_less_one(cosines, kappa) @ votes, 1e-16 - 1)) / min(kappa, 1)
        # Row by row without the diagonal: in flat order, it is every (count + 1)th value.
        others = cosines.ravel()[1:].reshape(count - 1, count + 1)[:, :-1].reshape(count, count - 1) - 1
        others[others > -1e-13] = 0  # A large kappa must not turn rounding into a difference between equals.
        nearest = others.max(axis=1)
        spread = np.log1p(np.expm1(kappa * (others - nearest[:, None])).sum(axis=1) / (count - 1))
        return (kappa * nearest + spread) / min(kappa, 1)


def _less_one(cosines: np.ndarray, kappa: float) -> np.ndarray:
    """The kernel's values less 1, which keeps their differences at a tiny kappa."""
    return np.expm1(kappa * np.where(cosines > 1 - 1e-13, 0, cosines - 1))


def parse_kappa(value: float | str | None) -> float | str:
    """A positive number, or the name of a rule."""
    if value is None:
        return DEFAULT_KAPPA
    if isinstance(value, str) and value.lower() in KAPPA_RULES:
        return value.lower()
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 < number < math.inf:
        raise InputError(f"--kappa: found {value!r}; expected a number above 0, {' or '.join(KAPPA_RULES)}")
    # Beyond these the arithmetic would overflow, and the ranking has long stopped changing.
    return min(max(number, 1e-100), 1e100)
