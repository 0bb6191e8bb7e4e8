"""What a member is: source lines in, candidates for each line out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from onmt_postens.candidates import Candidate
from onmt_postens.search.settings import COMMON_OPTIONS, DecodeSettings

#: Each line's candidates, in the lines' order.
Candidates = list[list[Candidate]]
#: Told how many more lines are done.
Progress = Callable[[int], object]

RUNTIME_ENSEMBLES = ("EnsSum", "EnsMul")


@dataclass(frozen=True)
class Server:
    """A running `onmt_server`, or anything else that speaks its protocol."""

    #: Up to and including the server's `--url_root`.
    url: str
    #: None takes the server's only model.
    model_id: int | None = None
    #: Seconds of silence after which a request has failed.
    timeout: float = 120.0
    retries: int = 3
    #: The environment variable that holds a bearer token.
    token_env: str | None = None


@dataclass(frozen=True)
class HuggingFaceModel:
    """A sequence-to-sequence model, by its name on the hub or its folder."""

    name: str
    #: A branch, tag or commit on the hub. `members.checked` makes it a commit, the same for every worker.
    revision: str | None = None


@dataclass(frozen=True)
class MemberSpec:
    """All that a worker needs to build a member."""

    name: str
    #: Empty for a server and for a Hugging Face model.
    checkpoints: tuple[str, ...]
    settings: DecodeSettings
    #: How several checkpoints are joined at each step: one of RUNTIME_ENSEMBLES, or None for the host's way.
    runtime_ensemble: str | None = None
    #: Tells apart the random numbers of members that sample, so that copies of one model differ.
    random_stream: int = 0
    #: Its vote in selection, if `--members` gives it one.
    weight: float | None = None
    server: Server | None = None
    hf: HuggingFaceModel | None = None
    #: What a server or a Hugging Face model is sent, with `{src}` standing for the source line.
    prompt: str = "{src}"

    def prompted(self, source: str) -> str:
        return self.prompt.replace("{src}", source)


@dataclass(frozen=True)
class Chunk:
    """Consecutive source lines."""

    sources: Sequence[str]
    #: The lines of `-tgt`, when it is given.
    targets: Sequence[str] | None = None
    #: The number of the first, from 1, for messages.
    first_line: int = 1


class Member(Protocol):
    def translate(self, chunk: Chunk, progress: Progress) -> Candidates:
        """At least one candidate for every line, best first. A blank line gets an empty one."""

    def close(self) -> None:
        """Called once, after the last chunk."""


def empty_answer(member: str) -> list[Candidate]:
    """The answer to a blank line, which is certain."""
    return [Candidate("", member, log_prob=0.0, length=0, search_score=0.0)]


def changed_settings(settings: DecodeSettings) -> dict[str, Any]:
    """The options that are not at their defaults, by the host's names."""
    common = {name: getattr(settings, name) for name in COMMON_OPTIONS}
    changed = {name: value for name, value in common.items() if value != getattr(DecodeSettings, name)}
    return changed | dict(settings.host_options)
