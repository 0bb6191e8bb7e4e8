"""Whether a selector or weights are being judged on the very lines that they were fitted on."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from onmt_postens.evaluation.labels import line_scores_title
from onmt_postens.evaluation.references import LabelledPool
from onmt_postens.evaluation.seen_lines import count_seen
from onmt_postens.files.weights import WeightsFile
from onmt_postens.scorers.registry import find_scorer
from onmt_postens.selection.learned.selector import LEARNED
from onmt_postens.selection.learned.selector_file import SelectorFile
from onmt_postens.selection.settings import SelectionSettings


@dataclass(frozen=True)
class Fitted:
    #: The part of a row's name that shows its use, as in "PostCosB+weights".
    part: str
    #: Such as "the selector was learned".
    deed: str
    #: On how many of the lines; None if its file does not tell.
    seen: int | None
    lines: int
    #: What its file says that it gained on held-out lines, if anything.
    held_out: str

    def is_in(self, row: str) -> bool:
        return self.part in row.split("+")

    def caveat(self) -> str:
        """Empty if the lines are known to be new."""
        if self.seen == 0:
            return ""
        if self.seen is None:
            opening = f"If {self.deed} on these lines"
        else:
            which = "these same" if self.seen == self.lines else f"{self.seen:,} of these {self.lines:,}"
            opening = f"Since {self.deed} on {which} lines"
        return f"{opening}, the score here may be too good. {self.held_out}".strip()


def fitted_parts(settings: SelectionSettings, pool: LabelledPool) -> list[Fitted]:
    """`settings` have their files read."""
    selector, weights = settings.selector, settings.weights
    learned = (
        (selector.learning, selector.setting.dropped) if isinstance(selector, SelectorFile) else (None, ())
    )
    tuned = (weights.tuning, weights.dropped) if isinstance(weights, WeightsFile) else (None, ())
    return [
        _fitted(LEARNED, "the selector was learned", pool, *learned),
        _fitted("weights", "the weights were fitted", pool, *tuned),
    ]


def _fitted(part: str, deed: str, pool: LabelledPool, figures: Any, dropped: Collection[str]) -> Fitted:
    digests = figures.get("line_digests") if isinstance(figures, dict) else None
    seen = count_seen(pool, digests, dropped) if isinstance(digests, str) else None
    return Fitted(part, deed, seen, len(pool.lines), _held_out(figures))


def _held_out(figures: Any) -> str:
    match figures:
        case {"expected_gain": float(gain), "interval": [float(low), float(high)], "labels": str(labels)}:
            style = "+.2f" if max(abs(low), abs(high)) >= 0.05 else "+.2g"
            return (
                f"On held-out lines it gained {gain:{style}} over the best member (95% interval "
                f"{low:{style}} to {high:{style}}), where the scores are {labels}."
            )
        case {"expected_gain": float(gain), "standard_error": float(error), "metric": str(metric)}:
            scorer = find_scorer(metric)
            return (
                f"On held-out lines they gained {gain:+.2f} over equal weights (standard error {error:.2f}), "
                f"where the scores are {line_scores_title(scorer) if scorer else metric}."
            )
    return ""
