"""Digests by which the lines that something was fitted on are known again, without keeping their text."""

import hashlib
from collections.abc import Collection, Iterator, Sequence

from onmt_postens.evaluation.references import LabelledPool
from onmt_postens.scorers.reasoning import all_without_reasoning
from onmt_postens.scorers.tokens import clean

#: Answers of up to so many characters, such as "yes", are equal on lines that are not.
SHORT_ANSWER = 20
#: So such a line is known only together with those after it.
_LINES_TOGETHER = 48
#: Stock phrases make a few lines equal in any two sets.
_CHANCE_SHARE = 0.02


def line_digests(pool: LabelledPool, dropped: Collection[str] = ()) -> str:
    """Sorted, with spaces between. `dropped` members need not be there when the lines come again."""
    return " ".join(sorted({digest for line in _digests_by_line(pool, dropped) for digest in line}))


def count_seen(pool: LabelledPool, digests: str, dropped: Collection[str] = ()) -> int:
    """How many lines have the outputs, or a reference, of one that gave `digests`."""
    known = set(digests.split())
    count = sum(not known.isdisjoint(line) for line in _digests_by_line(pool, dropped))
    return count if count > _CHANCE_SHARE * len(pool.lines) else 0


def _digests_by_line(pool: LabelledPool, dropped: Collection[str]) -> Iterator[tuple[str, ...]]:
    outputs = [[each.text for each in line if each.member not in dropped] for line in pool.lines]
    references = [[[text] for text in lines] for _, lines in pool.references]
    return zip(*map(_digests, [outputs, *references]), strict=True)


def _digests(lines: Sequence[Sequence[str]]) -> Iterator[str]:
    keys = [
        "\t".join(sorted(" ".join(clean(text).split()) for text in all_without_reasoning(line)))
        for line in lines
    ]
    for number, key in enumerate(keys):
        if max(map(len, key.split("\t"))) <= SHORT_ANSWER:
            key = "\n".join(keys[(number + step) % len(keys)] for step in range(_LINES_TOGETHER))
        yield hashlib.blake2b(key.encode(errors="replace"), digest_size=5).hexdigest()
