"""From a user's settings to a selector, refusing by name what the method cannot use."""

import dataclasses
import difflib
import logging
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.files.weights import WeightsFile
from onmt_postens.scorers.answers.finders import ANSWER_OPTIONS, answer_finder
from onmt_postens.selection.constraints import CONSTRAINT_OPTIONS, Constraints
from onmt_postens.selection.fusible import FusibleSelector
from onmt_postens.selection.fusion.fuser import Fuser
from onmt_postens.selection.fusion.search import FusionSettings
from onmt_postens.selection.kernels.utilities import given_scores
from onmt_postens.selection.learned.selector import LEARNED, LearnedSelector
from onmt_postens.selection.learned.selector_file import SelectorFile
from onmt_postens.selection.methods import DEFAULT_FOR_ANSWERS, DEFAULT_METHOD, METHODS, f_beta
from onmt_postens.selection.selector import Selector
from onmt_postens.selection.settings import FUSION_OPTIONS, OPTIONS, SelectionSettings
from onmt_postens.selection.votes import number_between
from onmt_postens.spelling import spelled

#: The options that a weights file records. None of them names a file or code.
RECORDED_OPTIONS = ("tokenizer", "kappa", "f_beta", "pool_temperature", *ANSWER_OPTIONS)

log = logging.getLogger(__name__)


def build_selector(settings: SelectionSettings) -> Selector:
    """A selector for any number of calls."""
    settings = _with_fitted_options(resolved(settings))
    name = str(settings.method)
    if settings.answer_option and settings.fuse:
        raise InputError(
            f"{spelled('fuse', True)} would splice answers apart from their texts; "
            f"drop it or {spelled(settings.answer_option)}"
        )
    if settings.fuse and name != LEARNED and given_scores(settings.utility):
        raise InputError(f"{spelled('fuse', True)} writes new text, which has no given score; leave it out")
    settings = _without_unused(settings)
    if remedy := METHODS[name].remedy(settings):
        raise InputError(f"{name} cannot run yet: {remedy}")
    selector = METHODS[name].build(settings)
    if settings.answer_option:
        selector.vote_on_answers(answer_finder(settings.given()), spelled(settings.answer_option))
    if limits := {
        option: value for option, value in settings.given().items() if option in CONSTRAINT_OPTIONS
    }:
        selector.constraints = Constraints(**limits)
    if not settings.fuse:
        return selector
    if isinstance(selector, LearnedSelector) and not selector.learned.model.can_fuse:
        log.warning(
            f"{spelled('fuse', True)} does nothing here: %s has no word chances to aim at, "
            "and the members' votes would undo what it learned",
            selector.learned.name,
        )
        return selector
    assert isinstance(selector, FusibleSelector)
    return Fuser(selector, _fusion_settings(settings))


def _without_unused(settings: SelectionSettings) -> SelectionSettings:
    usable = METHODS[str(settings.method)].options
    if settings.fuse and "fuse" in usable:
        usable += FUSION_OPTIONS
    if settings.method == LEARNED and learned_answers(settings):
        usable += tuple(ANSWER_OPTIONS)
    unused: dict[str, Any] = {option: None for option in settings.given() if option not in usable}
    for option in settings.demanded():
        if option in unused:
            refuse_unused(str(settings.method), option)
    return dataclasses.replace(settings, **unused)


def _fusion_settings(settings: SelectionSettings) -> FusionSettings:
    beta = None if settings.f_beta is None else f_beta(settings, 1.0)
    least_gain = None if settings.min_gain is None else number_between("min_gain", settings.min_gain, 0, 100)
    return FusionSettings(beta, least_gain)


def resolved(settings: SelectionSettings) -> SelectionSettings:
    """With its files read, and the method named: the one given, or else the one that the options imply."""
    settings = settings.with_files_read()
    fitted_for = _fitted_method(settings)
    if settings.method is not None:
        method = canonical_method(settings.method)
    elif settings.selector is not None:
        method = LEARNED
    elif settings.utility is not None or settings.similarity is not None:
        method = "PostCustom"
    else:
        method = fitted_for or (DEFAULT_FOR_ANSWERS if settings.answer_option else DEFAULT_METHOD)
    return dataclasses.replace(settings, method=method)


def canonical_method(name: str) -> str:
    """The paper's spelling of a method's name, which may come in any letter case."""
    spellings = {method.lower(): method for method in METHODS}
    key = str(name).strip().lower()
    if key in spellings:
        return spellings[key]
    if key in ("enssum", "ensmul"):
        raise InputError(f"{name} works during decoding and selects nothing: use --runtime_ensemble {name}")
    close = difflib.get_close_matches(key, spellings, n=1)
    hint = f" (did you mean {spellings[close[0]]}?)" if close else ""
    raise InputError(f"unknown method {name!r}{hint}; the methods are {', '.join(METHODS)}")


def refuse_unused(method: str, option: str) -> None:
    """Raise InputError unless `method` can use the option."""
    if option not in METHODS[method].options:
        users = [name for name, entry in METHODS.items() if option in entry.options]
        given = spelled(option, True if OPTIONS[option].kind is bool else None)
        if not users:
            raise InputError(
                f"{given} has no effect without {spelled('fuse', True)}; add that, or leave it out"
            )
        if option in FUSION_OPTIONS and "fuse" in METHODS[method].options:
            users.append(spelled("fuse", True))
        raise InputError(f"{given} has no effect on {method}; leave it out, or use {' or '.join(users)}")


def warn_if_too_few(settings: SelectionSettings, candidates: int) -> None:
    if candidates == 1 and settings.method != LEARNED:
        log.warning("with one candidate a line there is nothing to select from; give three or more")


def _fitted_method(settings: SelectionSettings) -> str | None:
    """The method that the weights file names, after checking what else it records."""
    fitted = settings.weights
    if not isinstance(fitted, WeightsFile):
        return None
    try:
        if unknown := [option for option in fitted.options if option not in RECORDED_OPTIONS]:
            raise InputError(f'"options" holds {unknown[0]!r}; it may hold {", ".join(RECORDED_OPTIONS)}')
        return canonical_method(fitted.method) if fitted.method else None
    except InputError as error:
        raise InputError(f"{settings.weights_source}: {error}") from None


def learned_answers(settings: SelectionSettings) -> dict[str, Any]:
    return (
        settings.selector.setting.options.for_answers() if isinstance(settings.selector, SelectorFile) else {}
    )


def _with_fitted_options(settings: SelectionSettings) -> SelectionSettings:
    """A fitted file's options are the defaults, for the method that it was fitted for."""
    if settings.method == LEARNED and not settings.answer_option:
        return dataclasses.replace(settings, **learned_answers(settings))
    fitted_for = _fitted_method(settings)
    if not fitted_for or not isinstance(settings.weights, WeightsFile):
        return settings
    if fitted_for != settings.method:
        log.warning(
            "%s was fitted for %s; it may suit other methods less well", settings.weights_source, fitted_for
        )
        return settings
    recorded = dict(settings.weights.options)
    if settings.answer_option:  # Either flag replaces the other.
        recorded |= dict.fromkeys(ANSWER_OPTIONS)
    return dataclasses.replace(settings, **(recorded | settings.given()))
