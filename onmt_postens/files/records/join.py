"""Puts the answers of several files of records into one order, by their ids."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onmt_postens.errors import InputError, first_few
from onmt_postens.files.lines import length_without_blank_end
from onmt_postens.files.records.answers import Answers
from onmt_postens.files.records.record_file import Answer, texts_of

log = logging.getLogger(__name__)


@dataclass
class Inputs:
    """The inputs that the files answer, in the first file's order."""

    #: The file that gives the order.
    origin: str
    #: Where the records go by their order, these are their numbers.
    ids: list[str]
    #: The same as the files have them, since a number is written back as a number.
    written_ids: list[Any]
    has_ids: bool = True
    #: The first file's `Answers.likely_ids`.
    likely_ids: dict[str, list[str]] = field(default_factory=dict)
    #: The places of those that `keep` has dropped. A file without ids still has lines for them.
    dropped: set[int] = field(default_factory=set)

    def add(self, ids: Sequence[str], written_ids: Sequence[Any]) -> None:
        """Those that are new go at the end."""
        if not self.ids and len(set(ids)) == len(ids):  # The usual case, in a fifth of the time.
            self.ids, self.written_ids = list(ids), list(written_ids)
            return
        known = dict(zip(self.ids, self.written_ids, strict=True))
        for key, written in zip(ids, written_ids, strict=True):
            known.setdefault(key, written)
        self.ids, self.written_ids = list(known), list(known.values())

    def keep(self, places: Sequence[int]) -> None:
        self.dropped = set(range(len(self.ids))).difference(places)
        self.ids = [self.ids[place] for place in places]
        self.written_ids = [self.written_ids[place] for place in places]

    def lacking(self, answers: Sequence[Answer]) -> list[str]:
        """The ids that these answers, which are in order, leave without a text."""
        if None not in answers:
            return []
        return [key for key, answer in zip(self.ids, answers, strict=True) if answer is None]


class _Reordered(Sequence[Answer]):
    """A view. A list in the new order would jump about in memory each time that it is gone through."""

    def __init__(self, answers: list[Answer], places: np.ndarray) -> None:
        self._answers, self._places = answers, places.data

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, place: Any) -> Any:
        return self._answers[self._places[place]]

    def __iter__(self) -> Iterator[Answer]:
        return map(self._answers.__getitem__, self._places)

    def __contains__(self, answer: object) -> bool:
        return answer in self._answers


@dataclass
class Ordered:
    """One `Answers` in the order of the inputs."""

    answers: Sequence[Answer]
    #: Its ids that are no input's.
    unknown: list[str]
    #: Its ids that have too many records, and so are left without an answer.
    repeated: list[str]


def in_order(found: Answers, inputs: Inputs, most_records: int, *, repeats_agree: bool = False) -> Ordered:
    """With `repeats_agree`, records that give an id the same answer count as one."""
    found.ids = found.ids or _shared_ids(found, inputs)
    if found.ids is None:
        return Ordered(_by_position(found, inputs), [], [])
    if found.ids == inputs.ids:
        return Ordered(found.answers, [], [])
    if (places := _places_if_shuffled(found.ids, inputs.ids)) is not None:
        return Ordered(_Reordered(found.answers, places), [], [])
    by_id = dict(zip(found.ids, found.answers, strict=True))
    repeated = (
        _merge_repeats(found, by_id, most_records, repeats_agree) if len(by_id) < len(found.ids) else []
    )
    # What is not taken out is unknown.
    count, take = len(by_id), by_id.pop
    answers = [take(key, None) for key in inputs.ids]
    if len(by_id) == count:
        raise InputError(
            f"{found.origin} and {inputs.origin} have no id in common: "
            f"the first has {shown(found.ids[:2])}, and the second {shown(inputs.ids[:2])}; "
            "--text_field without --id_field pairs records by their order"
        )
    return Ordered(answers, list(by_id), repeated)


def _places_if_shuffled(ids: list[str], wanted: list[str]) -> np.ndarray | None:
    """Where each wanted id is among these, if the two differ only in their order.

    Sorting 64-bit hashes is several times as fast as a large dict, where each look-up waits for memory.
    """
    found_hashes, wanted_hashes = (
        np.fromiter(map(hash, each), np.int64, len(each)) for each in (ids, wanted)
    )
    found_order, wanted_order = found_hashes.argsort(), wanted_hashes.argsort()
    hashes = wanted_hashes[wanted_order]
    if not np.array_equal(found_hashes[found_order], hashes) or (hashes[1:] == hashes[:-1]).any():
        return None
    places = np.empty_like(found_order)
    places[wanted_order] = found_order
    return places


def _merge_repeats(found: Answers, by_id: dict[str, Answer], most_records: int, agree: bool) -> list[str]:
    """Gives each id in `by_id` the texts of all its records. Returns the ids that have too many."""
    counts = Counter(found.ids)
    records: dict[str, list[Answer]] = defaultdict(list)
    for key, answer in zip(found.ids or (), found.answers, strict=True):
        if counts[key] > 1 and answer is not None and not (agree and answer in records[key]):
            records[key].append(answer)
    for key, own in records.items():
        texts = [text for answer in own for text in texts_of(answer)]
        by_id[key] = None if len(own) > most_records else own[0] if len(own) == 1 else texts
    return [key for key, own in records.items() if len(own) > most_records]


def _by_position(found: Answers, inputs: Inputs) -> list[Answer]:
    count, answers = len(inputs.ids) + len(inputs.dropped), found.answers
    surplus = length_without_blank_end("".join(texts_of(answer)) for answer in answers[count:])
    if len(answers) < count or surplus:
        length = min(len(answers), count + surplus)
        raise InputError(
            f"{found.origin} has {length:,} texts, and {inputs.origin} has {count:,} inputs; "
            "each needs one an input, or ids for --id_field"
        )
    if inputs.has_ids:
        log.info("%s has no ids, so its lines are taken in the order of %s", found.origin, inputs.origin)
    return [answer for place, answer in enumerate(answers[:count]) if place not in inputs.dropped]


def _shared_ids(found: Answers, inputs: Inputs) -> list[str] | None:
    """The input that each record answers, where a field such as `id` shows that the files' orders differ."""
    orders: dict[str, list[str]] = {}
    doubt = None
    for name, own in found.likely_ids.items():
        first = inputs.likely_ids.get(name, own)
        numbers = {value: str(number) for number, value in enumerate(first, 1)}
        if all(mine == theirs or mine not in numbers for mine, theirs in zip(own, first, strict=False)):
            continue
        doubt = name
        if len(numbers) == len(first) and set(own) == numbers.keys():
            orders[name] = [numbers[value] for value in own]
    if doubt is None:
        return None
    if len(set(map(tuple, orders.values()))) != 1:
        raise InputError(
            f"{found.origin} has its {doubt!r} in another order than {inputs.origin}, so their records "
            "do not pair by order; name the field that joins them with --id_field"
        )
    name, order = next(iter(orders.items()))
    log.info("joining %s to %s by %r", found.origin, inputs.origin, name)
    return order


def shown(ids: Sequence[str]) -> str:
    """Ids for a message. An id may be a whole prompt."""
    spelled = [repr(key if len(key) <= 50 else f"{key[:47]}...") for key in ids[:3]]
    return first_few([*spelled, *ids[3:]], 3)
