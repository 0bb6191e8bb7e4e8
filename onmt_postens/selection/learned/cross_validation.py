"""Tries each family on held-out lines, and keeps the simplest that is not clearly beaten."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onmt_postens.selection.learned.examples import Example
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


def choose(examples: Sequence[Example], families: Sequence[str]) -> Choice:
    """`families` are names of `FAMILIES`, in its order."""
    documents = np.array([each.document for each in examples])
    folds = folds_of(documents.tolist())
    scores = _held_out_scores(examples, families, folds)
    labels = {
        name: np.array([each.label_of_best(own) for each, own in zip(examples, by_line, strict=True)])
        for name, by_line in scores.items()
    }
    links = {name: _links(examples, by_line, folds) for name, by_line in scores.items()}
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
    return Choice(kept, TrainingSet(examples).final_model(kept), trials, Gain(mean - luck, low - luck, high))


def _held_out_scores(
    examples: Sequence[Example], families: Sequence[str], folds: np.ndarray
) -> dict[str, list[np.ndarray]]:
    """By family, each line's scores from a model that never saw the line's document."""
    by_family: dict[str, dict[int, np.ndarray]] = {name: {} for name in families}
    for fold in np.unique(folds):
        training = TrainingSet([examples[number] for number in np.flatnonzero(folds != fold)])
        for name in families:
            model = FAMILIES[name](training)
            for number in np.flatnonzero(folds == fold).tolist():
                by_family[name][number] = model.judge(examples[number].line).scores
    return {name: [own[number] for number in range(len(examples))] for name, own in by_family.items()}


def folds_of(documents: Sequence[int]) -> np.ndarray:
    """Each line's fold. Where each line is a document, folds are blocks: neighbours are often related."""
    from sklearn.model_selection import GroupKFold  # Slow to import, and selecting never needs it.

    count = len(documents)
    if len(set(documents)) == count:
        return np.arange(count) * FOLDS // count
    folds = np.empty(count, int)
    splitter = GroupKFold(min(FOLDS, len(set(documents))))
    for fold, (_, held) in enumerate(splitter.split(documents, groups=documents)):
        folds[held] = fold
    return folds


def _standard_error(values: np.ndarray, documents: np.ndarray) -> float:
    """Of the mean over lines. Lines of one document may move together, which can only make it larger."""
    deviations = values - values.mean()
    _, groups = np.unique(documents, return_inverse=True)
    variances = [
        (sums**2).sum() * len(sums) / (len(sums) - 1)
        for sums in (deviations, np.bincount(groups, deviations))
    ]
    return float(np.sqrt(max(variances)) / len(values))


def _simplest_unbeaten(labels: Mapping[str, np.ndarray], documents: np.ndarray) -> str:
    leading = max(labels.values(), key=np.mean)
    return next(name for name, own in labels.items() if not _exceeds(leading - own, _CLEAR_LEAD, documents))


def _luck_of_the_choice(labels: Mapping[str, np.ndarray], documents: np.ndarray) -> float:
    """The winner's curse, by the bootstrap: how much a resample that keeps a family overstates its gain."""
    generator = np.random.default_rng(0)
    lines_of = [np.flatnonzero(documents == document) for document in np.unique(documents)]
    overstated = []
    for _ in range(_RESAMPLES):
        drawn = [lines_of[each] for each in generator.integers(len(lines_of), size=len(lines_of))]
        lines, copies = np.concatenate(drawn), np.repeat(np.arange(len(drawn)), list(map(len, drawn)))
        kept = _simplest_unbeaten({name: own[lines] for name, own in labels.items()}, copies)
        if kept != BEST_MEMBER:
            gains = labels[kept] - labels[BEST_MEMBER]
            overstated.append(gains[lines].mean() - gains.mean())
    return max(float(np.mean(overstated or [0])), 0.0)


def mean_gain(differences: np.ndarray, documents: np.ndarray) -> Gain:
    from scipy.special import stdtrit  # Slow to import, and selecting never needs it.

    mean = float(differences.mean())
    margin = float(stdtrit(len(set(documents)) - 1, 0.975)) * _standard_error(differences, documents)
    return Gain(mean, mean - margin, mean + margin)


def _exceeds(values: np.ndarray, errors: float, documents: np.ndarray) -> bool:
    """Whether the mean is so many standard errors above 0."""
    return bool(values.mean() > errors * _standard_error(values, documents) + 1e-12 * np.abs(values).max())


def _links(examples: Sequence[Example], scores: Sequence[np.ndarray], folds: np.ndarray) -> np.ndarray:
    """By line: how the scores and the labels vary together, beyond what the line and the member explain."""
    owners = np.concatenate([each.line.owners[each.rated] for each in examples])
    lines = np.repeat(np.arange(len(examples)), [each.rated.sum() for each in examples])
    # Each fold has a model of its own, which may favour other members.
    members_by_fold = owners * FOLDS + folds[lines]

    def unexplained(by_line: Sequence[np.ndarray]) -> np.ndarray:
        values = np.concatenate([own[each.rated] for each, own in zip(examples, by_line, strict=True)])
        for groups in (lines, members_by_fold):
            values = values - (np.bincount(groups, values) / np.maximum(np.bincount(groups), 1))[groups]
        # Scaled down on the lines where they differ most, so that a few such lines do not hide the rest.
        variances = np.bincount(lines, values**2) / np.bincount(lines)
        return values / np.sqrt(variances + (variances.mean() or 1))[lines]

    products = unexplained(scores) * unexplained([each.labels for each in examples])
    return np.bincount(lines, products) / np.bincount(lines)
