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
#: Only checkpoints, CTranslate2 folders, training and the paper's figures need these. Extras bring their own.
LEFT_OUT = {"OpenNMT-py", "torch", "matplotlib", "protobuf", "sacremoses", "sentencepiece", "subword-nmt"}

full = configparser.ConfigParser()
full.read_string((PROJECT / "setup.cfg").read_text(encoding="utf-8"))


def entries(text: str) -> list[str]:
    return text.strip().splitlines()


def requirements() -> list[str]:
    listed = entries(full["options"]["install_requires"])
    kept = [line for line in listed if re.split(r"[^\w.-]", line)[0] not in LEFT_OUT]
    # Only the host's torch holds numpy below 2.
    return [line.removesuffix(",<2") if line.startswith("numpy") else line for line in kept]


extras = {name: entries(text) for name, text in full["options.extras_require"].items()}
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
        install_requires=requirements() + extras["serve"],
        extras_require=extras,
        entry_points={
            "console_scripts": [line for line in commands if not line.startswith("onmt_translate")]
        },
        options={"build": {"build_base": scratch}, "egg_info": {"egg_base": scratch}},
    )
