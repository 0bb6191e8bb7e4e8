"""What a scorer is. A new one is a subclass, and a line of `registry.SCORERS`."""

import abc
import enum
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from onmt_postens.options import Option
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.version import __version__


class Cost(enum.IntEnum):
    """What the work of selecting on one line grows with, from the cheapest."""

    #: The candidates' length.
    TEXTS = enum.auto()
    #: That, and one number for each pair of candidates.
    PAIRS = enum.auto()
    #: The words of both texts of each pair.
    WORD_PAIRS = enum.auto()
    #: Their characters, or worse.
    CHARACTER_PAIRS = enum.auto()
    #: A model or a user's code, which may take any time.
    MODEL = enum.auto()


class Line(NamedTuple):
    """What a text is scored against."""

    #: One or more, unless the scorer needs none.
    references: tuple[str, ...]
    source: str | None = None


class Scorer(abc.ABC):
    """Gives each text some statistics. A corpus's score, its interval and its test come from their sums."""

    #: As in `--metric NAME` and `--utility NAME`, in small letters. It is also the figure's key in JSON.
    name: ClassVar[str]
    #: Its heading in a table.
    title: ClassVar[str]
    lower_is_better: ClassVar[bool] = False
    cost: ClassVar[Cost] = Cost.WORD_PAIRS
    #: What must follow its name, if anything, as "MODEL" does in `NAME=MODEL`.
    needs_argument: ClassVar[str | None] = None
    #: An instance may set it, once it knows its model.
    needs_source: bool = False
    #: False for a reranker, which scores each text alone. True makes it a kernel too.
    needs_references: ClassVar[bool] = True
    #: Each becomes a flag, a `-config` key and a Python keyword, wherever there is `--metric`.
    options: ClassVar[Mapping[str, Option]] = {}
    #: Whether `--NAME` adds it to a table, as a second `--metric NAME` does.
    has_switch: ClassVar[bool] = False
    #: Whether ROUGE says nothing of what it judges, and so is left out of its tables.
    stands_alone: ClassVar[bool] = False
    #: Whether it wants the texts as they were written, and takes the markup out itself.
    reads_markup: ClassVar[bool] = False

    def __init__(self, argument: str | None, given: Mapping[str, Any], markup: RougeSettings) -> None:
        self.argument = argument
        #: The values of those `options` that the user gave.
        self.given = given
        self.markup = markup

    @abc.abstractmethod
    def statistics(self, texts: Sequence[str], lines: Sequence[Line]) -> np.ndarray:
        """[texts, statistics], each text against the line in its place."""

    def corpus_scores(self, sums: np.ndarray) -> np.ndarray:
        """[...] in percent, from [..., statistics]. By default the first over the second.

        So a mean over lines has the statistics (score, 1), and an error rate has (errors, length).
        """
        return 100 * sums[..., 0] / np.where(sums[..., 1], sums[..., 1], 1)

    def line_scores(self, statistics: np.ndarray) -> np.ndarray:
        """Each text's own score."""
        return self.corpus_scores(statistics)

    def scores(self, texts: Sequence[str], lines: Sequence[Line]) -> np.ndarray:
        """`line_scores` from the texts, to which a scorer may know a faster way."""
        return self.line_scores(np.asarray(self.statistics(texts, lines)))

    def pairs_by_line(
        self, lines: Sequence[Sequence[str]], sources: Sequence[str | None]
    ) -> list[np.ndarray]:
        """The `pairs` of each line's texts, which a model scores faster all at once."""
        matrices = []
        for texts, source in zip(lines, sources, strict=True):
            self.adapt(texts)
            matrices.append(self.pairs(texts, source))
        return matrices

    def pairs(self, texts: Sequence[str], source: str | None) -> np.ndarray:
        """[texts, texts]: the score of text i, with text j for its reference."""
        lines = [Line((text,), source) for text in texts]
        scores = self.scores([text for text in texts for _ in lines], lines * len(texts))
        return scores.reshape(len(texts), len(texts))

    def adapt(self, references: Sequence[str]) -> None:  # noqa: B027
        """Is shown a sample of the references before any text, in case it goes by their language."""

    def warn_if_misread(self, texts: Sequence[str], name: str) -> None:  # noqa: B027
        """Of a system's texts that this scorer alone would score wrongly."""

    def signature(self, fields: Mapping[str, object]) -> str:
        """All that decides its scores. `fields` tell of the references and the test."""
        own = {self.needs_argument.lower(): self.argument} if self.needs_argument else {}
        given = {name: getattr(value, "__name__", value) for name, value in self.given.items()}
        every = {**fields, **own, **given, "version": __version__}
        return "|".join(f"{key}:{value}" for key, value in every.items())

    @classmethod
    def line_title(cls) -> str:
        """What `line_scores` are called."""
        return f"sentence {cls.title}"
