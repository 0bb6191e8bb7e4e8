"""A member that asks a running `onmt_server`, which decodes with the settings of its own config."""

import http.client
import itertools
import json
import logging
import os
import socket
import ssl
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError, MemberError
from onmt_postens.files.lines import one_line
from onmt_postens.search.batching import batches
from onmt_postens.search.member import (
    Candidates,
    Chunk,
    MemberSpec,
    Progress,
    Server,
    changed_settings,
    empty_answer,
)
from onmt_postens.search.settings import DecodeSettings

#: The settings that are ours to honour. The rest are the server's.
HONOURED = frozenset({"batch_size", "batch_type", "n_best"})

_BATCH_LINES = 30
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
_MAX_REPLY_BYTES = 64 << 20
_PROBES = (
    "the quick brown fox jumps over the lazy dog .",
    "prices rose by 3 percent on monday , officials said .",
)

log = logging.getLogger(__name__)


class _Transient(Exception):
    """A failure that a later try may not meet."""


class ServerMember:
    def __init__(self, spec: MemberSpec) -> None:
        assert spec.server
        self._spec, self._server = spec, spec.server
        self._client = _Client(spec.server)
        # Asked for on first use and not here, so that `close` can interrupt the wait.
        self._model: dict[str, Any] | None = None

    def translate(self, chunk: Chunk, progress: Progress) -> Candidates:
        if self._model is None:
            self._model = self._describe_model()
            self._warn_of_other_settings(self._model["opt"])
        sources = {
            position: self._spec.prompted(source)
            for position, line in enumerate(chunk.sources)
            if (source := one_line(line))
        }
        progress(len(chunk.sources) - len(sources))
        answers = [empty_answer(self._spec.name) for _ in chunk.sources]
        for positions in self._batches(sources, self._model["opt"]):
            lines = self._ask(self._model, [sources[position] for position in positions])
            for position, line in zip(positions, lines, strict=True):
                answers[position] = line
            progress(len(positions))
        return answers

    def fingerprint(self) -> Any:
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
        reply = self._client.request("models")
        try:
            models = {model["model_id"]: {**model, "opt": dict(model.get("opt", {}))} for model in reply}
        except (AttributeError, KeyError, TypeError, ValueError):
            raise self._not_the_protocol("models") from None
        wanted = self._server.model_id
        if wanted is None and len(models) == 1:
            (wanted,) = models
        if wanted not in models:
            ids = ", ".join(map(str, models)) or "none"
            raise InputError(f"{self._server.url} has the model ids {ids}; give one of them as `id:`.")
        return models[wanted]

    def _warn_of_other_settings(self, theirs: Mapping[str, Any]) -> None:
        ours = changed_settings(self._spec.settings)
        if other := [
            name for name in ours if name not in HONOURED and not _same(theirs.get(name), ours[name])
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
        for _, alike in itertools.groupby(
            sorted(lengths, key=lengths.__getitem__), lambda position: capped and lengths[position]
        ):
            group = list(alike)
            sizes = [lengths[position] for position in group]
            for batch in batches(sizes, settings.batch_size or _BATCH_LINES, settings.batch_type == "tokens"):
                yield [group[index] for index in batch]

    def _ask(self, model: Mapping[str, Any], sources: Sequence[str]) -> Candidates:
        reply = self._client.request(
            "translate", [{"id": model["model_id"], "src": line} for line in sources]
        )
        wanted, options = self._spec.settings.n_best, model["opt"]
        unpenalised = (
            options.get("length_penalty") == "none" and options.get("coverage_penalty", "none") == "none"
        )
        lines: Candidates = [[] for _ in sources]
        try:
            for rank, entries in enumerate(reply[:wanted]):
                for line, entry in zip(lines, entries, strict=True):
                    score = None if entry.get("pred_score") is None else float(entry["pred_score"])
                    text, log_prob = one_line(entry["tgt"]), score if unpenalised else None
                    line.append(Candidate(text, self._spec.name, log_prob, rank, search_score=score))
        except (AttributeError, KeyError, TypeError, ValueError):
            raise self._not_the_protocol("translate") from None
        if len(reply) < wanted:
            raise InputError(
                f"{self._server.url} gives {len(reply)} outputs a line, and {wanted} are needed; "
                "raise n_best in its config, or lower --pool_size."
            )
        return lines

    def _not_the_protocol(self, route: str) -> MemberError:
        return MemberError(f"{self._server.url}/{route} did not answer as onmt_server does; check `url:`.")


def _same(theirs: Any, ours: Any) -> bool:
    """A server's config may spell 0 as 0.0 or "0"."""
    try:
        return float(theirs) == float(ours)
    except (TypeError, ValueError):
        return bool(theirs == ours)


class _Client:
    """JSON over HTTP with bounded retries. It follows no redirect, so only the named host gets a token."""

    def __init__(self, server: Server) -> None:
        self._server, self._url = server, urlsplit(server.url)
        self._headers = {"Content-Type": "application/json"}
        if server.token_env:
            token = os.environ.get(server.token_env, "").strip()
            if not (token and token.isascii() and token.isprintable()):
                raise InputError(f"token_env: the environment variable {server.token_env} holds no token.")
            self._headers["Authorization"] = f"Bearer {token}"
        self._closed = threading.Event()
        self._socket: socket.socket | None = None

    def request(self, route: str, items: list[dict[str, Any]] | None = None) -> Any:
        tries = self._server.retries + 1
        for number in range(tries):
            if self._closed.wait(min(_FIRST_PAUSE * 2 ** (number - 1), _LONGEST_PAUSE) if number else 0):
                raise MemberError("the run has stopped")
            try:
                return self._try(route, items)
            except _Transient as failure:
                reason = str(failure)
        raise MemberError(f"{self._server.url}/{route} failed{f' {tries} times' * (tries > 1)}: {reason}.")

    def close(self) -> None:
        """From another thread, it ends a request at once."""
        self._closed.set()
        if waiting := self._socket:
            with suppress(OSError):
                waiting.shutdown(socket.SHUT_RDWR)

    def _try(self, route: str, items: list[dict[str, Any]] | None) -> Any:
        status, body = self._exchange(route, items)
        try:
            reply = json.loads(body)
        except (ValueError, RecursionError):
            reply = None
        error = (
            " ".join(str(reply["error"]).split())[:300]
            if isinstance(reply, dict) and "error" in reply
            else ""
        )
        if status == 200 and not error:
            return reply
        reason = f"HTTP {status}, {error.rstrip('.')}" if error else f"HTTP {status}"
        if status == 500 and any("￨" in item["src"] for item in items or ()):
            raise InputError(f"{self._server.url} cannot take a source line with ￨ ({reason}); remove it.")
        if status >= 500 or status in (200, 408, 429):
            raise _Transient(reason)
        advice = {401: "token_env", 403: "token_env", 413: "batch_size"}.get(status, "url")
        kind = InputError if status in (413, 422) else MemberError
        check = "" if status == 422 else f"; check `{advice}:`"
        raise kind(f"{self._server.url}/{route} answered {reason}{check}.")

    def _exchange(self, route: str, items: list[dict[str, Any]] | None) -> tuple[int, bytes]:
        kind = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        connection = kind(self._url.netloc, timeout=self._server.timeout)
        try:
            connection.connect()
            self._socket = connection.sock
            if self._closed.is_set():
                raise _Transient("stopped")
            body = None if items is None else json.dumps(items).encode()
            connection.request("POST" if body else "GET", f"{self._url.path}/{route}", body, self._headers)
            with connection.getresponse() as response:
                content = response.read(_MAX_REPLY_BYTES + 1)
                if len(content) > _MAX_REPLY_BYTES:
                    raise MemberError(
                        f"{self._server.url}/{route} sent more than {_MAX_REPLY_BYTES >> 20} MB."
                    )
                if response.length:
                    raise _Transient("the answer was cut off")
                return response.status, content
        except TimeoutError:
            raise _Transient(f"no answer within {self._server.timeout:g} s (`timeout:`)") from None
        except ssl.SSLCertVerificationError as error:
            raise MemberError(f"{self._server.url}: {error.verify_message}; see SSL_CERT_FILE.") from None
        except (OSError, http.client.HTTPException) as error:
            raise _Transient(getattr(error, "strerror", None) or type(error).__name__) from None
        finally:
            self._socket = None
            connection.close()
