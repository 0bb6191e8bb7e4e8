"""Asks an OpenAI-compatible server for a chunk's samples, a few requests at a time."""

import logging
import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

from onmt_postens.candidates import CUT_OFF, REFUSED, Candidate, Candidates, Usage
from onmt_postens.decoder.conversation import Conversation
from onmt_postens.decoder.member import Chunk, Progress, empty_answer
from onmt_postens.errors import InputError, MemberError, PostEnsembleError
from onmt_postens.members.remote.endpoint_answers import (
    Completion,
    completion_in,
    passing_trouble,
    refuses_the_prompt,
    rejects_the_line,
)
from onmt_postens.members.remote.endpoint_requests import Requests
from onmt_postens.members.remote.http_reply import Reply

if TYPE_CHECKING:
    from onmt_postens.members.remote.http_client import JsonClient

_SUSPECT_KEYS = {
    400: "the member's keys, and the account",
    401: "`token_env:`",
    403: "`token_env:`",
    404: "`openai:`, `model:` and `api:`",
}
#: A source that no working server rejects.
_PROBE = Conversation("Hello")
#: Requests at a time for each call, unless the entry sets a limit for all together.
_USUAL_CONCURRENCY = 4
#: Someone waits for a lone source, so up to this many of its samples go out together.
_MOST_SAMPLES_AT_ONCE = 32
#: On fewer lines, samples that are all the same may be chance.
_FEWEST_ALIKE = 3

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class EndpointMember:
    """Several calls may use it at once."""

    name: str
    requests: Requests
    samples: int
    keeps_cut_off: bool
    skips_rejected: bool
    concurrency: int | None
    client: "JsonClient"
    _has_judged_samples: bool = False
    _has_answered: bool = False

    def __post_init__(self) -> None:
        self._places = threading.Semaphore(self.concurrency) if self.concurrency else nullcontext()

    def translate(self, chunk: Chunk, progress: Progress) -> Candidates:
        # A source keeps its line breaks, and one that is repeated is asked for once.
        sources = list(map(chunk.conversation, range(len(chunk.sources))))
        copies = Counter(source for source in sources if source.text.strip())
        progress(len(sources) - copies.total())
        rejections: dict[Conversation, Reply] = {}
        answers = self._answers(chunk, copies, rejections, progress)
        self._require_lines_at_fault(chunk, list(copies), rejections)
        self._warn_if_alike(answers, len(self._wanted(chunk)))
        return [
            [self._candidate(answers[source][sample], sample) for sample in self._wanted(chunk)]
            if source in answers
            else empty_answer(self.name)
            for source in sources
        ]

    def close(self) -> None:
        self.client.close()

    def _wanted(self, chunk: Chunk) -> Sequence[int]:
        return chunk.samples or range(self.samples)

    def _answers(
        self,
        chunk: Chunk,
        copies: Counter[Conversation],
        rejections: dict[Conversation, Reply],
        progress: Progress,
    ) -> dict[Conversation, dict[int, Completion]]:
        """By source and sample. After a failure nothing is sent, and what is under way is still saved."""
        answers: dict[Conversation, dict[int, Completion]] = {source: {} for source in copies}
        failed = threading.Event()

        def answer(source: Conversation, sample: int) -> Completion | None:
            try:
                with self._places:
                    return (
                        None if failed.is_set() else self._saved_or_asked(chunk, source, sample, rejections)
                    )
            except Exception:
                failed.set()
                raise

        at_once = _MOST_SAMPLES_AT_ONCE if len(copies) == 1 else _USUAL_CONCURRENCY
        threads = ThreadPoolExecutor(self.concurrency or at_once)
        try:
            asked = {
                threads.submit(answer, source, sample): (source, sample)
                for source in copies
                for sample in self._wanted(chunk)
            }
            for future in as_completed(asked):
                source, sample = asked[future]
                if not future.exception() and (completion := future.result()):
                    answers[source][sample] = completion
                    if len(answers[source]) == len(self._wanted(chunk)):
                        progress(copies[source])
        except MemberError:  # From `progress`: another member has failed the run.
            threads.shutdown(cancel_futures=True)
            raise
        finally:
            threads.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a slow model.
        for future, (source, _) in asked.items():
            if isinstance(error := future.exception(), _LineRefused):
                position = next(at for at in range(len(chunk.sources)) if chunk.conversation(at) == source)
                raise InputError(f"source line {chunk.first_line + position}: {error}")
            if error:
                raise error
        return answers

    def _saved_or_asked(
        self, chunk: Chunk, source: Conversation, sample: int, rejections: dict[Conversation, Reply]
    ) -> Completion:
        key = self.requests.key(source, sample)
        if chunk.replies and (saved := chunk.replies.find(key)):
            self._has_answered = True
            return Completion(**saved)
        reply = self._ask(source, sample)
        if completion := self._completion(chunk, source, reply):
            self._has_answered = True
            # A server that has recovered may answer where it refused the request, or sent nothing.
            if chunk.replies and reply.status == 200 and not completion.is_blank:
                chunk.replies.save(key, completion._asdict())
            return completion
        if not self.skips_rejected:
            raise _LineRefused(
                f"{self._address} answered {reply}; change the line or the member's keys, "
                "or give `rejected: skip`."
            )
        rejections[source] = reply
        return Completion("", REFUSED)  # It cost nothing, and another setting of the server may take it.

    def _ask(self, source: Conversation, sample: int) -> Reply:
        return self.client.request(self.requests.route, self.requests.body(source, sample), passing_trouble)

    def _completion(self, chunk: Chunk, source: Conversation, reply: Reply) -> Completion | None:
        """None if the server rejects the line."""
        if reply.status == 200:
            if completion := completion_in(reply):
                if chunk.spend:
                    chunk.spend(Usage(1, completion.prompt_tokens or 0, completion.completion_tokens or 0))
                return completion._replace(text=self.client.without_token(completion.text))
            raise MemberError(f"{self._address} sent no finished answer in OpenAI's form; check `openai:`.")
        if refuses_the_prompt(reply):
            return Completion("", REFUSED)
        if rejects_the_line(reply, source.parameters(self.requests.parameters) != self.requests.parameters):
            return None
        raise MemberError(
            f"{self._address} answered {reply}; check {_SUSPECT_KEYS.get(reply.status, '`openai:`')}."
        )

    def _require_lines_at_fault(
        self, chunk: Chunk, sources: list[Conversation], rejections: dict[Conversation, Reply]
    ) -> None:
        """A server that rejects all the last lines may reject any, as when its credit has run out."""
        if not sources or any(source not in rejections for source in sources[-2:]):
            return
        is_the_start = chunk.first_line == 1 and not chunk.samples  # A round may hold only the hard lines.
        took_none = is_the_start and len(sources) > 1 and not self._has_answered
        if took_none or not self._completion(chunk, _PROBE, self._ask(_PROBE, 0)):
            # Without a probe the lines may be at fault, and one client's must not put the member to rest.
            raise (InputError if took_none else MemberError)(
                f"{self._address} rejects every line with {rejections[sources[-1]]}; "
                f"check {_SUSPECT_KEYS[400]}."
            )

    @property
    def _address(self) -> str:
        return self.client.address(self.requests.route)

    def _candidate(self, completion: Completion, sample: int) -> Candidate:
        is_dropped = completion.finish_reason == CUT_OFF and not self.keeps_cut_off
        return Candidate(
            "" if is_dropped else completion.text,
            self.name,
            rank=sample,
            sampled=self.requests.draws_at_random,
            finish_reason=REFUSED if completion.is_blank else completion.finish_reason,
            prompt_tokens=completion.prompt_tokens,
            completion_tokens=completion.completion_tokens,
        )

    def _warn_if_alike(self, answers: dict[Conversation, dict[int, Completion]], samples: int) -> None:
        """Only the first lines are judged: a server that has sampled once can sample."""
        if self._has_judged_samples or samples == 1:
            return
        lines = [{each.text for each in line.values()} for line in answers.values()]
        if any(len(texts) > 1 for texts in lines):
            self._has_judged_samples = True
        elif sum(map(any, lines)) >= _FEWEST_ALIKE:
            self._has_judged_samples = True
            log.warning(
                "%s: its %d samples are the same on every line; raise `temperature:`, or see "
                "docs/language-models.md for servers that do not sample.",
                self.name,
                samples,
            )


class _LineRefused(PostEnsembleError):
    """The caller knows the line's number."""
