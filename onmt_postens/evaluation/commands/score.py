"""`score`: ROUGE for systems' outputs, and other metrics on request."""

from onmt_postens.evaluation.commands import shared
from onmt_postens.evaluation.scoring import FileScores, score_pool
from onmt_postens.files.pool import Pool
from onmt_postens.options import Given, OptionGroups


class Score:
    @staticmethod
    def options() -> OptionGroups:
        metrics = (
            shared.metric_options("one to add to ROUGE; may be repeated", selects=False)
            | shared.metric_switches()
        )
        return {**shared.ROUGE_GROUPS, "metrics": metrics}

    def __init__(self, given: Given) -> None:
        self._metrics = shared.metric_settings(given, selects=False)

    def run(self, pool: Pool) -> list[FileScores]:
        return score_pool(pool, self._metrics)
