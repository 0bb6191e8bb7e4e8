"""The step before the choice: a candidate with a flaw wins only if none with a lesser one is left."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from onmt_postens.selection.batch import MAX_CANDIDATES, Batch
from onmt_postens.selection.spans import may_hold_a_span, spans_in


def flaws(batch: Batch) -> np.ndarray:
    """A number for each candidate: 0 if it is sound, and otherwise the higher the worse."""
    found = _lost_spans(batch)
    # Each outweighs all before it together.
    if batch.breaches is not None:
        found += np.minimum(batch.breaches, MAX_CANDIDATES - 1) * MAX_CANDIDATES
    for place, has_flaw in enumerate((batch.is_cut_off, ~batch.filled, batch.is_refusal, batch.is_empty)):
        found += has_flaw * (MAX_CANDIDATES**2 << place)
    return found


def eligible(batch: Batch) -> np.ndarray:
    """Which candidates may win."""
    found = flaws(batch)
    return found == np.minimum.reduceat(found, batch.bounds[:-1])[batch.line_of]


def _lost_spans(batch: Batch) -> np.ndarray:
    """How many spans each candidate lacks, of those of the source that most candidates keep."""
    lost = np.zeros(len(batch.texts), dtype=int)
    sources = None if batch.answers else batch.sources  # An answer need not repeat its question's LaTeX.
    lines: Iterable[tuple[str, tuple[int, int]]] = zip(sources or (), batch.spans(), strict=False)
    for source, (start, stop) in lines:
        if may_hold_a_span(source) and (wanted := spans_in(source)):
            kept = [spans_in(text) & wanted for text in batch.replies[start:stop]]
            majority = min(batch.filled[start:stop].sum() // 2, len(kept) - 1)
            usual = Counter(
                {span: sorted((own[span] for own in kept), reverse=True)[majority] for span in wanted}
            )
            lost[start:stop] = [min((usual - own).total(), MAX_CANDIDATES - 1) for own in kept]
    return lost
