"""An ensemble labels source lines, and one student is trained on what it wrote."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from onmt_postens.candidates import CUT_OFF, REFUSED
from onmt_postens.ensemble import Answer, Ensemble
from onmt_postens.errors import InputError
from onmt_postens.files.lines import one_line
from onmt_postens.files.streams import FilePath, display_name
from onmt_postens.files.texts import read_sources
from onmt_postens.runtime.call import RunProgress
from onmt_postens.runtime.plan import Plan
from onmt_postens.training.pairs import (
    FEWEST_PAIRS,
    Pair,
    Split,
    held_out,
    refuse_pieces,
    split_pairs,
    validation_sample,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lesson:
    """What the student is trained on, and how the teacher answered the validation lines."""

    split: Split
    teacher: list[Answer]


def read_unlabelled(path: FilePath, encoding: str | None) -> list[str]:
    """Each line once, since the teacher would give a copy the same label."""
    lines = (line for block in read_sources(path, encoding) for line in block)
    sources = list(dict.fromkeys(filter(str.strip, lines)))
    if len(sources) < 2 * FEWEST_PAIRS:
        raise InputError(
            f"{display_name(path)} has {len(sources)} different lines, and a student needs at least "
            f"{2 * FEWEST_PAIRS}; give tens of thousands"
        )
    refuse_pieces(sources, display_name(path))
    return sources


def teach(plan: Plan, sources: Sequence[str], valid: Sequence[Pair] | None, progress: RunProgress) -> Lesson:
    """Without `valid`, some sources are held out, and the teacher's outputs stand for their targets."""
    checks = held_out([(source, "") for source in sources]) if valid is None else validation_sample(valid)
    with Ensemble.from_plan(plan) as teacher:
        answers = list(teacher.answers((source,) for source, _ in checks))
        refuse_pieces([answer.selection.text for answer in answers], "the teacher's output")
        # The held-out ones too: saved chunks then serve a student with any validation lines.
        log.info("the teacher labels %s lines", f"{len(sources):,}")
        with closing(teacher.answers(((source,) for source in sources), progress)) as labelled:
            pairs = [(answer.source, _label(answer)) for answer in labelled]
    if valid is None:
        answers = [answer for answer in answers if _label(answer)]
        checks = [(answer.source, _label(answer)) for answer in answers]
    filled = [pair for pair in pairs if pair[1]]
    if 2 * len(filled) < len(pairs) or not checks:
        raise InputError(
            "most of the teacher's outputs are empty or cut off; try it with onmt_translate, "
            "or give -min_length 1 or a larger -max_length"
        )
    if len(filled) < len(pairs):
        log.warning(
            "lines left out, as the teacher's output is empty or cut off: %d", len(pairs) - len(filled)
        )
    return Lesson(split_pairs(filled, checks), answers)


def _label(answer: Answer) -> str:
    """Empty for a text that was cut off, which would teach the student to stop in mid-sentence."""
    is_whole = answer.candidates[answer.selection.index].finish_reason not in (CUT_OFF, REFUSED)
    return one_line(answer.selection.text) if is_whole else ""
