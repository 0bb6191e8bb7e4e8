"""Small models that the real OpenNMT-py 1.2.0 and 2.3.0 train, and what those releases make of them.

The task is synthetic: write each source word but the last, a known one in capitals.
"""

import json
import os
import random
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

import yaml

from tests.helpers import PROJECT, read, unavailable, write

RELEASES = ("1.2.0", "2.3.0")
WORDS = [first + second for first in ("ka", "mo", "ti", "su") for second in ("len", "rap", "dox")]
#: The defaults of both releases, which 3.5.1 has changed.
OLD_DEFAULTS = ["-length_penalty", "none", "-max_length_ratio", 0]

_TRAINING = (
    "-rnn_size 32 -word_vec_size 32 -layers 1 -dropout 0 -attention_dropout 0 -param_init 0.2 -seed 1 "
    "-optim adam -learning_rate 0.015 -batch_size 32 -train_steps 300 -start_decay_steps 240 -pool_factor 1"
)
_TRANSFORMER = (
    "-encoder_type transformer -decoder_type transformer -heads 2 -transformer_ff 48 "
    "-param_init 0 -param_init_glorot -learning_rate 0.008"
)


def sources(count, seed):
    """One word in ten is rare, and so in no vocabulary."""
    generator = random.Random(seed)

    def word():
        return f"q{generator.randrange(10**6)}" if generator.random() < 0.1 else generator.choice(WORDS)

    return [" ".join(word() for _ in range(generator.randint(3, 7))) for _ in range(count)]


def target(source):
    return " ".join(word.upper() if word in WORDS else word for word in source.split()[:-1])


def feature_lines(lines):
    """Two features of each word: its place and its length."""
    places = [" ".join(f"p{place}" for place in range(len(line.split()))) for line in lines]
    return places, [" ".join(f"n{len(word) % 2}" for word in line.split()) for line in lines]


def with_features(lines):
    tagged = zip(lines, *feature_lines(lines), strict=True)
    return [" ".join(map("￨".join, zip(*(part.split() for part in parts), strict=True))) for parts in tagged]


class OldRelease:
    """Collects one release's commands, and runs them in `folder`."""

    def __init__(self, release, folder):
        installed = os.environ.get("ONMT_POSTENS_OLD_RELEASES", PROJECT / ".venv-old-releases")
        self._code = Path(installed) / release
        if not self._code.is_dir():
            unavailable(f"needs OpenNMT-py {release}: run scripts/install_old_releases.sh")
        self.release, self.folder, self._commands = release, folder, []

    def train(self, name, flags, pairs=None, features=False, data_flags="", transforms=()):
        """The checkpoint will be NAME.pt. `flags` may start with "transformer". `transforms` are 2.x's."""
        pairs = pairs or [(line, target(line)) for line in sources(4000, seed=1)]
        lines, targets = map(list, zip(*pairs, strict=True))
        write(self.folder / f"{name}.tgt", targets)
        flags = flags.replace("transformer ", f"{_TRANSFORMER} ", flags.startswith("transformer "))
        if self.release == "1.2.0":
            data = self._preprocessed(name, lines, features, data_flags)
        else:
            data = self._configured(
                name, lines, features, data_flags, transforms, has_target="-model_task lm" not in flags
            )
        self._add("train", f"{data} -save_model {name} {_TRAINING} {flags}")

    def translate(self, name, lines, flags, output, features=False):
        arguments = f"-model {name}_step_300.pt -src {output}.src -output {output} -batch_size 1 {flags}"
        if features and self.release == "2.3.0":
            arguments += f' -src_feats "{self._write_features(output, lines)}"'
        elif features:
            lines = with_features(lines)
        write(self.folder / f"{output}.src", lines)
        self._add("translate", arguments)

    def run(self):
        done = subprocess.run(
            [sys.executable, "-W", "ignore", Path(__file__).with_name("run_old_release.py")],
            input=json.dumps(self._commands),
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(self._code), "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr[-3000:]
        self._commands = []

    def checkpoint(self, name):
        return self.folder / f"{name}_step_300.pt"

    def _add(self, command, arguments):
        self._commands.append([command, *shlex.split(arguments)])

    def _preprocessed(self, name, lines, features, flags):
        write(self.folder / f"{name}.src", with_features(lines) if features else lines)
        files = f"-train_src {name}.src -train_tgt {name}.tgt -save_data {name}"
        self._add("preprocess", f"{files} -src_words_min_frequency 5 -tgt_words_min_frequency 5 {flags}")
        return f"-data {name}"

    def _configured(self, name, lines, features, flags, transforms, has_target):
        write(self.folder / f"{name}.src", lines)
        corpus = {"path_src": f"{name}.src"} | ({"path_tgt": f"{name}.tgt"} if has_target else {})
        if transforms:  # 2.3.0's trainer crashes on a top-level -transforms.
            corpus["transforms"] = list(transforms)
        config = {"data": {"corpus": corpus}, "src_words_min_frequency": 5, "tgt_words_min_frequency": 5}
        config |= {f"{side}_vocab": self._write_counts(f"{name}.{side}") for side in ("src", "tgt")}
        if features:
            files = self._write_features(name, lines)
            corpus |= {"src_feats": files, "transforms": ["filterfeats", "inferfeats"]}
            config["src_feats_vocab"] = {key: self._write_counts(file) for key, file in files.items()}
        (self.folder / f"{name}.yaml").write_text(yaml.safe_dump(config))
        return f"-config {name}.yaml {flags.replace('-dynamic_dict', '')}"

    def _write_features(self, name, lines):
        return {
            f"feat_{number}": write(self.folder / f"{name}.feat{number}", values).name
            for number, values in enumerate(feature_lines(lines))
        }

    def _write_counts(self, file):
        counts = Counter(word for line in read(self.folder / file) for word in line.split())
        return write(self.folder / f"{file}.counts", [f"{w}\t{n}" for w, n in counts.most_common()]).name
