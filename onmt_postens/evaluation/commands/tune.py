"""`tune`: member weights from a small labelled set."""

import numbers

from onmt_postens.errors import UsageError
from onmt_postens.evaluation.commands import shared
from onmt_postens.evaluation.references import read_labelled
from onmt_postens.evaluation.tuning import TUNABLE, Tuning, tune
from onmt_postens.files.pool import Pool
from onmt_postens.options import ENCODING, Given, Option, OptionGroups
from onmt_postens.selection.building import RECORDED_OPTIONS, resolved
from onmt_postens.selection.constraints import CONSTRAINT_OPTIONS
from onmt_postens.selection.methods import DEFAULT_METHOD
from onmt_postens.selection.settings import selection_options, selection_settings


class Tune:
    @staticmethod
    def options() -> OptionGroups:
        return {
            "": {
                "encoding": ENCODING,
                "method": Option(f"{', '.join(TUNABLE)} (default: {DEFAULT_METHOD})"),
                **shared.metric_options("what to aim at (default: rouge)"),
                "lines": shared.LINES,
                "keep": shared.KEEP,
            },
            "with another --metric than rouge": shared.TEST_OPTIONS,
            "selection": selection_options(
                without=("weights", "selector", "fuse", "min_gain", *CONSTRAINT_OPTIONS)
            ),
            **shared.ROUGE_GROUPS,
        }

    def __init__(self, given: Given) -> None:
        # Numbers stand in the weights file as text, whoever gave them.
        texts = {
            name: str(given[name]) for name in RECORDED_OPTIONS if isinstance(given.get(name), numbers.Real)
        }
        self.selection = resolved(
            selection_settings({**shared.with_answers_implied(given), **texts}, given.get("method"))
        )
        if self.selection.method not in TUNABLE:
            raise UsageError(f"{self.selection.method} takes no weights; tune one of {', '.join(TUNABLE)}")
        self._metrics, self._resampling = shared.metric_settings(given), shared.resampling(given)
        self._first, self._keep = given.get("lines"), given.get("keep")

    def run(self, pool: Pool) -> Tuning:
        labelled = read_labelled(pool, self._first)
        return tune(labelled, self.selection, self._metrics, self._resampling, self._keep)
