"""One entry of a `--members` file that describes a server or a Hugging Face model."""

import difflib
import math
from collections.abc import Collection
from typing import Any
from urllib.parse import urlsplit

from onmt_postens.errors import InputError
from onmt_postens.search.member import Server

SERVER_KEYS = ("id", "timeout", "retries", "token_env")
_MOST_RETRIES = 20


def take_server(url: Any, entry: dict[str, Any]) -> Server:
    """Takes the server's keys out of the entry."""
    model_id, token_env = entry.pop("id", None), entry.pop("token_env", None)
    if token_env is not None and not (isinstance(token_env, str) and token_env.isidentifier()):
        raise InputError("token_env: expected the name of an environment variable, not the token itself.")
    return Server(
        _root(url),
        None if model_id is None else int(number("id", model_id, 0, 2**53, whole=True)),
        number("timeout", entry.pop("timeout", Server.timeout), 0.001, 86_400),
        int(number("retries", entry.pop("retries", Server.retries), 0, _MOST_RETRIES, whole=True)),
        token_env,
    )


def take_prompt(entry: dict[str, Any]) -> str:
    """A prompt without `{src}` goes before the source."""
    prompt = entry.pop("prompt", "")
    if not isinstance(prompt, str):
        raise InputError(f'prompt: expected text in quotes, such as "summarize: {{src}}"; found {prompt!r}.')
    if "{src}" in prompt:
        return prompt
    if guess := [word for word in ("{}", "{source}", "{text}", "{input}") if word in prompt]:
        raise InputError(f"prompt: found {guess[0]}; the source line goes where {{src}} stands.")
    return prompt + " " * (bool(prompt) and not prompt[-1].isspace()) + "{src}"


def number(key: str, value: Any, least: float, most: float, whole: bool = False) -> float:
    """YAML leaves a quoted number, and 1e-3, as text."""
    try:
        found = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        found = math.nan
    if not least <= found <= most or (whole and not found.is_integer()):
        limits = f"from {least:g} to {most:g}" if most < 1e9 else f"of {least:g} or more"
        raise InputError(f"{key}: expected a {'whole ' * whole}number {limits}, found {value!r}.")
    return found


def refuse_other_keys(
    entry: dict[str, Any], honoured: Collection[str], own: Collection[str], why: str
) -> None:
    """`honoured` are the decoding settings that this kind of member follows, and `own` its other keys."""
    for key in entry:
        if key not in honoured:
            close = difflib.get_close_matches(key, [*honoured, *own, "name", "weight", "prompt"], 1, 0.8)
            raise InputError(f"{key}: " + (f"unknown key; did you mean {close[0]}?" if close else why))


def _root(url: Any) -> str:
    """A bare host gets the host's default root, and a whole route is cut back to its root."""
    text = str(url).strip()
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if valid and "@" in parts.netloc:
        raise InputError("url: holds a user name or password; give a bearer token through `token_env:`.")
    if not valid or parts.query or parts.fragment or not text.isascii() or len(text.split()) > 1:
        raise InputError(f"url: expected such as http://127.0.0.1:5000/translator, found {url!r}.")
    path = parts.path.rstrip("/")
    return f"{parts.scheme}://{parts.netloc}{path.removesuffix('/translate') if path else '/translator'}"
