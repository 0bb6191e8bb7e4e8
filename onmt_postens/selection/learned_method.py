"""From a user's settings to what learns and what selects, so that both see a line alike."""

import dataclasses
import logging
import os
from collections.abc import Sequence

from onmt_postens.errors import InputError
from onmt_postens.scorers.answers.finders import ANSWER_OPTIONS, answer_finder
from onmt_postens.selection.features import BagOfWords
from onmt_postens.selection.kernels.cosine import Cosine
from onmt_postens.selection.kernels.same_text import SameAnswer
from onmt_postens.selection.kernels.sentence import SentenceKernel
from onmt_postens.selection.kernels.utilities import Utility
from onmt_postens.selection.learned.evidence import Needs
from onmt_postens.selection.learned.observer import Observer
from onmt_postens.selection.learned.rivals import BestMember
from onmt_postens.selection.learned.selector import LearnedSelector
from onmt_postens.selection.learned.selector_file import Options, SelectorFile, Setting
from onmt_postens.selection.settings import SelectionSettings
from onmt_postens.selection.tokens import build_tokenizer
from onmt_postens.selection.votes import DEFAULT_TEMPERATURE, Votes, positive_number
from onmt_postens.spelling import spelled

#: The selection flags that `learn` takes.
LEARNING_OPTIONS = (
    "tokenizer",
    "pool_temperature",
    "skip_reasoning",
    "utility",
    "sentence_model",
    *ANSWER_OPTIONS,
)

log = logging.getLogger(__name__)


def learning_setting(settings: SelectionSettings, offered: Setting) -> tuple[Setting, Observer]:
    """`offered` is what the lines hold. The flags add to it."""
    settings = dataclasses.replace(settings, utility=settings.utilities())
    temperature = positive_number("pool_temperature", settings.pool_temperature, DEFAULT_TEMPERATURE)
    setting = dataclasses.replace(
        offered,
        needs=_with_models(offered.needs, settings),
        options=Options(settings.tokenizer, temperature, **settings.storable(ANSWER_OPTIONS)),
    )
    return setting, _observer("learn", setting, settings)


def learned_selector(settings: SelectionSettings) -> LearnedSelector:
    learned = settings.selector
    if not isinstance(learned, SelectorFile):
        raise InputError(
            f"selector: expected the path of a file from `onmt_postens learn`, found {learned!r:.40}"
        )
    settings = dataclasses.replace(settings, utility=settings.utilities())
    needs, offered = learned.setting.needs, _with_models(Needs(), settings)
    _require_the_same(learned.name, "utility", needs.utilities, offered.utilities)
    models = [[each.sentence_model] if each.sentence_model else [] for each in (needs, offered)]
    _require_the_same(learned.name, "sentence_model", *models)
    try:
        observer = _observer(learned.name, learned.setting, settings)
    except InputError as error:
        raise InputError(f"{learned.name}: {error}") from error
    if isinstance(learned.model, BestMember):
        log.info(
            "%s always chooses %s, its best member", learned.name, learned.setting.members[learned.model.best]
        )
    return LearnedSelector(learned, observer)


def _with_models(needs: Needs, settings: SelectionSettings) -> Needs:
    labels, model = tuple(each.label for each in settings.utilities()), settings.sentence_model
    return dataclasses.replace(
        needs, utility=labels or None, sentence_model=os.fspath(model) if model else None
    )


def _require_the_same(selector: str, option: str, needed: Sequence[str], given: Sequence[str]) -> None:
    learned_with = f"{selector} was learned with {' '.join(f'{spelled(option)} {each}' for each in needed)}"
    if needed and not given:
        raise InputError(f"{learned_with}; give that again")
    if given and not needed:
        log.warning("%s has no use for --%s", selector, option)
    elif sorted(map(_own_name, given)) != sorted(map(_own_name, needed)):
        raise InputError(f"{learned_with}, not with {' and '.join(given)}; give that, or learn again")


def _own_name(label: str) -> str:
    """A function's or a model's, wherever its file lies, after that of any scorer."""
    scorer, _, name = label.rpartition("=")
    return f"{scorer}={name.rstrip('/').rpartition('/')[2].rpartition(':')[2]}"


def _features(needs: Needs, settings: SelectionSettings) -> dict[str, Utility]:
    """By the name of each one's feature."""
    waiting, features = settings.utilities(), {}
    for number, label in enumerate(needs.utilities, 1):
        own = next(each for each in waiting if _own_name(each.label) == _own_name(label))
        waiting.remove(own)
        features["utility" if len(needs.utilities) == 1 else f"utility {number}, {label}"] = own
    return features


def _observer(name: str, setting: Setting, settings: SelectionSettings) -> Observer:
    needs, options = setting.needs, setting.options
    for_answers = options.for_answers()
    return Observer(
        name,
        setting.members,
        needs,
        Votes(None, options.pool_temperature),
        SameAnswer() if for_answers else Cosine(BagOfWords(build_tokenizer(options.tokenizer))),
        _features(needs, settings),
        SentenceKernel(settings.sentence_model, settings.device)
        if needs.sentence_model and settings.sentence_model
        else None,
        setting.dropped,
        answer_finder(for_answers) if for_answers else None,
    )
