"""What the host makes of a line under subword transforms, or under none."""

import copy
import re
from collections.abc import Mapping, Sequence
from typing import Any

from onmt_postens.decoder.member import Chunk
from onmt_postens.decoder.text import LINE_BREAK, read_phrase_table, setting_up, warn_of_emptied_lines
from onmt_postens.files.lines import one_line
from onmt_postens.members.subwords.cutters import CUTTERS, Cutter

#: The marks that the host keeps from a subword model, and the token that each becomes.
_MARKS = {"</s>": "</s>", "｟_mask_before_｠": "<blank>"}


class SubwordText:
    """A `Text`, from the host's options."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        names = list(dict.fromkeys(options.get("transforms", ())))
        with setting_up(names):
            self._source = [CUTTERS[name](options, "src") for name in names]
            self._target = [CUTTERS[name](options, "tgt") for name in names]
        self.phrase_table = read_phrase_table(options.get("phrase_table"))

    def for_chunk(self, chunk: Chunk) -> "SubwordText":
        if not chunk.skips_transforms:
            return self
        bare = copy.copy(self)
        bare._source = bare._target = []
        return bare

    def sources(self, chunk: Chunk) -> dict[int, list[str]]:
        lines = {position: _cut(self._source, line) for position, line in chunk.filled_sources().items()}
        warn_of_emptied_lines(chunk, [position for position, line in lines.items() if not line])
        return {position: line.split(" ") for position, line in lines.items() if line}

    def prefixes(self, chunk: Chunk) -> dict[int, list[str]]:
        return dict(enumerate(_cut(self._target, one_line(line)).split() for line in chunk.targets or ()))

    def text(self, tokens: Sequence[str]) -> str:
        text = " ".join(tokens)
        for cutter in self._target:
            text = cutter.join(text.split(" ")).replace("\n", LINE_BREAK)
        return text.replace("\r", " ").replace("\n", " ")

    def target_pieces(self, word: str) -> list[str]:
        pieces = [word]
        for cutter in self._target:
            pieces = cutter.cut(" ".join(pieces))
        return pieces


def _cut(cutters: Sequence[Cutter], line: str) -> str:
    for cutter in cutters:
        pieces: list[str] = []
        for part in re.split(f"({'|'.join(_MARKS)})", line):
            pieces += [_MARKS[part]] if part in _MARKS else cutter.cut(part)
        line = " ".join(pieces)
    return line
