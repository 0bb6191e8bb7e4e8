"""A selector from lines that have references or scores."""

import dataclasses
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from onmt_postens.evaluation.labels import Labels
from onmt_postens.evaluation.learning_lines import labelled_examples, offered_setting
from onmt_postens.evaluation.references import LabelledPool
from onmt_postens.selection.learned.cross_validation import Choice, choose
from onmt_postens.selection.learned.examples import Example
from onmt_postens.selection.learned.families import BEST_MEMBER, FAMILIES, POST_COS_B, WORD_FAMILIES
from onmt_postens.selection.learned.selector import pool_size
from onmt_postens.selection.learned.selector_file import SelectorFile
from onmt_postens.selection.learned_method import learning_setting
from onmt_postens.selection.settings import SelectionSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Learning:
    selector: SelectorFile
    choice: Choice
    #: Those that it was learned on.
    examples: Sequence[Example]


def learn(pool: LabelledPool, labels: Labels, selection: SelectionSettings) -> Learning:
    """Of `selection`, it uses what decides how a line is read: see `learning_setting`."""
    setting, observer = learning_setting(selection, offered_setting(pool))
    examples = labelled_examples(pool, labels, observer, setting.options.skip_reasoning)
    families = [name for name in FAMILIES if labels.references or name not in WORD_FAMILIES]
    choice = choose(examples, families if labels.belong_to_the_lines else [BEST_MEMBER])
    if not labels.references:
        _warn_of_odd_scores(choice, labels)
    setting = dataclasses.replace(
        setting,
        needs=choice.model.needs(setting.needs),
        pool_size=pool_size([each.line for each in examples]),
    )
    return Learning(SelectorFile(setting, choice.model), choice, examples)


def _warn_of_odd_scores(choice: Choice, labels: Labels) -> None:
    if choice.trials[POST_COS_B].opposes_labels:
        log.warning(
            "by these scores, outputs are worse the more the members agree on them, which is rare; %s",
            "if they count errors, add --lower_is_better" if labels.sign > 0 else "is lower really better?",
        )
    elif not any(trial.follows_labels for name, trial in choice.trials.items() if name != BEST_MEMBER):
        log.warning("nothing but the member predicts these scores; check their order, or rate more lines")
