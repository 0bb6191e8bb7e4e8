"""What an OpenAI-compatible server is sent: one request for each sample of each source."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from onmt_postens.decoder.conversation import Conversation

ROUTES = {"chat": "chat/completions", "completions": "completions"}
MOST_SAMPLES = 10_000
#: Seeds stay below a prime that fits every server's integers, so that no two steps give the same one.
_SEEDS = 2**31 - 1
#: In steps of 1, members with the seeds 1 and 2 would share most of their samples.
_SEED_STEP = 1_000_003


@dataclass(frozen=True, kw_only=True)
class Requests:
    #: Without the route, such as http://127.0.0.1:8000/v1. It may end in Azure's query.
    url: str
    api: str
    model: str
    #: Stands for the weights, which no endpoint describes: the user changes it when they change.
    revision: str
    system: str | None
    prompt: str
    #: The first sample's. None sends no seed, which some servers would refuse.
    seed: int | None
    #: The rest of each body.
    parameters: Mapping[str, Any]
    #: Tells apart the samples of members that are alike.
    random_stream: int = 0

    @property
    def route(self) -> str:
        return ROUTES[self.api]

    @property
    def draws_at_random(self) -> bool:
        return self.parameters.get("temperature") != 0

    def body(self, source: Conversation, sample: int) -> dict[str, Any]:
        """It has no `n`, which many servers refuse or ignore."""
        prompt = self.prompt.replace("{src}", source.text)
        body: dict[str, Any] = {"model": self.model, **source.parameters(self.parameters)}
        if self.api == "chat":
            body["messages"] = source.messages(self.system, prompt)
        else:
            body["prompt"] = prompt
        if self.seed is not None:
            body["seed"] = (self.seed + _SEED_STEP * self._draw(sample)) % _SEEDS
        return body

    def key(self, source: Conversation, sample: int) -> list[Any]:
        """All that decides one answer. The line's number is no part of it, so lines may move."""
        return [self.url, self.route, self.revision, self.body(source, sample), self._draw(sample)]

    def _draw(self, sample: int) -> int:
        return sample + MOST_SAMPLES * self.random_stream
