"""Which of a pool's lines, and which of their scores, a selector can be learned from."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np

from onmt_postens.candidates import SCORE_FIELDS, Candidate, member_order
from onmt_postens.errors import InputError, first_few
from onmt_postens.evaluation.labels import Labels
from onmt_postens.evaluation.references import LabelledPool
from onmt_postens.evaluation.seen_lines import SHORT_ANSWER
from onmt_postens.selection.batch import Batch, batches
from onmt_postens.selection.eligibility import flaws
from onmt_postens.selection.learned.contest import Contest
from onmt_postens.selection.learned.cross_validation import folds_of
from onmt_postens.selection.learned.evidence import Needs
from onmt_postens.selection.learned.examples import Examples, rated_owners
from onmt_postens.selection.learned.observer import Observer
from onmt_postens.selection.learned.selector_file import Setting
from onmt_postens.spelling import by_front, spelled

LEAST_LINES, LEAST_DOCUMENTS, MOST_MEMBERS = 20, 3, 256
#: All lines are held in memory, about 5 kB for each headline.
MOST_CANDIDATES, MOST_CHARACTERS = 500_000, 30_000_000
#: A share of the lines.
_MANY_COPIES = 0.1

log = logging.getLogger(__name__)


class SizeLimit:
    """Is shown the lines as they are read, so that too many are refused before the rest is."""

    def __init__(self) -> None:
        self._lines = self._candidates = self._characters = 0
        self._members: set[str] = set()

    def watch(self, lines: Sequence[Sequence[Candidate]]) -> None:
        for line in lines:
            self._candidates += len(line)
            self._characters += sum(len(each.text) for each in line)
            if self._candidates > MOST_CANDIDATES or self._characters > MOST_CHARACTERS:
                raise InputError(
                    f"learn takes up to {MOST_CANDIDATES:,} candidates and {MOST_CHARACTERS:,} characters; "
                    f"add {spelled('lines', self._lines)} or fewer"
                )
            self._lines += 1
        self._members.update(member_order(lines))
        if len(self._members) > MOST_MEMBERS:
            raise InputError(
                f"learn takes up to {MOST_MEMBERS} members, and found {len(self._members):,}; "
                "give the samples of one model as one member, "
                + by_front("with --n_best", python="as Candidates")
            )


def offered_setting(pool: LabelledPool) -> Setting:
    """A score is a feature only if every candidate with a text has it."""
    filled = [each for line in pool.lines for each in line if each.text.strip()]

    def is_complete(name: str, values: Sequence[float | None]) -> bool:
        missing = np.isnan(np.array(values, float))
        if missing.any() and not missing.all():
            members = list(dict.fromkeys(filled[place].member for place in np.flatnonzero(missing)))
            log.warning(
                "left out %s, since it is missing for %d candidates of %s; fill those in to use it",
                name,
                missing.sum(),
                first_few(members),
            )
        return not missing.any()

    outside = sorted({name for each in filled for name in each.outside_scores or ()})
    needs = Needs(
        pool.sources is not None,
        tuple(name for name in SCORE_FIELDS if is_complete(name, [getattr(each, name) for each in filled])),
        tuple(
            name
            for name in outside
            if is_complete(f"the score {name}", [(each.outside_scores or {}).get(name) for each in filled])
        ),
    )
    return Setting(tuple(member_order(pool.lines)), needs=needs)


def _copies_together(pool: LabelledPool) -> Sequence[object]:
    """Each line is a document, unless many come again: a copy in another fold would flatter the forecast."""
    count = len(pool.lines)
    texts = [tuple(each.text for each in line) for line in pool.lines]
    outputs = [own if max(map(len, own)) > SHORT_ANSWER else number for number, own in enumerate(texts)]
    keys: Sequence[object]
    for keys in (pool.sources or (), outputs):
        if LEAST_LINES <= (distinct := len(set(keys))) <= (1 - _MANY_COPIES) * count:
            log.info("only %d of the %d lines differ, so copies are held out together", distinct, count)
            return keys
    return range(count)


def _refuse_unrated_members(parts: Sequence[Examples], members: Sequence[str]) -> None:
    """One could win every new line, though nothing is known of it."""
    writers = {owner for each in parts for owner in each.seen.owners.tolist()}
    rated = set(rated_owners(parts).tolist())
    if unrated := [members[owner] for owner in sorted(writers - rated)]:
        raise InputError(
            f"no output of {first_few(unrated)} has a score; rate some, or leave that member out"
        )


def document_numbers(pool: LabelledPool) -> list[int]:
    """Each line's. A document is held out whole."""
    numbers: dict[object, int] = {}
    return [numbers.setdefault(name, len(numbers)) for name in pool.documents or _copies_together(pool)]


def rated_texts(batched: Sequence[Batch], labels: Labels) -> list[np.ndarray]:
    """By line, the labels of the candidates that have a text and a rating."""
    filled = (batch.filled[start:stop] for batch in batched for start, stop in batch.spans())
    return [own[has_text & ~np.isnan(own)] for own, has_text in zip(labels.scores, filled, strict=True)]


def observed_examples(
    batched: Sequence[Batch], labels: Labels, observer: Observer, documents: np.ndarray, folds: np.ndarray
) -> Iterator[Examples]:
    """`documents` and `folds` are by line. The fold -1 leaves a line out."""
    for batch in batched:
        whole, found = observer.evidence(batch), flaws(batch)
        scores = np.concatenate(labels.scores[batch.first : batch.first + len(batch.sizes)])
        own_folds = folds[batch.first + whole.lines.numbers]
        for fold in np.unique(own_folds[own_folds >= 0]).tolist():
            for seen in whole.in_parts(own_folds == fold):
                own, numbers = scores[seen.positions], batch.first + seen.lines.numbers
                contest = Contest(batch, found, seen.positions[~np.isnan(own)])
                references = [labels.references[number] for number in numbers] if labels.references else ()
                yield Examples(seen, own, contest, fold, numbers, documents[numbers], references)


def labelled_examples(pool: LabelledPool, labels: Labels, observer: Observer) -> list[Examples]:
    """A line with fewer than two rated texts teaches nothing, and is left out."""
    batched = list(batches(pool.lines, pool.sources, observer.find))
    teaches = np.array([len(own) >= 2 for own in rated_texts(batched, labels)], bool)
    count, left_out = np.count_nonzero(teaches), np.count_nonzero(~teaches)
    if count < LEAST_LINES:
        raise InputError(
            f"learn needs {LEAST_LINES} lines or more with two labelled texts each, and found {count}"
            + (f" among {len(pool.lines):,}" if left_out else "; 200 lines are a good start")
        )
    if left_out:
        log.warning(
            "left out %d of %d lines, which have fewer than two labelled texts", left_out, len(pool.lines)
        )
    documents, folds = np.full((2, len(teaches)), -1)
    documents[teaches] = np.unique(np.array(document_numbers(pool))[teaches], return_inverse=True)[1]
    if (named := documents.max() + 1) < LEAST_DOCUMENTS:
        raise InputError(
            f"{spelled('docs')} names {named}, "
            f"but cross-validation needs {LEAST_DOCUMENTS} documents or more; "
            "leave it out"
        )
    folds[teaches] = folds_of(documents[teaches].tolist())
    parts = list(observed_examples(batched, labels, observer, documents, folds))
    _refuse_unrated_members(parts, member_order(pool.lines))
    return parts
