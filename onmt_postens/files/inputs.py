"""The files that a command is given, before any is read."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

from onmt_postens.candidates import Candidates
from onmt_postens.files.lines import allow_open_files
from onmt_postens.files.names import member_names
from onmt_postens.files.outside_scores import with_outside_scores
from onmt_postens.files.pool import Lines, Ratings
from onmt_postens.files.records.systems import RecordSettings
from onmt_postens.files.score_file import ScoreLines
from onmt_postens.files.score_folder import read_scores, score_files
from onmt_postens.files.streams import FilePath, display_name


@dataclass(frozen=True)
class InputFiles:
    #: Those that hold the candidates.
    paths: Sequence[FilePath]
    #: One of `pool_file.FORMATS`; None tells each file's from its suffix and its first lines.
    format: str | None = None
    #: How many consecutive lines answer one input, in each file that has no ids.
    lines_per_input: int = 1
    #: For a field of `Candidate`, a file of numbers that goes with each of `paths`.
    numbers: Mapping[str, Sequence[FilePath]] = field(default_factory=dict)
    encoding: str | None = None
    #: None unless they are read as records.
    records: RecordSettings | None = None
    #: Folders that each give the candidates one of their `outside_scores`.
    outside_scores: Sequence[FilePath] = ()
    #: Each of these gives the part of a `Pool` that has its name. The ratings are a folder.
    sources: FilePath | None = None
    references: Sequence[FilePath] = ()
    extras: Sequence[FilePath] = ()
    documents: FilePath | None = None
    ratings: FilePath | None = None

    @property
    def aligned(self) -> list[FilePath]:
        """`paths`, and then the files of numbers."""
        return [*self.paths, *itertools.chain.from_iterable(self.numbers.values())]

    @property
    def extra_names(self) -> list[str]:
        """None of them is also a member's."""
        return member_names([*self.paths, *self.extras])[len(self.paths) :]

    def all(self) -> list[FilePath]:
        """Every file that may be read."""
        folders = filter(None, [*self.outside_scores, self.ratings])
        scores = itertools.chain.from_iterable(map(score_files, folders))
        single = filter(None, [self.documents, self.sources])
        return [*self.aligned, *scores, *self.extras, *self.references, *single]

    def with_outside_scores(
        self, blocks: Callable[[bool], Iterator[Lines]], lines_of: ScoreLines
    ) -> Callable[[bool], Iterator[Lines]]:
        def scored(_named: bool) -> Iterator[Lines]:
            allow_open_files(len(self.all()))
            named = cast(Iterator[Candidates], blocks(True))
            return with_outside_scores(named, self.outside_scores, lines_of)

        return scored if self.outside_scores else blocks

    def read_ratings(self, lines_of: ScoreLines) -> Ratings | None:
        if not (folder := self.ratings):
            return None
        return Ratings(
            display_name(folder),
            lambda lines, first: read_scores(folder, lines, lines_of=lines_of, first=first),
        )
