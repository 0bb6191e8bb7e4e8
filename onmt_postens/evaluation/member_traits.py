"""What can be told of the members without references."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from onmt_postens.candidates import Candidate, Selection
from onmt_postens.evaluation.scoreboard import Pool
from onmt_postens.scorers.answers.equality import answer_key
from onmt_postens.selection.batch import Batch, Sources, batches
from onmt_postens.selection.features import BagOfWords
from onmt_postens.selection.tokens import default_tokens

#: By member, its answer to each line.
Answers = Mapping[str, Sequence[Candidate]]

#: On fewer lines, anything may be chance.
_FEWEST_LINES = 5
#: In percent of the lines: two real systems of one family shared 82.
_COPY = 95
#: Each flaw's heading, the percentage from which it is a finding, and the finding.
FLAWS = {
    "empty": ("Empty", 5, "is empty"),
    "cut_off": ("Cut off", 5, "is cut off, or is short and lacks its final punctuation,"),
    "constant": ("One text", 90, "writes one and the same text"),
    "source_copy": ("Source", 30, "only repeats the source"),
}


def win_shares(pool: Pool, selections: Sequence[Selection]) -> tuple[Counter[str], Counter[str]]:
    """By member, the percentage of lines whose winner it wrote, and of those that it alone wrote."""
    authors = list(map(_authors, pool, selections))
    wins = Counter(name for own in authors for name in own)
    sole_wins = Counter(name for own in authors if len(own) == 1 for name in own)
    return _in_percent(wins, len(pool)), _in_percent(sole_wins, len(pool))


def word_cosines(lines: Sequence[Sequence[str]]) -> Iterator[np.ndarray]:
    """For each line, the bag-of-words cosines between its texts."""
    words = BagOfWords(default_tokens)
    return (cosines for batch in batches(lines) for cosines, _ in words.cosines(batch))


def likeness(columns: Sequence[Sequence[str]]) -> np.ndarray:
    """[members, members]: the mean of `word_cosines`, from each one's texts."""
    lines = list(zip(*columns, strict=True))
    return sum(word_cosines(lines), np.zeros((len(columns), len(columns)))) / max(len(lines), 1)


class Traits:
    """All are in percent of the lines."""

    def __init__(self, answers: Answers, sources: Sources) -> None:
        self._names = list(answers)
        numbers = {"": 0}
        texts = [[each.text for each in own] for own in answers.values()]
        # [members, lines], equal for equal texts. The sources come last.
        numbered = np.array(
            [
                [numbers.setdefault(" ".join(text.split()), len(numbers)) for text in own]
                for own in (*texts, sources or [""] * max(map(len, texts), default=0))
            ]
        )
        spelt, source = numbered[:-1], numbered[-1]
        self._lines = len(source)
        #: [members, members]: where both wrote the same text.
        self.same = np.array([100 * ((own == spelt) & (own > 0)).mean(axis=1) for own in spelt])
        #: By member and by the keys of `FLAWS`.
        self.flaws = {
            name: {
                "empty": 100 * np.mean(own == 0),
                "cut_off": 100 * np.mean(Batch([answers[name]]).is_cut_off | stop_short),
                "constant": 100 * np.unique(own[own > 0], return_counts=True)[1].max(initial=0) / len(own),
                "source_copy": None if sources is None else 100 * np.mean((own == source) & (own > 0)),
            }
            for name, own, stop_short in zip(answers, spelt, _stop_short(texts), strict=True)
        }

    def copies(self) -> list[str]:
        """A sentence for each member that repeats an earlier one."""
        return [
            f"{name} is a copy of {self._names[first]} on {same[first]:.0f}% of the lines, "
            "so that system votes twice; leave one out."
            for place, (name, same) in enumerate(zip(self._names, self.same, strict=True))
            for first in np.flatnonzero(same[:place] >= _COPY)[:1]
            if self._lines >= _FEWEST_LINES
        ]

    def findings(self) -> list[str]:
        return self.copies() + [
            f"{name} {finding} on {share:.0f}% of the lines."
            for name, shares in self.flaws.items()
            for key, (_, least, finding) in FLAWS.items()
            if (share := shares[key] or 0) >= least and self._lines >= _FEWEST_LINES
        ]


def _authors(line: Sequence[Candidate], selection: Selection) -> set[str]:
    """Of the winning answer, or else of the winning text."""
    said = (
        [each and answer_key(each) for each in selection.answers]
        if selection.answer
        else [each.text.split() for each in line]
    )
    return {each.member for each, own in zip(line, said, strict=True) if own == said[selection.index]}


def _stop_short(texts: Sequence[Sequence[str]]) -> np.ndarray:
    """[members, lines]: shorter than most, and without the closing sign that most have."""
    if not texts:
        return np.empty(0)
    lengths = np.array([list(map(len, own)) for own in texts])
    is_open = np.array([[text.rstrip()[-1:].isalnum() for text in own] for own in texts])
    return is_open & (is_open.mean(axis=0) < 0.5) & (lengths < np.median(lengths, axis=0))


def _in_percent(counts: Counter[str], lines: int) -> Counter[str]:
    return Counter({name: 100 * count / lines for name, count in counts.items()})
