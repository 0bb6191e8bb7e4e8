"""How to select: a method and its options, as flags and the Python API both give them."""

import dataclasses
import os
import re
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from onmt_postens.errors import InputError, UsageError
from onmt_postens.files.pretrained import MODEL_OPTIONS, torch_device
from onmt_postens.files.streams import FilePath, display_name
from onmt_postens.files.weights import WeightsFile, read_weights
from onmt_postens.files.words import WordVectors
from onmt_postens.options import Given, Option
from onmt_postens.scorers.answers.finders import ANSWER_OPTIONS
from onmt_postens.scorers.registry import spellings
from onmt_postens.selection.kernels.custom import Similarity, UtilityFunction
from onmt_postens.selection.kernels.utilities import Utility, load_utilities
from onmt_postens.selection.learned.selector_file import SelectorFile, read_selector
from onmt_postens.selection.votes import Weights
from onmt_postens.spelling import spelled

CODE = "FILE.py:NAME"


def _option(purpose: str, **traits: Any) -> Any:
    return _declared(Option(purpose, **traits))


def _declared(option: Option) -> Any:
    return dataclasses.field(default=None, metadata={"option": option})


@dataclass(frozen=True)
class SelectionSettings:
    """None means that an option was not given. Numbers may come as text; `build_selector` checks them."""

    method: str | None = None
    embeddings: FilePath | WordVectors | None = _option(
        "word vectors for PostCosE and PostVmfE: word2vec, GloVe or fastText, gzipped or not", metavar="PATH"
    )
    kappa: float | str | None = _option(
        "the concentration of PostVmfB and PostVmfE: a number (0.69), or the rule paper or banerjee",
        metavar="K",
    )
    tokenizer: str | None = _option(
        "how to cut words for selection: default, none, 13a, intl, zh, char, ja-mecab, ko-mecab",
        metavar="NAME",
    )
    idf_corpus: FilePath | Iterable[str] | None = _option(
        "text with one document a line, from which LexRank takes its idf", metavar="FILE"
    )
    stop_words: FilePath | Iterable[str] | None = _option(
        "words that LexRank ignores, in place of its English list", metavar="FILE"
    )
    f_beta: float | str | None = _option(
        "above 1 favours recall, and so length, in PostRouge (1), PostChrf (2) and --fuse", metavar="B"
    )
    sentence_model: FilePath | None = _option(
        "for PostSent or a learned selector: a sentence-transformers model's name or folder", metavar="MODEL"
    )
    utility: UtilityFunction | str | Sequence[UtilityFunction | str | Utility] | None = _option(
        f"what to select by: {spellings()}, given=SCORE, or your own function. Several go by mean rank, "
        "or are features for learn",
        metavar=CODE,
        repeats="one",
    )
    similarity: Similarity | str | None = _option(
        "for PostCustom: your own function of two texts", metavar=CODE
    )
    #: A file from `tune`, a dict by member's name, or a list by position.
    weights: FilePath | WeightsFile | Weights | None = _option(
        "member weights from `onmt_postens tune`; they also set the default method", metavar="FILE"
    )
    selector: FilePath | SelectorFile | None = _option(
        "a selector from `onmt_postens learn`; it sets the method", metavar="FILE"
    )
    pool_temperature: float | str | None = _option(
        "lower gives more of a member's vote to the top of its n-best list", metavar="T"
    )
    fuse: bool | None = _option(
        "write a new output from the candidates' pieces; it can change the meaning", kind=bool
    )
    min_gain: float | str | None = _option(
        "the expected ROUGE that each splice of --fuse must gain; more changes fewer lines", metavar="POINTS"
    )
    skip_reasoning: bool | None = _option(
        "leave <think>...</think> and its like out of the vote, as is the default", kind=bool
    )
    answers: bool | Callable[[str], object] | None = _declared(ANSWER_OPTIONS["answers"])
    answer_pattern: str | re.Pattern[str] | None = _declared(ANSWER_OPTIONS["answer_pattern"])
    answer_field: str | None = _declared(ANSWER_OPTIONS["answer_field"])
    max_words: int | None = _option("a longer text wins only if no other is left", metavar="N", kind=int)
    max_characters: int | None = _option("the same, in characters", metavar="N", kind=int)
    keep_spans: bool | str | re.Pattern[str] | None = _option(
        "the same for a text that lacks a placeholder, tag, URL or number of the source, or a match of REGEX",
        metavar="REGEX",
        kind=bool,
    )
    #: That of the named files that are not Unicode.
    encoding: str | None = None
    #: What messages call the weights.
    weights_source: str = "weights"
    #: Where pretrained models run, as torch spells it. None takes a GPU if there is one.
    device: str | None = None
    speed: str | None = None
    #: One -config serves many methods, so these are dropped where they are of no use.
    from_config: frozenset[str] = frozenset()

    def given(self) -> dict[str, Any]:
        """The options that were given, by name."""
        values = {name: getattr(self, name) for name in OPTIONS}
        for switch in ("fuse", "skip_reasoning", "answers", "keep_spans"):
            values[switch] = values[switch] or None
        return {name: value for name, value in values.items() if value is not None}

    def storable(self, names: Container[str]) -> dict[str, Any]:
        """Those of these options that were given, for a file that holds no code."""
        given = {name: value for name, value in self.given().items() if name in names}
        for name, value in given.items():
            if not isinstance(value, str | int | float):
                raise InputError(
                    f"{spelled(name)}: a fitted file cannot hold a {type(value).__name__}; give text"
                )
        return given

    def demanded(self) -> list[str]:
        """The names of the options that must have an effect."""
        return [name for name in self.given() if name not in self.from_config]

    @property
    def answer_option(self) -> str | None:
        """The name of the option that says where a text's answer is, if one was given."""
        given = self.given()
        return next((name for name in reversed(ANSWER_OPTIONS) if name in given), None)

    @property
    def dropped_members(self) -> tuple[str, ...]:
        """Those that `--keep` left out of the weights or the selector, once these are read."""
        if isinstance(self.selector, SelectorFile):
            return self.selector.setting.dropped
        return self.weights.dropped if isinstance(self.weights, WeightsFile) else ()

    def utilities(self) -> list[Utility]:
        """Loaded. Put them in `utility` to load them only once."""
        options = {"device": self.device, "speed": self.speed}
        return load_utilities(self.utility, {name: value for name, value in options.items() if value})

    def with_files_read(self) -> "SelectionSettings":
        """With the weights and the selector in place of their files' names: a pipe can be read only once."""
        read: dict[str, Any] = {}
        if isinstance(self.weights, str | os.PathLike):
            read["weights"] = read_weights(self.weights, self.encoding)
            read["weights_source"] = display_name(self.weights)
        if isinstance(self.selector, str | os.PathLike):
            read["selector"] = read_selector(self.selector, self.encoding)
        return dataclasses.replace(self, **read)


#: Fusion takes these, whichever method it starts from.
FUSION_OPTIONS = ("f_beta", "min_gain")
#: The settings that only some methods take.
OPTIONS: dict[str, Option] = {
    field.name: field.metadata["option"] for field in dataclasses.fields(SelectionSettings) if field.metadata
}


def selection_options(without: Container[str] = ()) -> dict[str, Option]:
    return {name: option for name, option in (OPTIONS | MODEL_OPTIONS).items() if name not in without}


def selection_settings(given: Given, method: str | None = None) -> SelectionSettings:
    """From the values of `selection_options`, with any "encoding" and "from_config"."""
    device = given.get("device")
    if device is not None and not any(map(given.get, ("sentence_model", "utility", "metric"))):
        raise UsageError(f"{spelled('device')} has no effect without a pretrained model; leave it out")
    return SelectionSettings(
        method,
        encoding=given.get("encoding"),
        device=torch_device(device),
        speed=given.get("speed"),
        from_config=given.get("from_config", frozenset()),
        **{name: given[name] for name in OPTIONS if name in given},
    )
