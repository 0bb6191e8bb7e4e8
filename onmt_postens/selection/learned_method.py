"""From a user's settings to what learns and what selects, so that both see a line alike."""

import dataclasses
import logging
import os
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.scorers.answers.finders import ANSWER_OPTIONS, answer_finder
from onmt_postens.selection.features import BagOfWords
from onmt_postens.selection.kernels.cosine import Cosine
from onmt_postens.selection.kernels.custom import UtilityKernel, load_utility
from onmt_postens.selection.kernels.same_text import SameAnswer
from onmt_postens.selection.kernels.sentence import SentenceKernel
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
    settings, names = _with_utility_loaded(settings)
    temperature = positive_number("pool_temperature", settings.pool_temperature, DEFAULT_TEMPERATURE)
    setting = dataclasses.replace(
        offered,
        needs=dataclasses.replace(offered.needs, **names),
        options=Options(settings.tokenizer, temperature, **settings.storable(ANSWER_OPTIONS)),
    )
    return setting, _observer("learn", setting, settings)


def learned_selector(settings: SelectionSettings) -> LearnedSelector:
    learned = settings.selector
    if not isinstance(learned, SelectorFile):
        raise InputError(
            f"selector: expected the path of a file from `onmt_postens learn`, found {learned!r:.40}"
        )
    settings, names = _with_utility_loaded(settings)
    for option, given in names.items():
        needed = getattr(learned.setting.needs, option)
        if needed and not given:
            raise InputError(f"{learned.name} was learned with {spelled(option)} {needed}; give that again")
        if given and not needed:
            log.warning("%s has no use for --%s", learned.name, option)
        elif given and _last_part(given) != _last_part(needed):
            raise InputError(
                f"{learned.name} was learned with {spelled(option)} {needed}, not with {given}; "
                "give that, or learn again"
            )
    try:
        observer = _observer(learned.name, learned.setting, settings)
    except InputError as error:
        raise InputError(f"{learned.name}: {error}") from error
    if isinstance(learned.model, BestMember):
        log.info(
            "%s always chooses %s, its best member", learned.name, learned.setting.members[learned.model.best]
        )
    return LearnedSelector(learned, observer)


def _with_utility_loaded(settings: SelectionSettings) -> tuple[SelectionSettings, dict[str, Any]]:
    """Also gives the names that a selector's `Needs` keep of the utility and the sentence model."""
    utility = None if settings.utility is None else load_utility(settings.utility)
    model = settings.sentence_model
    names = {"utility": utility and utility.label, "sentence_model": model and os.fspath(model)}
    return dataclasses.replace(settings, utility=utility), names


def _last_part(name: str) -> str:
    """A function's or a model's own name, wherever its file lies."""
    return name.rstrip("/").rpartition("/")[2].rpartition(":")[2]


def _observer(name: str, setting: Setting, settings: SelectionSettings) -> Observer:
    needs, options = setting.needs, setting.options
    for_answers = options.for_answers()
    return Observer(
        name,
        setting.members,
        needs,
        Votes(None, options.pool_temperature),
        SameAnswer() if for_answers else Cosine(BagOfWords(build_tokenizer(options.tokenizer))),
        UtilityKernel(settings.utility) if needs.utility and settings.utility else None,
        SentenceKernel(settings.sentence_model, settings.device)
        if needs.sentence_model and settings.sentence_model
        else None,
        setting.dropped,
        answer_finder(for_answers) if for_answers else None,
    )
