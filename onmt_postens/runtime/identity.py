"""A digest of all that decides a member's text, under which that text is saved."""

import dataclasses
import hashlib
import json
import os
from pathlib import Path
from typing import Any

from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.errors import MemberError
from onmt_postens.search.member import MemberSpec
from onmt_postens.search.settings import names_a_file

#: Raise it when a change to decoding alters the text, so that what was saved before is not reused.
DECODER_REVISION = 1


class Identity:
    """`key` follows content and never names: a moved or renamed checkpoint keeps it."""

    def __init__(self, spec: MemberSpec, known: dict[Any, str]) -> None:
        """`known` is shared by a run's members, so that a file that many of them use is read once."""
        self._spec, self._known = spec, known
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self._server_state = self._ask_server()
        if spec.server:
            model, settings = self._server_state, {"n_best": spec.settings.n_best}
        else:
            model, settings = self._weights(), self._settings()
        self.key = digest(
            [DECODER_REVISION, model, settings, spec.runtime_ensemble, spec.prompt, spec.random_stream]
        )

    def require_unchanged(self) -> None:
        """A model replaced during the run must not have its text saved under the old one's key."""
        changed = [path for path, stamp in self._stamps.items() if _stamp(path) != stamp]
        try:
            if self._spec.server and self._ask_server() != self._server_state:
                changed.append(f"the model of {self._spec.server.url}")
        except MemberError as error:
            raise MemberError(f"member {self._spec.name}: {error}") from error
        if changed:
            raise MemberError(f"member {self._spec.name}: {changed[0]} changed during the run; run it again.")

    def _ask_server(self) -> Any:
        if not self._spec.server:
            return None
        from onmt_postens.members.server import ServerMember

        return ServerMember(self._spec).fingerprint()

    def _weights(self) -> Any:
        if not (model := self._spec.hf):
            return [
                [self._content(file) for file in (path, *open_checkpoint(path).shards)]
                for path in self._spec.checkpoints
            ]
        if model.revision:
            return [model.name, model.revision]
        return {file.name: self._content(str(file)) for file in Path(model.name).iterdir() if file.is_file()}

    def _settings(self) -> dict[str, Any]:
        settings = dataclasses.asdict(self._spec.settings)
        if not self._spec.settings.samples:
            del settings["seed"]
            if settings["speed"] == "exact":  # then the batches change the speed alone
                del settings["batch_size"], settings["batch_type"]
        settings["host_options"] = {
            name: self._content(value) if names_a_file(name, value) and os.path.isfile(value) else value
            for name, value in settings["host_options"].items()
        }
        return settings

    def _content(self, path: str) -> str:
        stamp = self._stamps[path] = _stamp(path)
        if (path, stamp) not in self._known:
            content = hashlib.sha256()
            with open(path, "rb") as file:
                while block := file.read(1 << 20):
                    content.update(block)
            self._known[path, stamp] = content.hexdigest()
        return self._known[path, stamp]


def digest(value: Any) -> str:
    """32 hexadecimal digits that stand for any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
