"""What is installed, what is wrong with it, and the command that mends it."""

import json
import os
import platform
import shlex
import shutil
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from onmt_postens.search.capacity import usable_cores, usable_memory
from onmt_postens.version import __version__

HOST_VERSION = "3.5.1"
_EXTRAS = {"hf": "transformers", "ray": "ray", "sentence": "sentence-transformers", "serve": "fastapi"}
_PIP = shlex.join([sys.executable, "-m", "pip", "install"])
_NEWER_TORCH = "python scripts/install_current_torch.py    # in the checkout"


class Finding(NamedTuple):
    subject: str
    state: str
    #: The command to run, if something is wrong.
    remedy: str | None = None


def examine() -> list[Finding]:
    return [*_packages(), *_devices(), _translate_command()]


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _packages() -> Iterator[Finding]:
    yield Finding("Python", f"{platform.python_version()}, {sys.executable}")
    yield Finding("onmt_postens", __version__)
    host = _version("OpenNMT-py")
    # Installing the host writes its own onmt_translate over ours.
    remedy = f"{_PIP} --no-deps OpenNMT-py=={HOST_VERSION} && {_reinstall()}"
    yield Finding("OpenNMT-py", host or "missing", None if host == HOST_VERSION else remedy)
    versions = {name: _version(name) for name in ("torch", "numpy", "scipy", "pyrouge")}
    old_torch = (versions["torch"] or "").startswith(("2.0.", "2.1.", "2.2."))
    for name, version in versions.items():
        if name == "numpy" and old_torch and not (version or "").startswith("1."):
            yield Finding(name, f"{version}, which torch before 2.3 cannot use", f"{_PIP} 'numpy<2'")
        else:
            yield Finding(name, version or "missing", None if version else f"{_PIP} {name}")
    yield Finding("Extras", ", ".join(extra for extra, name in _EXTRAS.items() if _version(name)) or "none")


def _devices() -> Iterator[Finding]:
    yield Finding("CPU", f"{usable_cores()} cores, {usable_memory() / 1e9:.1f} GB of memory free")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            import torch
        except (ImportError, OSError) as error:
            yield Finding("GPU", f"torch does not load ({error})", f"{_PIP} --force-reinstall torch")
            return
        if not torch.cuda.is_available():
            build = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "built without CUDA"
            yield Finding("GPU", f"none that torch ({build}) can see")
            return
        for number in range(torch.cuda.device_count()):
            card = torch.cuda.get_device_properties(number)
            state = f"{card.name}, {card.total_memory / 1e9:.0f} GB"
            try:
                torch.ones(2, device=number).sum().item()
            except RuntimeError as error:
                cause = str(error).partition("\n")[0]
                yield Finding(f"GPU {number}", f"{state}; torch cannot run on it ({cause})", _NEWER_TORCH)
            else:
                yield Finding(f"GPU {number}", state)


def _translate_command() -> Finding:
    scripts = sysconfig.get_path("scripts")
    found, beside = shutil.which("onmt_translate"), shutil.which("onmt_translate", path=scripts)
    if found and _is_ours(found):
        return Finding("onmt_translate", f"ours, {found}")
    state = f"not ours, so it has no --post_ensemble: {found}" if found else "not on PATH"
    if beside and _is_ours(beside):
        return Finding("onmt_translate", state, f'export PATH={shlex.quote(scripts)}{os.pathsep}"$PATH"')
    return Finding("onmt_translate", state, _reinstall())


def _is_ours(script: str) -> bool:
    return b"from onmt_postens.cli" in Path(script).read_bytes()


def _reinstall() -> str:
    """Installs this package again from where it came, which puts our command back."""
    source = ["onmt_postens"]
    # A checkout's own egg-info may come first, and has no record of an origin.
    for package in metadata.distributions(name="onmt_postens"):
        if origin := json.loads(package.read_text("direct_url.json") or "{}"):
            url = origin["url"]
            if version_control := origin.get("vcs_info"):
                source = [f"{version_control['vcs']}+{url}@{version_control['commit_id']}"]
            else:
                place = url2pathname(urlsplit(url).path) if url.startswith("file:") else url
                source = ["--editable", place] if origin.get("dir_info", {}).get("editable") else [place]
            break
    return f"{_PIP} --force-reinstall --no-deps {shlex.join(source)}"
