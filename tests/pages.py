"""Takes the examples from a page of the manual, so that a test runs what a reader would."""

import glob
import re
import shlex
from pathlib import Path

from tests.helpers import PROJECT


class Page:
    """A whole page, or only its section under this second-level heading."""

    def __init__(self, name, section=None):
        self.text = (PROJECT / "docs" / name).read_text()
        if section:
            self.text = self.text.split(f"\n## {section}\n")[1].partition("\n## ")[0]
        self._blocks = re.findall(r"```(\w+)\n(.*?)```", self.text, re.DOTALL)

    def blocks(self, language):
        return [text for kind, text in self._blocks if kind == language]

    def commands(self):
        return [line for text in self.blocks("sh") for line in text.replace("\\\n", "").splitlines()]

    def write_files(self):
        """Writes each block that starts with `# NAME` to that file of the working folder, and lists them."""
        named = {name[1]: text for _, text in self._blocks if (name := re.match(r"# (\S+)\n", text))}
        for name, text in named.items():
            Path(name).write_text(text)
        return list(map(Path, named))


def arguments(line):
    """A command's arguments for the `command` fixture, with its patterns expanded as a shell would."""
    program, *words = (file for word in shlex.split(line) for file in sorted(glob.glob(word)) or [word])
    return ["translate", *words] if program == "onmt_translate" else words
