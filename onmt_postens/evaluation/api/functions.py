"""The four functions. docs/python.md gives the shapes that their arguments may have."""

from collections.abc import Sequence
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.evaluation.api.results import Compared, Learned, Scores, Tuned
from onmt_postens.evaluation.api.value_pool import value_outputs, value_pool
from onmt_postens.evaluation.commands.compare import Compare
from onmt_postens.evaluation.commands.learn import Learn
from onmt_postens.evaluation.commands.score import Score
from onmt_postens.evaluation.commands.tune import Tune
from onmt_postens.evaluation.own_references import without_reference_columns
from onmt_postens.selection.api import check_fitted
from onmt_postens.selection.cells import number_arguments
from onmt_postens.selection.grids import Grid, lined_up
from onmt_postens.selection.keywords import checked_keywords
from onmt_postens.spelling import spelling


def score(outputs: Any, references: Any = None, *, sources: Any = None, **options: Any) -> Scores:
    """ROUGE in percent, and other metrics with `metric="wer"`, a list of such, or `bleu=True`.

    `outputs` are one system's texts, or a dict or DataFrame of several systems'. `references` are one list
    of texts, or several. `options` are the flags of `onmt_postens score` without their dashes.
    """
    with spelling(python=True):
        command = Score(checked_keywords("score", Score.options(), options))
        pool = value_outputs(_lined_up("score", outputs, references=references, sources=sources))
        return Scores(command.run(pool), pool.ids)


def compare(
    outputs: Any,
    references: Any = None,
    method: str | Sequence[str] | None = None,
    *,
    sources: Any = None,
    scores: Any = None,
    extra: Any = None,
    **options: Any,
) -> Compared:
    """Every system and every method on the same lines, with intervals and significance.

    `outputs` are a dict or DataFrame by system, or each line's candidates. `scores` have the same shape, and
    judge in place of a metric. `extra` systems are scored but not selected from. `options` are the flags of
    `onmt_postens compare` without their dashes, such as `metric="chrf"`, `baseline="a"` or `weights=tuned`.
    """
    with spelling(python=True):
        numbers = number_arguments(options)
        given = checked_keywords("compare", Compare.options(), {"method": method, **options})
        command = Compare(given, has_references=references is not None, has_scores=scores is not None)
        check_fitted(command.selection, numbers)
        grids = _lined_up(
            "compare", outputs, references=references, scores=scores, sources=sources, extra=extra, **numbers
        )
        pool = value_pool(grids)
        return Compared(command.run(lambda: pool))


def tune(
    outputs: Any, references: Any = None, method: str | None = None, *, sources: Any = None, **options: Any
) -> Tuned:
    """Member weights, fitted on lines that have references. Give the result as `weights`, or `.save` it.

    The arguments are as for `compare`, and `options` are the flags of `onmt_postens tune`.
    """
    with spelling(python=True):
        numbers = number_arguments(options)
        command = Tune(checked_keywords("tune", Tune.options(), {"method": method, **options}))
        check_fitted(command.selection, numbers)
        grids = _lined_up("tune", outputs, references=references, sources=sources, **numbers)
        return Tuned(command.run(value_pool(grids)))


def learn(
    outputs: Any,
    references: Any = None,
    *,
    sources: Any = None,
    scores: Any = None,
    docs: Any = None,
    **options: Any,
) -> Learned:
    """A selector, learned from `references` or from `scores`. Give the result as `selector`, or `.save` it.

    The arguments are as for `compare`. `docs` name each line's document, which is then held out whole.
    `options` are the flags of `onmt_postens learn`.
    """
    with spelling(python=True):
        numbers = number_arguments(options)
        command = Learn(checked_keywords("learn", Learn.options(), options), has_scores=scores is not None)
        if scores is not None and references is not None:
            raise InputError("`scores` are learned as they are; leave out `references`")
        grids = _lined_up(
            "learn", outputs, references=references, scores=scores, sources=sources, docs=docs, **numbers
        )
        return Learned(*command.run(value_pool(grids)))


def _lined_up(function: str, outputs: Any, **others: Any) -> dict[str, Grid]:
    if outputs is None:
        raise InputError("outputs is None; give a dict or DataFrame by system, or each line's candidates")
    judges = [name for name in ("references", "scores") if name in others]
    if function != "compare" and all(others[name] is None for name in judges):
        raise InputError(f"{function} needs {' or '.join(f'`{name}`' for name in judges)}")
    return without_reference_columns(lined_up({"outputs": outputs, **others}))
