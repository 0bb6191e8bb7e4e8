"""A preset is a folder of three configs: train.yaml, lm.yaml and translate.yaml."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.errors import InputError
from onmt_postens.training.corpus import Corpus
from onmt_postens.training.recipe import Recipe, read_options, read_recipe

#: With fewer training pairs than this, the paper's model is too large for its data.
FULL_SCALE_PAIRS = 1_000_000

_FILES = ("train.yaml", "lm.yaml", "translate.yaml")


@dataclass(frozen=True)
class Preset:
    name: str
    model: Recipe
    language_model: Recipe
    decoding: DecodeSettings


def fitting_preset(corpus: Corpus) -> str:
    """The name of the preset that was made for a corpus of this kind and size."""
    if corpus.synthetic:
        return "demo"
    return "gigaword" if corpus.pairs["train"] >= FULL_SCALE_PAIRS else "small"


def find_preset(configs: Path, name: str) -> Path:
    """The folder of that name in `configs`, or else at that path."""
    for folder in (configs / name, Path(name)):
        if all((folder / file).is_file() for file in _FILES):
            return folder
    known = ", ".join(sorted(path.parent.name for path in configs.glob("*/train.yaml")))
    choices = (
        f"{known} or a" if known else f"--configs, the checkout's folder of presets (not {configs}), or a"
    )
    raise InputError(f"--preset: found no preset {name!r}; give {choices} folder with {', '.join(_FILES)}")


def read_preset(folder: Path, corpus: Corpus, epochs: int | None = None) -> Preset:
    """The configs, set to this corpus. `epochs` may shorten the language model's training too."""
    model = read_recipe(folder / "train.yaml", corpus.folder, epochs)
    language_model = read_recipe(folder / "lm.yaml", corpus.folder)
    if epochs and epochs < language_model.epochs:
        language_model = dataclasses.replace(language_model, epochs=epochs)
    options = read_options(folder / "translate.yaml")
    try:
        decoding = DecodeSettings().updated(options)
    except InputError as error:
        raise InputError(f"{folder / 'translate.yaml'}: {error}") from None
    return Preset(folder.resolve().name, model, language_model, decoding)
