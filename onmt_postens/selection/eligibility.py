"""The step before the choice: a candidate with a flaw wins only if none with a lesser one is left."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from onmt_postens.selection.batch import MAX_CANDIDATES, Batch

#: What a translation or a rewrite must copy from its source.
_SPAN = re.compile(
    r"""
      \{\{[^{}\n]{1,80}\}\} | [$%]?\{[\w.:!,<>-]{0,80}\}                        # {{ name }}, {name}, ${name}
    | %(?:\d+\$|\(\w+\))?[-+0#]?\d*(?:\.\d+)?l{0,2}[sdifuxg@](?![A-Za-z])       # %s, %1$d, %(name).2f
    | (?!<unk>)</?[A-Za-z\d][\w:.-]{0,40}(?:\s+[\w:-]+=[^<>\n]{0,400})?\s?/?>   # <b>, </1>, <a href="/x">
    | (?:https?://|www\.)[!#-&*-;=?-Z^-~]*[A-Za-z\d/=]
    """,
    re.VERBOSE,
)


def flaws(batch: Batch) -> np.ndarray:
    """A number for each candidate: 0 if it is sound, and otherwise the higher the worse."""
    found = _lost_spans(batch)
    # Each outweighs all before it together.
    for place, has_flaw in enumerate((batch.is_cut_off, ~batch.filled, batch.is_refusal, batch.is_empty)):
        found += has_flaw * (MAX_CANDIDATES << place)
    return found


def eligible(batch: Batch) -> np.ndarray:
    """Which candidates may win."""
    found = flaws(batch)
    return found == np.minimum.reduceat(found, batch.bounds[:-1])[batch.line_of]


def spans_in(text: str) -> set[tuple[str, int]]:
    """Its placeholders, tags and URLs, each with how often it came before."""
    return {(span, time) for span, count in Counter(_SPAN.findall(text)).items() for time in range(count)}


def _lost_spans(batch: Batch) -> np.ndarray:
    """How many spans each candidate lacks, of those of the source that most candidates keep."""
    lost = np.zeros(len(batch.texts), dtype=int)
    lines: Iterable[tuple[str, tuple[int, int]]] = zip(batch.sources or (), batch.spans(), strict=False)
    for source, (start, stop) in lines:
        if _may_hold_a_span(source) and (wanted := spans_in(source)):
            kept = [spans_in(text) & wanted for text in batch.replies[start:stop]]
            keepers = Counter(span for own in kept for span in own)
            voters = batch.filled[start:stop].sum()
            usual = {span for span, count in keepers.items() if 2 * count > voters}
            lost[start:stop] = [min(len(usual - own), MAX_CANDIDATES - 1) for own in kept]
    return lost


def _may_hold_a_span(text: str) -> bool:
    return "{" in text or "%" in text or "<" in text or "://" in text or "www." in text
