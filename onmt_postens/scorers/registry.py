"""The scorers, by the names that `--metric` and `--utility` take."""

from collections.abc import Mapping
from typing import Any

from onmt_postens.errors import UsageError
from onmt_postens.options import Option
from onmt_postens.scorers.accuracy import Accuracy
from onmt_postens.scorers.bleu import Bleu
from onmt_postens.scorers.chrf import Chrf, ChrfPlusPlus
from onmt_postens.scorers.judge import Judge
from onmt_postens.scorers.models import BertScore, Classifier, Comet, Likelihood
from onmt_postens.scorers.rouge import RougeMean
from onmt_postens.scorers.scorer import Scorer
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.scorers.translation import Ter
from onmt_postens.scorers.wer import Wer
from onmt_postens.spelling import spelled

SCORERS: dict[str, type[Scorer]] = {
    scorer.name: scorer
    for scorer in (
        RougeMean,
        Bleu,
        Chrf,
        ChrfPlusPlus,
        Ter,
        Wer,
        Accuracy,
        BertScore,
        Comet,
        Likelihood,
        Classifier,
        Judge,
    )
}
#: It is in most tables, with three columns and the paper's test, and leads unless another is named.
ROUGE = RougeMean.name


def spellings() -> str:
    """For help and for messages."""
    return ", ".join(map(_spelling, SCORERS.values()))


def switches() -> list[str]:
    return [name for name, scorer in SCORERS.items() if scorer.has_switch]


def scorer_options() -> dict[str, Option]:
    return {name: option for scorer in SCORERS.values() for name, option in scorer.options.items()}


def find_scorer(spec: object) -> type[Scorer] | None:
    """The one that `NAME` or `NAME=ARGUMENT` names, in any letter case."""
    return SCORERS.get(spec.partition("=")[0].lower()) if isinstance(spec, str) else None


def scorer_class(spec: object) -> type[Scorer]:
    scorer = find_scorer(spec)
    if scorer is None:
        raise UsageError(f"{spelled('metric')} is one of {spellings()}; found {spec!r}")
    if bool(str(spec).partition("=")[2]) != bool(scorer.needs_argument):
        raise UsageError(f"{scorer.title} is named as {_spelling(scorer)}; found {spec!r}")
    return scorer


def canonical_spec(spec: object) -> str:
    """Checked, and with the name in small letters."""
    _, sign, argument = str(spec).partition("=")
    return scorer_class(spec).name + (argument and sign + argument)


def build_scorer(spec: str, options: Mapping[str, Any], markup: RougeSettings) -> Scorer:
    """`options` may hold those of other scorers too."""
    scorer = scorer_class(spec)
    given = {name: value for name, value in options.items() if name in scorer.options}
    return scorer(spec.partition("=")[2] or None, given, markup)


def _spelling(scorer: type[Scorer]) -> str:
    return f"{scorer.name}={scorer.needs_argument}" if scorer.needs_argument else scorer.name
