"""`compare`: every system and every method on the same outputs."""

from dataclasses import replace

from onmt_postens.errors import UsageError
from onmt_postens.evaluation.checkup import Checkup
from onmt_postens.evaluation.commands import shared
from onmt_postens.evaluation.comparison import Comparison, ComparisonSettings
from onmt_postens.files.pool import PoolReader
from onmt_postens.options import ENCODING, Given, Option, OptionGroups
from onmt_postens.selection.building import canonical_method, learned_answers, resolved
from onmt_postens.selection.methods import DEFAULT_FOR_ANSWERS, METHODS
from onmt_postens.selection.settings import selection_options, selection_settings
from onmt_postens.spelling import spelled


class Compare:
    @staticmethod
    def options() -> OptionGroups:
        leading = "the first ranks and tests the rows (default: rouge); may be repeated"
        return {
            "": {"encoding": ENCODING},
            **shared.ROUGE_GROUPS,
            "metrics": shared.metric_options(leading) | shared.metric_switches(),
            "your own scores": {"lower_is_better": shared.LOWER_IS_BETTER},
            "rows and tests": {
                "method": Option(f"default: all that can run, of {', '.join(METHODS)}", repeats="many"),
                "baseline": Option("the row to test against (default: the best system)", metavar="NAME"),
                **shared.TEST_OPTIONS,
            },
            "selection": selection_options(),
        }

    def __init__(self, given: Given, *, has_references: bool, has_scores: bool) -> None:
        self._is_judged = has_references or has_scores
        judging = [
            name for heading, group in self.options().items() if heading != "selection" for name in group
        ]
        idle = {*judging, "extra"} - {"encoding", "method", *given.get("from_config", ())}
        if not self._is_judged and (named := sorted(filter(given.get, idle))):
            raise UsageError(
                f"{spelled(named[0])} needs {spelled('ref')} or {spelled('scores')}; add one, or drop it"
            )
        selection = selection_settings(given).with_files_read()
        given = {**given, "weights": selection.weights, "selector": selection.selector}
        if (learned := learned_answers(selection)) and not selection.answer_option:
            given = {**given, "answers": True, **learned}
        metrics, baseline = shared.metric_settings(given, has_scores=has_scores), given.get("baseline")
        self.selection = replace(
            selection_settings(shared.with_answers_implied(given)), weights_source=selection.weights_source
        )
        methods = [canonical_method(str(name)) for name in given.get("method") or ()]
        if not methods and self.selection.answer_option and shared.judges_answers(given):
            methods = [str(resolved(self.selection).method), DEFAULT_FOR_ANSWERS]
        self._settings = ComparisonSettings(
            metrics,
            self.selection,
            methods=list(dict.fromkeys(methods)),
            baseline=None if baseline is None else str(baseline),
            resampling=shared.resampling(given),
            scores=has_scores,
            lower_is_better=bool(given.get("lower_is_better")),
        )

    def run(self, read_pool: PoolReader) -> Comparison | Checkup:
        if self._is_judged:
            return Comparison(read_pool, self._settings)
        return Checkup(read_pool, self._settings.methods, self.selection)
