"""Tries each family on held-out lines, and keeps the simplest that is not clearly beaten."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onmt_postens.scorers.texts import Texts
from onmt_postens.selection.learned.examples import Examples, rated_lines, rated_owners
from onmt_postens.selection.learned.families import BEST_MEMBER, FAMILIES, TrainingSet
from onmt_postens.selection.learned.model import Model

FOLDS = 5
_RESAMPLES = 400
#: In standard errors: a lead that clearly beats a simpler family, and a link with the labels that is no luck.
_CLEAR_LEAD, _CLEAR_LINK = 1.0, 2.0


class Gain(NamedTuple):
    """A mean over lines, and its 95% interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Trial:
    """One family, by its held-out lines."""

    #: The mean label of what it selects.
    score: float
    #: Over the best member, which is chosen without the held-out lines too.
    gain: Gain
    #: Whether its scores say more of the labels than the members' names do.
    follows_labels: bool
    #: Whether they clearly run against the labels.
    opposes_labels: bool


@dataclass(frozen=True)
class Choice:
    family: str
    #: Fitted on all the lines.
    model: Model
    trials: dict[str, Trial]
    #: On new lines: the kept family's gain, less what it owes to having been chosen for it.
    expected_gain: Gain


def choose(parts: Sequence[Examples], families: Sequence[str]) -> Choice:
    """`families` are names of `FAMILIES`, in its order. Documents are numbered from 0, without gaps."""
    documents = np.concatenate([each.documents for each in parts])
    scores = _held_out_scores(parts, families)
    labels = {
        name: np.concatenate([each.labels_of_best(own) for each, own in zip(parts, by_part, strict=True)])
        for name, by_part in scores.items()
    }
    links = {name: _links(parts, by_part) for name, by_part in scores.items()}
    trials = {
        name: Trial(
            float(labels[name].mean()),
            mean_gain(labels[name] - labels[BEST_MEMBER], documents),
            _exceeds(links[name], _CLEAR_LINK, documents),
            _exceeds(-links[name], _CLEAR_LINK, documents),
        )
        for name in families
    }
    # Among several families, one may lead by luck alone. The link tests every candidate, and so is surer.
    eligible = [name for name in families if name == BEST_MEMBER or trials[name].follows_labels]
    rivals = {name: labels[name] for name in eligible}
    kept = _simplest_unbeaten(rivals, documents)
    mean, low, high = trials[kept].gain
    luck = 0.0 if kept == BEST_MEMBER else _luck_of_the_choice(rivals, documents)
    return Choice(kept, TrainingSet(parts).final_model(kept), trials, Gain(mean - luck, low - luck, high))


def _held_out_scores(parts: Sequence[Examples], families: Sequence[str]) -> dict[str, list[np.ndarray]]:
    """By family, each part's scores from a model that never saw its documents."""
    by_family: dict[str, dict[int, np.ndarray]] = {name: {} for name in families}
    for fold in {each.fold for each in parts}:
        training = TrainingSet([each for each in parts if each.fold != fold])
        for name, own in by_family.items():
            model = FAMILIES[name](training)
            own |= {at: model.judge(each.seen).scores for at, each in enumerate(parts) if each.fold == fold}
    return {name: [own[at] for at in range(len(parts))] for name, own in by_family.items()}


def folds_of(documents: Sequence[int]) -> np.ndarray:
    """Each line's fold. Where each line is a document, folds are blocks: neighbours are often related."""
    _, numbers, sizes = np.unique(documents, return_inverse=True, return_counts=True)
    if len(sizes) == len(documents):
        return np.arange(len(documents)) * FOLDS // len(documents)
    folds, lines = np.empty_like(sizes), np.zeros(FOLDS, int)
    for document in sizes.argsort(kind="stable")[::-1]:  # The longest one left joins the smallest fold.
        folds[document] = lines.argmin()
        lines[folds[document]] += sizes[document]
    return folds[numbers]


def _standard_error(values: np.ndarray, documents: np.ndarray) -> float:
    """Of the mean over lines. Lines of one document may move together, which can only make it larger."""
    deviations = values - values.mean()
    variances = [
        (sums**2).sum() * len(sums) / (len(sums) - 1)
        for sums in (deviations, np.bincount(documents, deviations))
    ]
    return float(np.sqrt(max(variances)) / len(values))


def _simplest_unbeaten(labels: Mapping[str, np.ndarray], documents: np.ndarray) -> str:
    leading = max(labels.values(), key=np.mean)
    return next(name for name, own in labels.items() if not _exceeds(leading - own, _CLEAR_LEAD, documents))


def _luck_of_the_choice(labels: Mapping[str, np.ndarray], documents: np.ndarray) -> float:
    """The winner's curse, by the bootstrap: how much a resample that keeps a family overstates its gain."""
    generator = np.random.default_rng(0)
    lines_of = Texts(documents.argsort(kind="stable"), np.bincount(documents))
    count, overstated = len(lines_of.lengths), []
    for _ in range(_RESAMPLES):
        drawn = lines_of.take(generator.integers(count, size=count))
        lines, copies = drawn.words, np.arange(count).repeat(drawn.lengths)
        kept = _simplest_unbeaten({name: own[lines] for name, own in labels.items()}, copies)
        if kept != BEST_MEMBER:
            gains = labels[kept] - labels[BEST_MEMBER]
            overstated.append(gains[lines].mean() - gains.mean())
    return max(float(np.mean(overstated or [0])), 0.0)


def mean_gain(differences: np.ndarray, documents: np.ndarray) -> Gain:
    from scipy.special import stdtrit  # Slow to import, and selecting never needs it.

    mean, documents = float(differences.mean()), np.unique(documents, return_inverse=True)[1]
    margin = float(stdtrit(documents.max(), 0.975)) * _standard_error(differences, documents)
    return Gain(mean, mean - margin, mean + margin)


def _exceeds(values: np.ndarray, errors: float, documents: np.ndarray) -> bool:
    """Whether the mean is so many standard errors above 0."""
    return bool(values.mean() > errors * _standard_error(values, documents) + 1e-12 * np.abs(values).max())


def _links(parts: Sequence[Examples], scores: Sequence[np.ndarray]) -> np.ndarray:
    """By line: how the scores and the labels vary together, beyond what the line and the member explain."""
    lines = rated_lines(parts)
    # Each fold has a model of its own, which may favour other members.
    folds = np.repeat([each.fold for each in parts], [each.rated.sum() for each in parts])
    groups = rated_owners(parts) * FOLDS + folds

    def unexplained(by_part: Sequence[np.ndarray]) -> np.ndarray:
        values = lines.centred(
            np.concatenate([own[each.rated] for each, own in zip(parts, by_part, strict=True)])
        )
        values -= (np.bincount(groups, values) / np.maximum(np.bincount(groups), 1))[groups]
        # Scaled down on the lines where they differ most, so that a few such lines do not hide the rest.
        variances = lines.means(values**2)
        return values / np.sqrt(variances + (variances.mean() or 1))[lines.of]

    return lines.means(unexplained(scores) * unexplained([each.labels for each in parts]))
