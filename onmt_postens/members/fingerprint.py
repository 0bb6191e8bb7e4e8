"""What decides a member's text. It follows content and never paths, so that files may move."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from onmt_postens.search.settings import DecodeSettings

#: Gives the SHA-256 of a file's content.
FileDigest = Callable[[str], str]

#: Every key holds these. A later setting counts only where it is changed, so that earlier keys stay valid.
_FIRST_SETTINGS = """beam_size n_best min_length max_length max_length_ratio length_penalty alpha replace_unk
    ban_unk_token seed batch_size batch_type speed engine""".split()


class Fingerprint(NamedTuple):
    """JSON values. A mend that changes the text adds a mark to `settings`, but only where it applies."""

    model: Any
    settings: Any
    runtime_ensemble: str | None = None
    prompt: str = "{src}"


def settings_fingerprint(settings: DecodeSettings, file_digest: FileDigest) -> dict[str, Any]:
    """The settings that can change the text, with the content of each file that they name."""
    values = {name: getattr(settings, name) for name in _FIRST_SETTINGS}
    values |= {name: value for name, value in settings.changed().items() if name not in settings.host_options}
    if not settings.samples:
        del values["seed"]
        if settings.speed == "exact":  # Then the batches change the speed alone.
            del values["batch_size"], values["batch_type"]
    if settings.samples and settings.beam_size == settings.n_best > 1:
        values["marked_as_samples"] = True
    contents = {name: file_digest(path) for name, path in settings.files().items() if os.path.isfile(path)}
    return values | {"host_options": {**settings.host_options, **contents}}
