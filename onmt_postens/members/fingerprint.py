"""What decides a member's text. It follows content and never paths, so that files may move."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from onmt_postens.decoder.settings import COMMON_OPTIONS, DecodeSettings

#: Gives the SHA-256 of a file's content.
FileDigest = Callable[[str], str]

#: Raise it when a change to an engine changes its candidates. What was saved is then decoded again.
_ENGINES_VERSION = 3


class Fingerprint(NamedTuple):
    """JSON values."""

    model: Any
    settings: Any
    runtime_ensemble: str | None = None
    prompt: str = "{src}"


def settings_fingerprint(settings: DecodeSettings, file_digest: FileDigest) -> dict[str, Any]:
    """The settings that can change the text, with the content of each file that they name."""
    values = {name: getattr(settings, name) for name in (*COMMON_OPTIONS, "cuts_long_source")}
    values["version"] = _ENGINES_VERSION
    if not settings.samples:
        del values["seed"]
        if settings.speed == "exact":  # Then the batches change the speed alone.
            del values["batch_size"], values["batch_type"]
    contents = {name: file_digest(path) for name, path in settings.files().items() if os.path.isfile(path)}
    return values | {"host_options": {**settings.host_options, **contents}}
