"""The light install: the checkout's own code and requirements, less OpenNMT-py and torch.

It has the full install's name and a version that ends in +light, so pip replaces one with the other.
Under two names they would own the same files, and removing either would break the other.
"""

import configparser
import re
import runpy
import tempfile
from pathlib import Path

from setuptools import find_packages, setup

PROJECT = Path(__file__).resolve().parents[1]
#: Only checkpoints and CTranslate2 folders need these, so they make the `decode` extra.
FOR_DECODING = {"protobuf", "sacremoses", "sentencepiece", "subword-nmt"}
LEFT_OUT = FOR_DECODING | {"OpenNMT-py", "torch", "matplotlib"}
#: The full install has them from OpenNMT-py. pyonmttok has no build for later Pythons.
HOSTS_OWN = ["ctranslate2>=4,<5", "pyonmttok>=1.37,<2; python_version < '3.13'"]

full = configparser.ConfigParser()
full.read_string((PROJECT / "setup.cfg").read_text(encoding="utf-8"))


def entries(text: str) -> list[str]:
    return text.strip().splitlines()


def unpinned(lines: list[str]) -> list[str]:
    """Only the host's torch holds numpy below 2, and transformers below 5."""
    return [line.partition(",<")[0] if line.startswith(("numpy", "transformers")) else line for line in lines]


required = {re.split(r"[^\w.-]", line)[0]: line for line in entries(full["options"]["install_requires"])}
kept = unpinned([line for name, line in required.items() if name not in LEFT_OUT])
extras = {name: entries(text) for name, text in full["options.extras_require"].items()}
extras["hf"] = unpinned(extras["hf"])
extras["decode"] = sorted({*extras["hf"], *HOSTS_OWN, *(required[name] for name in FOR_DECODING)})
commands = entries(full["options.entry_points"]["console_scripts"])

# Built elsewhere, so that the checkout stays clean and no file of an earlier build is installed.
with tempfile.TemporaryDirectory() as scratch:
    setup(
        name=full["metadata"]["name"],
        version=runpy.run_path(str(PROJECT / "onmt_postens/version.py"))["__version__"] + "+light",
        description="Post-ensemble without OpenNMT-py or torch: keep the output closest to the others",
        python_requires=full["options"]["python_requires"].partition(",<")[0],
        package_dir={"onmt_postens": "../onmt_postens"},
        packages=find_packages(PROJECT, include=[full["options.packages.find"]["include"]]),
        package_data={
            name: re.findall(r"[^\s,]+", text) for name, text in full["options.package_data"].items()
        },
        install_requires=kept + extras["serve"],
        extras_require=extras,
        entry_points={
            "console_scripts": [line for line in commands if not line.startswith("onmt_translate")]
        },
        options={"build": {"build_base": scratch}, "egg_info": {"egg_base": scratch}},
    )
