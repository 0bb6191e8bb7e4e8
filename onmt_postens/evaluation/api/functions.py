"""The four functions. docs/python.md gives the shapes that their arguments may have."""

from collections.abc import Sequence
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.evaluation import learning, tuning
from onmt_postens.evaluation.api.options import Options
from onmt_postens.evaluation.api.results import Compared, Learned, Scores, Tuned
from onmt_postens.evaluation.api.value_pool import value_outputs, value_pool
from onmt_postens.evaluation.comparison import Comparison, ComparisonSettings
from onmt_postens.evaluation.labels import given_labels, reference_labels, refuse_idle_lower_is_better
from onmt_postens.evaluation.learning_lines import SizeLimit
from onmt_postens.evaluation.learning_report import learning_report
from onmt_postens.evaluation.own_references import without_reference_columns
from onmt_postens.evaluation.references import read_labelled
from onmt_postens.evaluation.scoring import score_pool
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.selection.api import check_fitted
from onmt_postens.selection.building import canonical_method, resolved
from onmt_postens.selection.cells import number_arguments, numbers_of
from onmt_postens.selection.grids import Grid, is_nested, lined_up
from onmt_postens.selection.learned_method import LEARNING_OPTIONS
from onmt_postens.selection.settings import OPTIONS
from onmt_postens.selection.wording import python_wording


def score(outputs: Any, references: Any = None, **options: Any) -> Scores:
    """ROUGE in percent, and other metrics with `metric="wer"`, a list of such, or `bleu=True`.

    `outputs` are one system's texts, or a dict or DataFrame of several systems'. `references` are one list
    of texts, or several. `options` are the flags of `onmt_postens score` without their dashes.
    """
    with python_wording():
        given = Options("score", options)
        metrics = given.metrics(with_others=True)
        given.finish()
        pool = value_outputs(_lined_up("score", outputs, references=references))
        return Scores(score_pool(pool, metrics), pool.ids)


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
    with python_wording():
        numbers = number_arguments(options)
        given = Options("compare", options)
        metrics, selection = given.metrics(with_others=True), given.selection(OPTIONS).with_files_read()
        lower_is_better = given.switch("lower_is_better")
        baseline = given.take("baseline")
        resampling = given.resampling()
        given.finish()
        check_fitted(selection, numbers)
        refuse_idle_lower_is_better(lower_is_better, has_scores=scores is not None)
        grids = _lined_up(
            "compare", outputs, references=references, scores=scores, sources=sources, extra=extra, **numbers
        )
        names = [] if method is None else method if is_nested(method) else [str(method)]
        settings = ComparisonSettings(
            metrics,
            selection,
            methods=list(dict.fromkeys(map(canonical_method, names))),
            baseline=None if baseline is None else str(baseline),
            resamples=resampling.resamples,
            seed=resampling.seed,
            paired_test=resampling.test,
            scores=scores is not None,
            lower_is_better=lower_is_better,
        )
        pool = value_pool(grids)
        return Compared(Comparison(lambda: pool, settings))


def tune(
    outputs: Any, references: Any = None, method: str | None = None, *, sources: Any = None, **options: Any
) -> Tuned:
    """Member weights, fitted on lines that have references. Give the result as `weights`, or `.save` it.

    The arguments are as for `compare`, and `options` are the flags of `onmt_postens tune`.
    """
    with python_wording():
        numbers = number_arguments(options)
        given = Options("tune", options)
        metrics = given.metrics(with_others=False)
        selection = resolved(
            given.selection([name for name in OPTIONS if name not in tuning.NOT_TUNED], method)
        )
        first, resampling = given.count("lines", 1), given.resampling()
        keep = given.count("keep", 1)
        given.finish()
        check_fitted(selection, numbers)
        tuning.check_tunable(selection.method)
        grids = _lined_up("tune", outputs, references=references, sources=sources, **numbers)
        return Tuned(
            tuning.tune(read_labelled(value_pool(grids), first), selection, metrics, resampling, keep)
        )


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
    with python_wording():
        numbers = number_arguments(options)
        given = Options("learn", options)
        metrics = given.metrics(with_others=False)
        selection = given.selection(LEARNING_OPTIONS)
        first, lower_is_better = given.count("lines", 1), given.switch("lower_is_better")
        keep = given.count("keep", 1)
        given.finish()
        if scores is not None and (
            references is not None or metrics.named or metrics.rouge != RougeSettings()
        ):
            raise InputError(
                "`scores` are learned as they are; leave out `references`, `metric` and its settings"
            )
        refuse_idle_lower_is_better(lower_is_better, has_scores=scores is not None)
        grids = _lined_up(
            "learn", outputs, references=references, scores=scores, sources=sources, docs=docs, **numbers
        )
        labelled = read_labelled(value_pool(grids), first, SizeLimit().watch)
        if scores is None:
            labels = reference_labels(labelled, metrics)
        else:
            labels = given_labels(numbers_of(grids["scores"], labelled.lines), "scores", lower_is_better)
        learned = learning.learn(labelled, labels, selection, keep)
        return Learned(learned, learning_report(learned, labels))


def _lined_up(function: str, outputs: Any, **others: Any) -> dict[str, Grid]:
    if outputs is None:
        raise InputError("outputs is None; give a dict or DataFrame by system, or each line's candidates")
    judges = [name for name in ("references", "scores") if name in others]
    if all(others[name] is None for name in judges):
        raise InputError(f"{function} needs {' or '.join(f'`{name}`' for name in judges)}")
    return without_reference_columns(lined_up({"outputs": outputs, **others}))
