"""What every kind of member provides. A new kind is a subclass, and a line of `members_file.KINDS`."""

import abc
import dataclasses
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from onmt_postens.decoder.member import Member
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.files.words import WordVectors
from onmt_postens.members.entry import Entry
from onmt_postens.members.fingerprint import FileDigest, Fingerprint
from onmt_postens.selection.fusion.veto import OutputScorer


class EngineNote(NamedTuple):
    """What the log says of how a member will run."""

    level: int
    text: str


@dataclass(frozen=True, kw_only=True)
class MemberSpec(abc.ABC):
    """All that a worker needs to load a member. It is small, and is pickled on its way there."""

    #: Whether its work is done elsewhere, so that it needs a thread here and no core.
    is_remote: ClassVar[bool] = False
    #: Whether each candidate is a request, which costs too much to lose with an unfinished chunk.
    is_paid: ClassVar[bool] = False
    #: Whether its candidates come with log-probabilities.
    gives_log_probs: ClassVar[bool] = True
    #: Keys of its entry that elsewhere mark another kind.
    other_marks: ClassVar[tuple[str, ...]] = ()

    name: str = ""
    settings: DecodeSettings
    #: Its vote in selection, if `--members` gives it one.
    weight: float | None = None
    #: Tells apart the random numbers of members that sample, so that copies of one model differ.
    random_stream: int = 0

    @classmethod
    @abc.abstractmethod
    def from_entry(cls, entry: Entry) -> "MemberSpec":
        """From its entry in a members file. The name and the weight are filled in afterwards."""

    @abc.abstractmethod
    def default_name(self) -> str | Path:
        """A path stands for its stem, with enough of its folder to tell it from the other members'."""

    @abc.abstractmethod
    def checked(self, selecting: bool) -> "MemberSpec":
        """Itself, ready to load. Raises InputError, before any decoding, for what would stop it.

        `selecting` says that a selector will choose among the members' outputs.
        """

    @abc.abstractmethod
    def fingerprint(self, file_digest: FileDigest) -> Fingerprint:
        """All that decides its text. Saved candidates are reused while this stays the same."""

    @abc.abstractmethod
    def load(self, device: str) -> Member:
        """Called in the worker. Heavy libraries are imported here."""

    def weight_bytes(self) -> int:
        """The memory that its weights take, which limits the number of workers."""
        return 0

    def files(self) -> list[str]:
        """What it reads: no output may overwrite these, and every node of a cluster needs them."""
        return []

    def with_absolute_paths(self) -> "MemberSpec":
        """For a node of a cluster, which may have another working folder."""
        return self

    def for_pieces(self) -> "MemberSpec":
        """As it decodes a source that is in subword pieces already."""
        return dataclasses.replace(self, settings=self.settings.without_own_subwords())

    def candidates_a_line(self) -> int | None:
        """The most that it gives, or None if that is not known beforehand."""
        return self.settings.n_best

    def length_option(self) -> str:
        """What a user raises when its outputs are cut off."""
        if self.is_remote:
            return "`max_tokens:`"
        return "-max_length_ratio" if self.settings.max_length_ratio > 0 else "-max_length"

    def copy_key(self) -> Hashable:
        """Equal, and not None, for remote members that would share their samples but for `random_stream`."""
        return None

    def engine_note(self, device: str) -> EngineNote | None:
        return None

    def stack_key(self) -> Hashable:
        """Equal, and not None, for members that a GPU can run as one stack."""
        return None

    def member_names(self) -> Sequence[str]:
        """A stack has several."""
        return (self.name,)

    def stacked_with(self, others: Sequence["MemberSpec"]) -> "MemberSpec":
        """One member that gives the candidates of all, each under its own member's name."""
        raise NotImplementedError

    def source_words(self) -> Collection[str]:
        """Its source vocabulary, if it is known: it helps to tell whether a source is in pieces already."""
        return ()

    def lowercases_source(self) -> bool:
        """Whether it looks words up in lower case."""
        return False

    def target_vectors(self) -> tuple[str, WordVectors] | None:
        """The file and the word vectors that stand in for --embeddings, if it has any."""
        return None

    def output_scorers(self, device: str) -> dict[str, Callable[[], OutputScorer]]:
        """By model, a function that loads what can veto a fused text."""
        return {}
