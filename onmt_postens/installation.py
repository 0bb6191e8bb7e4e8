"""Which install this is, full or light, and the pip command that gives the full one."""

import json
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from onmt_postens.errors import InputError

PIP_INSTALL = shlex.join([sys.executable, "-m", "pip", "install"])
DECODE_EXTRA = "pip install 'onmt_postens[decode]'"


def is_light() -> bool:
    return any(each.version.endswith("+light") for each in _distributions())


def has_host() -> bool:
    """Whether OpenNMT-py and torch are there. Neither is imported."""
    return bool(find_spec("onmt") and find_spec("torch"))


def require_host(subject: str) -> None:
    if not has_host():
        raise InputError(f"{subject} needs OpenNMT-py, which is not installed. {how_to_get_host()}")


def require_decoder(subject: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise InputError(f"{subject} needs an extra: {DECODE_EXTRA}")


def how_to_get_host() -> str:
    # OpenNMT-py's pyonmttok has no build for later ones.
    if sys.version_info >= (3, 13):
        return f"For the full install, run this with Python 3.10 to 3.12: pip install {full_source()}"
    return f"For the full install, run: {PIP_INSTALL} {full_source()}"


def full_source() -> str:
    """pip's arguments for the full install, from where this one came."""
    from urllib.request import url2pathname  # Slow to import, and every command imports this module.

    # A checkout's own egg-info may come first, and has no record of an origin.
    for package in _distributions():
        if origin := json.loads(package.read_text("direct_url.json") or "{}"):
            url = origin["url"]
            if version_control := origin.get("vcs_info"):
                return shlex.quote(f"{version_control['vcs']}+{url}@{version_control['commit_id']}")
            place = url2pathname(urlsplit(url).path) if url.startswith("file:") else url
            if is_light() and "dir_info" in origin:
                place = str(Path(place).parent)
            elif is_light() and "subdirectory" not in origin:  # A wheel holds only itself.
                break
            return shlex.join(
                ["--editable", place] if origin.get("dir_info", {}).get("editable") else [place]
            )
    return ".    # in a checkout" if is_light() else "onmt_postens"


def _distributions() -> list[Any]:
    from importlib import metadata  # Slow to import too.

    return list(metadata.distributions(name="onmt_postens"))
