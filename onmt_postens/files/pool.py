"""What every reader gives. Nothing after a reader knows where a pool came from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from onmt_postens.candidates import Candidate

Lines = Sequence[Sequence[Candidate | str]]


class Texts(NamedTuple):
    """One text for each input. Those of a stream can be read only once."""

    #: What messages call them.
    origin: str
    texts: Iterable[str]
    #: What they are called as a system.
    name: str = ""


class Ratings(NamedTuple):
    """Scores that people or another tool gave to the members' own texts."""

    #: As in "the scores in ORIGIN".
    origin: str
    #: Gets the lines' candidates, and the number of lines if only the first were read. Gives for each line
    #: one number a candidate, with NaN for the unrated.
    read: Callable[[Sequence[Sequence[Candidate]], int | None], Sequence[np.ndarray]]


@dataclass(frozen=True, kw_only=True)
class Pool:
    """Each input's candidates, and all else that belongs to the inputs, in their order."""

    #: Streams the candidates, as many inputs at a time as are at hand. Given True, each is a `Candidate` with
    #: a member's name. Otherwise a bare text may stay a string, which is much faster.
    blocks: Callable[[bool], Iterator[Lines]] = lambda named: iter(())
    #: What messages call the holders of the candidates, and the place of an input, counted from 1.
    origins: Sequence[str] = ()
    place: Callable[[int], str] = "line {}".format
    #: Whose a bare text is, by its place on a line. Empty where only a named candidate can tell.
    system_names: Sequence[str] = ()
    #: Whether `system_names` hold for every bare text.
    names_every_text: bool = False
    #: Whether the first line shows all the members that there are.
    has_fixed_members: bool = False
    #: Whether the user has said to take the lines as they are, even if they seem shifted.
    is_as_given: bool = False

    sources: Texts | None = None
    references: Sequence[Texts] = ()
    #: Outputs that are scored, but not selected from. For `score`, all are.
    extras: Sequence[Texts] = ()
    #: The name of each input's document.
    documents: Texts | None = None
    ratings: Ratings | None = None

    #: None where the lines' numbers stand for them.
    ids: Sequence[Any] | None = None
    #: The names under which the winners are written as records.
    id_field: str = "id"
    text_field: str = "text"
    other_fields: Sequence[str] = ()
    #: The values of `other_fields` for the candidate at a place of a line, both from 0.
    others: Callable[[int, int], dict[str, Any]] = lambda line, place: {}


#: Reading may be slow, and may warn, so whoever needs a pool says when it begins.
PoolReader = Callable[[], Pool]
