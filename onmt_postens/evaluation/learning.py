"""A selector from lines that have references or scores."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from onmt_postens.evaluation.labels import Labels
from onmt_postens.evaluation.learning_lines import (
    LEAST_LINES,
    document_numbers,
    labelled_examples,
    observed_examples,
    offered_setting,
    teaches,
)
from onmt_postens.evaluation.member_choice import MemberChoice, ScoredPool, choose_members, kept_members
from onmt_postens.evaluation.references import LabelledPool
from onmt_postens.evaluation.seen_lines import line_digests
from onmt_postens.selection.learned.cross_validation import Choice, Trial, choose, folds_of
from onmt_postens.selection.learned.examples import Example
from onmt_postens.selection.learned.families import (
    BEST_MEMBER,
    FAMILIES,
    POST_COS_B,
    TrainingSet,
    families_for,
)
from onmt_postens.selection.learned.selector import pool_size
from onmt_postens.selection.learned.selector_file import SelectorFile
from onmt_postens.selection.learned_method import learning_setting
from onmt_postens.selection.settings import SelectionSettings
from onmt_postens.spelling import spelled

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Learning:
    selector: SelectorFile
    choice: Choice
    #: Those that it was learned on.
    examples: Sequence[Example]
    #: See `seen_lines`.
    line_digests: str
    #: Only where some were to be kept.
    members: MemberChoice | None = None


def learn(
    pool: LabelledPool, labels: Labels, selection: SelectionSettings, keep: int | None = None
) -> Learning:
    """Of `selection`, it uses what decides how a line is read: see `learning_setting`."""
    if keep is None:
        return _learn(pool, labels, selection)
    scored = ScoredPool(pool, labels.scores)
    kept = scored.of_members(kept_members(scored, keep, can_rerank=True))
    learning = _learn(kept.pool, dataclasses.replace(labels, scores=kept.scores), selection)
    trials = learning.choice.trials
    # Where the best member was kept, the question is still what more members would bring.
    leading = max(
        (name for name in trials if name != BEST_MEMBER),
        key=lambda name: trials[name].score,
        default=POST_COS_B,
    )
    family = leading if learning.choice.family == BEST_MEMBER else learning.choice.family
    folds = folds_of(document_numbers(pool))
    members = choose_members(scored, keep, folds, family, _HeldOut(labels, selection, family).scores)
    setting = dataclasses.replace(learning.selector.setting, dropped=members.dropped)
    return dataclasses.replace(
        learning, selector=SelectorFile(setting, learning.selector.model), members=members
    )


class _HeldOut:
    """One family's scores on held-out lines, for any members."""

    def __init__(self, labels: Labels, selection: SelectionSettings, family: str) -> None:
        self._labels, self._selection, self._family = labels, selection, family

    def scores(self, scored: ScoredPool, is_held_out: np.ndarray) -> list[float]:
        _, observer = learning_setting(self._selection, offered_setting(scored.pool))
        labels = dataclasses.replace(self._labels, scores=scored.scores)
        examples = list(observed_examples(scored.pool, labels, observer))
        training = list(filter(teaches, filter(None, itertools.compress(examples, ~is_held_out))))
        # One member's lone outputs leave nothing to learn, or to choose.
        model = FAMILIES[self._family](TrainingSet(training)) if len(training) >= LEAST_LINES // 2 else None
        return [
            each.label_of_best(model.judge(each.line).scores if model else np.zeros(len(each.labels)))
            if each and each.rated.any()
            else np.nan
            for each in itertools.compress(examples, is_held_out)
        ]


def _learn(pool: LabelledPool, labels: Labels, selection: SelectionSettings) -> Learning:
    setting, observer = learning_setting(selection, offered_setting(pool))
    examples = labelled_examples(pool, labels, observer)
    families = families_for(has_answers=bool(observer.find), has_references=bool(labels.references))
    choice = choose(examples, families if labels.belong_to_the_lines else [BEST_MEMBER])
    if not labels.references:
        _warn_of_odd_scores(choice, choice.trials[families[1]], labels)
    setting = dataclasses.replace(
        setting,
        needs=choice.model.needs(setting.needs),
        pool_size=pool_size([each.line for each in examples]),
    )
    return Learning(SelectorFile(setting, choice.model), choice, examples, line_digests(pool))


def _warn_of_odd_scores(choice: Choice, majority: Trial, labels: Labels) -> None:
    if majority.opposes_labels:
        advice = f"if they count errors, add {spelled('lower_is_better', True)}"
        log.warning(
            "by these scores, outputs are worse the more the members agree on them, which is rare; %s",
            advice if labels.sign > 0 else "is lower really better?",
        )
    elif not any(trial.follows_labels for name, trial in choice.trials.items() if name != BEST_MEMBER):
        log.warning("nothing but the member predicts these scores; check their order, or rate more lines")
