#!/usr/bin/env python3
"""Install this checkout into the running Python with a newer torch than OpenNMT-py's pin allows.

pip cannot lift a single pin. So the host and this package go in without their requirements, and then
every requirement but the pins is installed.
"""

import argparse
import importlib
import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
#: numpy is held below 2 only for the sake of torch 2.2.
UNPINNED = {"torch", "numpy", "opennmt-py"}


def pip_install(*arguments: str) -> None:
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-warn-conflicts", *arguments]
    if subprocess.run(command).returncode:
        sys.exit(f"error: pip could not install {' '.join(arguments)}")


def requirements(package: str, extras: list[str]) -> list[str]:
    """What an installed package requires with these extras, less the pins."""
    importlib.invalidate_caches()
    found = []
    for line in importlib.metadata.requires(package) or []:
        requirement, _, marker = line.partition(";")
        extra = re.search(r"extra == .([\w-]+)", marker)
        name = re.split(r"[^\w.-]", requirement)[0].lower()
        if name not in UNPINNED and (extra is None or extra[1] in extras):
            found.append(requirement.strip())
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", default="torch>=2.10", help="the torch requirement (default: %(default)s)")
    parser.add_argument(
        "--extra", action="append", default=[], help="extras of this package, as in test,serve"
    )
    parser.add_argument("--editable", action="store_true", help="link to the checkout and do not copy it")
    options = parser.parse_args()

    # Before the download of torch, which takes minutes.
    if not (3, 10) <= sys.version_info[:2] <= (3, 12):
        sys.exit(
            "error: this needs Python 3.10 to 3.12, since OpenNMT-py's pyonmttok has no build for others"
        )
    pip_install(options.torch, "numpy")
    pip_install("--no-deps", "OpenNMT-py==3.5.1")
    # After the host, so that our onmt_translate replaces its own.
    pip_install("--no-deps", "--force-reinstall", *(["--editable"] if options.editable else []), str(PROJECT))
    extras = ",".join(options.extra).split(",")
    pip_install(*requirements("OpenNMT-py", []), *requirements("onmt_postens", extras))


if __name__ == "__main__":
    main()
