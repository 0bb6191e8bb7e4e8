"""How to select: a method and its options, as flags and the Python API both give them."""

import dataclasses
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from onmt_postens.files.streams import FilePath, display_name
from onmt_postens.files.weights import WeightsFile, read_weights
from onmt_postens.files.words import WordVectors
from onmt_postens.selection.kernels.custom import Similarity, Utility
from onmt_postens.selection.learned.selector_file import SelectorFile, read_selector
from onmt_postens.selection.votes import Weights


@dataclass(frozen=True)
class SelectionSettings:
    """None means that an option was not given. Numbers may come as text; `build_selector` checks them."""

    method: str | None = None
    embeddings: FilePath | WordVectors | None = None
    #: A number, "paper" or "banerjee".
    kappa: float | str | None = None
    tokenizer: str | None = None
    idf_corpus: FilePath | Iterable[str] | None = None
    stop_words: FilePath | Iterable[str] | None = None
    f_beta: float | str | None = None
    sentence_model: FilePath | None = None
    utility: Utility | str | None = None
    similarity: Similarity | str | None = None
    #: A file from `tune`, a dict by member's name, or a list by position.
    weights: FilePath | WeightsFile | Weights | None = None
    #: A file from `learn`.
    selector: FilePath | SelectorFile | None = None
    pool_temperature: float | str | None = None
    fuse: bool | None = None
    min_gain: float | str | None = None
    skip_reasoning: bool | None = None
    #: A regular expression, whose last match in a text is the answer that votes.
    answer_pattern: str | re.Pattern[str] | None = None
    #: In its place: the name of a field of JSON in the text, dotted if it is nested.
    answer_field: str | None = None
    #: That of the named files that are not Unicode.
    encoding: str | None = None
    #: What messages call the weights.
    weights_source: str = "weights"
    #: Where the sentence model runs, as torch spells it. None takes a GPU if there is one.
    device: str | None = None
    #: One -config serves many methods, so these are dropped where they are of no use.
    from_config: frozenset[str] = frozenset()

    def given(self) -> dict[str, Any]:
        """The options that were given, by name."""
        values = {name: getattr(self, name) for name in OPTIONS}
        for switch in ("fuse", "skip_reasoning"):
            values[switch] = values[switch] or None
        return {name: value for name, value in values.items() if value is not None}

    def demanded(self) -> list[str]:
        """The names of the options that must have an effect."""
        return [name for name in self.given() if name not in self.from_config]

    @property
    def answer_option(self) -> str | None:
        """The name of the option that says where a text's answer is, if one was given."""
        return next((name for name in ANSWER_OPTIONS if getattr(self, name) is not None), None)

    @property
    def dropped_members(self) -> tuple[str, ...]:
        """Those that `--keep` left out of the weights or the selector, once these are read."""
        if isinstance(self.selector, SelectorFile):
            return self.selector.setting.dropped
        return self.weights.dropped if isinstance(self.weights, WeightsFile) else ()

    def with_files_read(self) -> "SelectionSettings":
        """With the weights and the selector in place of their files' names: a pipe can be read only once."""
        read: dict[str, Any] = {}
        if isinstance(self.weights, str | os.PathLike):
            read["weights"] = read_weights(self.weights, self.encoding)
            read["weights_source"] = display_name(self.weights)
        if isinstance(self.selector, str | os.PathLike):
            read["selector"] = read_selector(self.selector, self.encoding)
        return dataclasses.replace(self, **read)


#: Either makes a method compare only the answers in the texts.
ANSWER_OPTIONS = ("answer_pattern", "answer_field")
#: Fusion takes these, whichever method it starts from.
FUSION_OPTIONS = ("f_beta", "min_gain")
#: The settings that only some methods take.
OPTIONS = tuple(
    field.name
    for field in dataclasses.fields(SelectionSettings)
    if field.name not in ("method", "encoding", "weights_source", "device", "from_config")
)
