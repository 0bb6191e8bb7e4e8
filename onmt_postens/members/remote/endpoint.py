"""A member that is a language model behind an OpenAI-compatible endpoint."""

import dataclasses
import json
import logging
import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import urlsplit

from annotated_types import Interval

from onmt_postens.decoder.conversation import Conversation
from onmt_postens.decoder.member import Member
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.errors import InputError
from onmt_postens.members.entry import Entry
from onmt_postens.members.fingerprint import FileDigest, Fingerprint
from onmt_postens.members.language_model_keys import (
    KEY_TYPES,
    Api,
    CutOff,
    Text,
    identical_samples,
    refuse_source_in_system,
)
from onmt_postens.members.remote.endpoint_member import EndpointMember
from onmt_postens.members.remote.endpoint_requests import MOST_SAMPLES, ROUTES, Requests
from onmt_postens.members.remote.server import checked_url, connection_fields
from onmt_postens.members.spec import MemberSpec

_ANY_SOURCE = Conversation("{src}")
#: Sent only where the entry has them.
_PARAMETERS = KEY_TYPES | {"top_k": int}
#: What `options:` may not hold, with the key to give instead.
_OWN_FIELDS = {name: name for name in ("model", "prompt", "seed", *_PARAMETERS)} | {
    "messages": "prompt",
    "n": "samples",
}
#: Other programs' names for our keys.
_OTHER_NAMES = {
    **dict.fromkeys(("api_key", "api_key_env", "key", "key_env", "token"), "token_env"),
    "n": "samples",
    "max_length": "max_tokens",
    "system_prompt": "system",
}

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class EndpointSpec(MemberSpec):
    is_remote: ClassVar[bool] = True
    is_paid: ClassVar[bool] = True
    gives_log_probs: ClassVar[bool] = False
    other_marks: ClassVar[tuple[str, ...]] = ("model",)

    requests: Requests
    samples: int
    keeps_cut_off: bool
    skips_rejected: bool
    #: Over all calls together. None leaves each call the usual number.
    concurrency: int | None
    timeout: float
    retries: int
    token_env: str | None

    @classmethod
    def from_entry(cls, entry: Entry) -> "EndpointSpec":
        _refuse_other_names(entry)
        url, api = _root_and_api(entry.take("openai", Any))
        # A model writes its whole answer before any of it is sent.
        connection = connection_fields(entry, url, default_timeout=600.0)
        requests = _requests(entry, url, api, connection.pop("prompt"))
        samples = entry.take("samples", Annotated[int, Interval(ge=1, le=MOST_SAMPLES)], entry.pool_size or 1)
        if samples > 1 and not requests.draws_at_random:
            raise identical_samples(samples)
        keeps_cut_off = entry.take("cut_off", CutOff, "keep") == "keep"
        skips_rejected = entry.take("rejected", Literal["stop", "skip"], "stop") == "skip"
        concurrency = entry.take("concurrency", Annotated[int, Interval(ge=1, le=256)])
        entry.refuse_other_keys((), "unknown key; what else the server takes goes under `options:`.")
        if others := [name for name in entry.defaults.changed() if name not in ("seed", "n_best")]:
            log.warning(
                "`openai` members do not follow -%s; see docs/language-models.md.", ", -".join(others)
            )
        return cls(
            **connection,
            requests=requests,
            samples=samples,
            keeps_cut_off=keeps_cut_off,
            skips_rejected=skips_rejected,
            concurrency=concurrency,
            settings=DecodeSettings(),
        )

    def default_name(self) -> str:
        return self.requests.model.rpartition("/")[2] or self.requests.model

    def checked(self, selecting: bool) -> "EndpointSpec":
        """Whether it answers is left to the run, which may carry on without it."""
        return self

    def fingerprint(self, file_digest: FileDigest) -> Fingerprint:
        settings = {
            "samples": self.samples,
            "keeps_cut_off": self.keeps_cut_off,
            "skips_rejected": self.skips_rejected,
        }
        return Fingerprint(["openai", *self.requests.key(_ANY_SOURCE, 0)], settings)

    def load(self, device: str) -> Member:
        from onmt_postens.members.remote.http_client import JsonClient  # urllib3 is slow to import.

        return EndpointMember(
            name=self.name,
            requests=dataclasses.replace(self.requests, random_stream=self.random_stream),
            samples=self.samples,
            keeps_cut_off=self.keeps_cut_off,
            skips_rejected=self.skips_rejected,
            concurrency=self.concurrency,
            client=JsonClient(self.requests.url, self.timeout, self.retries, self.token_env),
        )

    def candidates_a_line(self) -> int:
        return self.samples

    def copy_key(self) -> Hashable:
        return json.dumps(self.requests.key(_ANY_SOURCE, 0), sort_keys=True)


def _requests(entry: Entry, url: str, api: str, prompt: str) -> Requests:
    api = entry.take("api", Api, api)
    if "model" not in entry:
        raise InputError("needs `model:`, the name that the server knows the model by.")
    system = entry.take("system", str)
    if system is not None and api != "chat":
        raise InputError("system: `api: completions` has no system message; put it in `prompt:`.")
    refuse_source_in_system(system)
    seed = entry.take("seed", int, entry.defaults.seed)
    return Requests(
        url=url,
        api=api,
        model=entry.take("model", Text),
        revision=str(entry.take("revision", Any, "")),
        system=system,
        prompt=prompt,
        seed=seed if seed >= 0 else None,
        parameters=_parameters(entry),
    )


def _refuse_other_names(entry: Entry) -> None:
    for theirs, ours in _OTHER_NAMES.items():
        if theirs in entry:
            what = " the name of the environment variable that holds the key" if ours == "token_env" else ""
            raise InputError(f"{theirs}: unknown key; give `{ours}:`{what}.")


def _root_and_api(url: Any) -> tuple[str, str]:
    """A bare host gets /v1, and a whole route is cut back to its root."""
    # Azure's query is the only one that is taken, since another may hold a key.
    azure = re.fullmatch(r"([^?]*)(\?api-version=[\w.-]+)", str(url).strip(), re.ASCII)
    url, query = azure.groups() if azure else (url, "")
    text = checked_url(url, "openai", "http://127.0.0.1:8000/v1")
    path = urlsplit(text).path
    for api, route in ROUTES.items():
        if path.endswith(f"/{route}"):
            return text.removesuffix(f"/{route}") + query, api
    return (text if path else f"{text}/v1") + query, "chat"


def _parameters(entry: Entry) -> dict[str, Any]:
    options = entry.take("options", dict[str, Any], {})
    for name in options:
        if name in _OWN_FIELDS:
            raise InputError(f"options: holds {name}; give `{_OWN_FIELDS[name]}:` beside `model:` instead.")
    try:
        options = json.loads(json.dumps(options, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"options: cannot be sent as JSON ({error}); put the value in quotes.") from None
    given = {name: entry.take(name, kind) for name, kind in _PARAMETERS.items()}
    if isinstance(given["stop"], str):  # llama.cpp's completions ignore one that is not in a list.
        given["stop"] = [given["stop"]]
    return options | {name: value for name, value in given.items() if value is not None}
