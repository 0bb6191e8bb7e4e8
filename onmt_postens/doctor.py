"""What is installed, what is wrong with it, and the command that mends it."""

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

from onmt_postens.decoder.capacity import usable_cores, usable_memory
from onmt_postens.installation import PIP_INSTALL, full_source, how_to_get_host, is_light
from onmt_postens.version import __version__

HOST_VERSION = "3.5.1"
_EXTRAS = {"hf": "transformers", "ray": "ray", "sentence": "sentence-transformers", "serve": "fastapi"}
_NEWER_TORCH = "python scripts/install_current_torch.py    # in the checkout"


class Finding(NamedTuple):
    subject: str
    state: str
    #: The command to run, if something is wrong.
    remedy: str | None = None


def examine() -> list[Finding]:
    python = Finding("Python", f"{platform.python_version()}, {sys.executable}")
    cpu = Finding("CPU", f"{usable_cores()} cores, {usable_memory() / 1e9:.1f} GB of memory free")
    gpus = _gpus() if _version("torch") else ()
    if is_light():
        ours = Finding("onmt_postens", f"{__version__}, the light install")
        packages = _packages(*filter(_version, ["torch", "ctranslate2"]), "numpy", "scipy")
        return [python, ours, _optional_host(), *packages, cpu, *gpus, _no_command()]
    ours = Finding("onmt_postens", __version__)
    packages = _packages("torch", "numpy", "scipy", "pyrouge")
    return [python, ours, _host(), *packages, cpu, *gpus, _translate_command()]


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _host() -> Finding:
    host = _version("OpenNMT-py")
    # Installing the host writes its own onmt_translate over ours.
    remedy = f"{PIP_INSTALL} --no-deps OpenNMT-py=={HOST_VERSION} && {_reinstall()}"
    if host is None and not _version("torch"):  # Then its other requirements are missing too.
        remedy = f"{PIP_INSTALL} {full_source()}"
    return Finding("OpenNMT-py", host or "missing", None if host == HOST_VERSION else remedy)


def _optional_host() -> Finding:
    host = _version("OpenNMT-py")
    if host == HOST_VERSION and _version("torch"):
        return Finding("OpenNMT-py", host)
    state = f"{host}, but we need {HOST_VERSION} and torch" if host else "none, so no training"
    return Finding("OpenNMT-py", f"{state}. {how_to_get_host()}")


def _packages(*names: str) -> Iterator[Finding]:
    old_torch = (_version("torch") or "").startswith(("2.0.", "2.1.", "2.2."))
    for name in names:
        version = _version(name)
        if name == "numpy" and old_torch and not (version or "").startswith("1."):
            yield Finding(name, f"{version}, which torch before 2.3 cannot use", f"{PIP_INSTALL} 'numpy<2'")
        elif name == "torch" and not version:  # By its name alone, pip would pass over the host's pin.
            yield Finding(name, "missing", f"{PIP_INSTALL} {full_source()}")
        else:
            yield Finding(name, version or "missing", None if version else f"{PIP_INSTALL} {name}")
    yield Finding("Extras", ", ".join(extra for extra, name in _EXTRAS.items() if _version(name)) or "none")


def _gpus() -> Iterator[Finding]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            import torch
        except (ImportError, OSError) as error:
            yield Finding("GPU", f"torch does not load ({error})", f"{PIP_INSTALL} --force-reinstall torch")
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


def _no_command() -> Finding:
    """The light install has no onmt_translate of its own."""
    if _version("OpenNMT-py") and not shutil.which("onmt_translate", path=sysconfig.get_path("scripts")):
        state = "gone, since the light install replaced the full one; `onmt_postens translate` still works"
        return Finding("onmt_translate", state, _reinstall())
    return Finding("onmt_translate", "not part of the light install; use `onmt_postens translate`")


def _is_ours(script: str) -> bool:
    return b"from onmt_postens.cli" in Path(script).read_bytes()


def _reinstall() -> str:
    """Installs the full package from where this one came, which puts our command back."""
    return f"{PIP_INSTALL} --force-reinstall --no-deps {full_source()}"
