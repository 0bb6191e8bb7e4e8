"""A member that asks a running `onmt_server`, which decodes with the settings of its own config."""

import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar
from urllib.parse import urlsplit

from annotated_types import Interval

from onmt_postens.bearer import is_loopback
from onmt_postens.candidates import CUT_OFF, REFUSED, Candidate, Candidates
from onmt_postens.decoder.batching import batches
from onmt_postens.decoder.member import Chunk, Progress, empty_answer
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.errors import InputError, MemberError
from onmt_postens.files.lines import half_character, one_line
from onmt_postens.members.entry import Entry
from onmt_postens.members.fingerprint import FileDigest, Fingerprint
from onmt_postens.members.spec import MemberSpec

#: The settings that are ours to honour. The rest are the server's.
_HONOURED = frozenset({"batch_size", "batch_type", "n_best"})
_BATCH_LINES = 30
_PROBES = (
    "the quick brown fox jumps over the lazy dog .",
    "prices rose by 3 percent on monday , officials said .",
)
#: The key that a refusal with this status points to; otherwise `url`.
_SUSPECT_KEYS = {401: "token_env", 403: "token_env", 413: "batch_size"}

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ServerSpec(MemberSpec):
    """A running `onmt_server`, or anything else that speaks its protocol."""

    is_remote: ClassVar[bool] = True
    gives_log_probs: ClassVar[bool] = False

    #: Up to and including the server's `--url_root`.
    url: str
    #: None takes the server's only model.
    model_id: int | str | None
    #: Seconds of silence after which a request has failed.
    timeout: float
    retries: int
    #: The environment variable that holds a bearer token.
    token_env: str | None
    prompt: str

    @classmethod
    def from_entry(cls, entry: Entry) -> "ServerSpec":
        url = _root(entry.take("url", Any))
        fields = connection_fields(entry, url)
        fields["model_id"] = entry.take("id", Annotated[int, Interval(ge=0, le=2**53)])
        entry.refuse_other_keys(
            _HONOURED, "a server decodes with the settings of its own config; set it there."
        )
        return cls(**fields, url=url, settings=entry.settings())

    def default_name(self) -> str:
        host = urlsplit(self.url).netloc
        return host if self.model_id is None else f"{host}/{self.model_id}"

    def checked(self, selecting: bool) -> "ServerSpec":
        """Whether it answers is left to the run, which may carry on without it."""
        return self

    def fingerprint(self, file_digest: FileDigest) -> Fingerprint:
        with closing(self.load("cpu")) as member:
            return Fingerprint(
                member.model_fingerprint(), {"n_best": self.settings.n_best}, prompt=self.prompt
            )

    def load(self, device: str) -> "ServerMember":
        return ServerMember(self)


class ServerMember:
    def __init__(self, spec: ServerSpec) -> None:
        from onmt_postens.members.remote.http_client import JsonClient  # urllib3 is slow to import.

        self._spec = spec
        self._client = JsonClient(spec.url, spec.timeout, spec.retries, spec.token_env)
        self._model: dict[str, Any] | None = None

    def translate(self, chunk: Chunk, progress: Progress) -> Candidates:
        if self._model is None:
            self._model = self._describe_model()
            self._warn_of_other_settings(self._model["opt"])
        sources = {
            position: self._spec.prompt.replace("{src}", source)
            for position, source in chunk.filled_sources().items()
        }
        progress(len(chunk.sources) - len(sources))
        answers = [empty_answer(self._spec.name) for _ in chunk.sources]
        for positions in self._batches(sources, self._model["opt"]):
            lines = self._ask(self._model, [sources[position] for position in positions])
            for position, line in zip(positions, lines, strict=True):
                answers[position] = line
            progress(len(positions))
        return answers

    def model_fingerprint(self) -> Any:
        """Changes when the server's model does.

        The host's server does not describe its weights, but its scores for two fixed lines depend on them.
        """
        model = self._describe_model()
        described = {key: model.get(key) for key in ("models", "opt", "tokenizer")}
        if DecodeSettings(host_options=model["opt"]).samples:
            return described
        best = [line[0] for line in self._ask(model, _PROBES)]
        return [described, [(each.text, round(each.search_score or 0.0, 3)) for each in best]]

    def close(self) -> None:
        self._client.close()

    def _describe_model(self) -> dict[str, Any]:
        """Also finds a wrong id, which crashes the host's handler and would pass for a broken server."""
        reply = self._request("models")
        try:
            models = {model["model_id"]: {**model, "opt": dict(model.get("opt", {}))} for model in reply}
        except (AttributeError, KeyError, TypeError, ValueError):
            raise self._not_the_protocol("models") from None
        return self._chosen(models)

    def _chosen(self, models: Mapping[Any, dict[str, Any]]) -> dict[str, Any]:
        wanted = self._spec.model_id
        if wanted is None and len(models) == 1:
            (wanted,) = models
        if wanted not in models:
            ids = ", ".join(map(str, models)) or "none"
            raise InputError(f"{self._spec.url} has the model ids {ids}; give one of them as `id:`.")
        return models[wanted]

    def _warn_of_other_settings(self, theirs: Mapping[str, Any]) -> None:
        ours = self._spec.settings.changed()
        if other := [
            name for name in ours if name not in _HONOURED and not _same(theirs.get(name), ours[name])
        ]:
            log.warning(
                "a server decodes with the settings of its own config, so it does not follow -%s.",
                ", -".join(other),
            )

    def _batches(self, sources: Mapping[int, str], theirs: Mapping[str, Any]) -> Iterator[list[int]]:
        """The host caps a whole batch by its longest source, so lines under a cap go with their equals."""
        lengths = {position: len(source.split(" ")) for position, source in sources.items()}
        capped = not _same(theirs.get("max_length_ratio"), 0)
        settings = self._spec.settings
        ordered = sorted(lengths, key=lengths.__getitem__)
        for _, alike in itertools.groupby(ordered, lambda position: lengths[position] if capped else None):
            group = list(alike)
            sizes = [lengths[position] for position in group]
            for batch in batches(sizes, settings.batch_size or _BATCH_LINES, settings.batch_type == "tokens"):
                yield [group[index] for index in batch]

    def _ask(self, model: Mapping[str, Any], sources: Sequence[str]) -> Candidates:
        reply = self._request("translate", [{"id": model["model_id"], "src": line} for line in sources])
        wanted, options = self._spec.settings.n_best, model["opt"]
        unpenalised = (
            options.get("length_penalty") == "none" and options.get("coverage_penalty", "none") == "none"
        )
        lines: Candidates = [[] for _ in sources]
        try:
            for rank, entries in enumerate(reply[:wanted]):
                for line, entry in zip(lines, entries, strict=True):
                    line.append(self._candidate(entry, rank, unpenalised))
        except (AttributeError, KeyError, TypeError, ValueError):
            raise self._not_the_protocol("translate") from None
        self._require_whole_characters(lines)
        if len(reply) < wanted:
            raise InputError(
                f"{self._spec.url} gives {len(reply)} outputs a line, and {wanted} are needed; "
                "raise n_best in its config, or lower --pool_size."
            )
        return lines

    def _candidate(self, entry: Mapping[str, Any], rank: int, unpenalised: bool) -> Candidate:
        score = None if entry.get("pred_score") is None else float(entry["pred_score"])
        ending = entry.get("finish_reason")  # Our own server gives it.
        return Candidate(
            one_line(entry["tgt"]),
            self._spec.name,
            score if unpenalised else None,
            rank,
            search_score=score,
            finish_reason=ending if ending in (CUT_OFF, REFUSED) else None,
        )

    def _require_whole_characters(self, lines: Candidates) -> None:
        if half := half_character("".join(each.text for line in lines for each in line)):
            raise MemberError(f"{self._spec.url} answered with {half}, which is half of a character.")

    def _request(self, route: str, items: list[dict[str, Any]] | None = None) -> Any:
        # The host's server crashes on a feature mark, and would do so at every try.
        has_mark = any("￨" in item["src"] for item in items or ())
        reply = self._client.request(
            route, items, lambda reply: None if has_mark and reply.status == 500 else reply.passing_trouble()
        )
        if reply.status == 200:
            return reply.content
        if reply.status == 500:
            raise InputError(f"{self._spec.url} cannot take a source line with ￨ ({reply}); remove it.")
        answer = f"{self._spec.url}/{route} answered {reply}"
        if reply.status == 422:
            raise InputError(f"{answer}.")
        kind = InputError if reply.status == 413 else MemberError
        raise kind(f"{answer}; check `{_SUSPECT_KEYS.get(reply.status, 'url')}:`.")

    def _not_the_protocol(self, route: str) -> MemberError:
        return MemberError(f"{self._spec.url}/{route} did not answer as onmt_server does; check `url:`.")


def _same(theirs: Any, ours: Any) -> bool:
    """A server's config may spell 0 as 0.0 or "0"."""
    try:
        return float(theirs) == float(ours)
    except (TypeError, ValueError):
        return bool(theirs == ours)


def connection_fields(entry: Entry, url: str, default_timeout: float = 120.0) -> dict[str, Any]:
    """The fields of a `ServerSpec` that every kind of server has alike."""
    token_env = entry.take("token_env", Any)
    # Checked here, since the usual message would repeat a token that was given by mistake.
    if token_env is not None and not (isinstance(token_env, str) and token_env.isidentifier()):
        raise InputError("token_env: expected the name of an environment variable, not the token itself.")
    allows_http, parts = entry.take("allow_http", bool, False), urlsplit(url)
    if token_env and parts.scheme == "http" and not (allows_http or is_loopback(parts.hostname or "")):
        raise InputError(
            f"token_env: the token would reach {parts.hostname} unencrypted; "
            "give an https:// URL, or `allow_http: true` if you trust the network."
        )
    return {
        "token_env": token_env,
        "timeout": entry.take("timeout", Annotated[float, Interval(ge=0.001, le=86_400)], default_timeout),
        "retries": entry.take("retries", Annotated[int, Interval(ge=0, le=20)], 3),
        "prompt": entry.take_prompt(),
    }


def checked_url(url: Any, key: str, example: str) -> str:
    """Without a closing slash. `key` is where the members file has it."""
    text = str(url).strip()
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if "?" in text:  # It is not repeated, since some services take their key there.
        raise InputError(f"{key}: cannot take that query after `?`; a key goes through `token_env:`.")
    if "@" in (parts.netloc if valid else text):
        raise InputError(f"{key}: holds a user name or password; give a bearer token through `token_env:`.")
    if not valid or parts.fragment or not text.isascii() or len(text.split()) > 1:
        raise InputError(f"{key}: expected such as {example}, found {url!r}.")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"


def _root(url: Any) -> str:
    """A bare host gets the host's default root, and a whole route is cut back to its root."""
    text = checked_url(url, "url", "http://127.0.0.1:5000/translator")
    return text.removesuffix("/translate") if urlsplit(text).path else f"{text}/translator"
