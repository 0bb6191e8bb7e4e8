"""`onmt_postens inspect`: what each model is, and which can share a runtime ensemble."""

import json
import logging

from onmt_postens.cli.flags import Parser, add_flag
from onmt_postens.errors import InputError
from onmt_postens.files.escapes import printable
from onmt_postens.members.description import Description, describe, runtime_ensembles

log = logging.getLogger(__name__)


def run(argv: list[str]) -> None:
    options = _parser().parse_args(argv)
    descriptions, errors = [], []
    for path in dict.fromkeys(options.models):
        try:
            descriptions.append(describe(path))
        except InputError as refusal:  # The others are still worth showing.
            errors.append(refusal)
    groups = runtime_ensembles([each.model for each in descriptions])
    if options.json:
        models = [each._asdict() for each in descriptions]
        print(json.dumps({"version": 1, "models": models, "runtime_ensembles": groups}, indent=2), flush=True)
    elif descriptions:
        blocks = [*map(_block, descriptions), *([_advice(groups)] if len(descriptions) > 1 else [])]
        print("\n\n".join("\n".join(map(printable, lines)) for lines in blocks), flush=True)
    for error in errors[:-1]:
        log.error("%s", error)
    if errors:
        raise errors[-1]


def _block(model: Description) -> list[str]:
    vocabularies = f"{model.source_words:,} source and {model.target_words:,} target tokens"
    if model.shares_vocabulary:
        vocabularies = f"{model.source_words:,} tokens, shared"
    if model.source_features:
        vocabularies += f"; source features: {model.source_features}"
    on_disk = f", {model.file_bytes / 1e6:,.1f} MB on disk" if model.file_bytes else ""
    facts = {
        "release": model.release,
        "architecture": model.architecture,
        "size": f"{model.parameters:,} parameters{on_disk}",
        "vocabularies": vocabularies,
        "transforms": model.transforms,
        "engine": model.engine,
    }
    return [model.model, *(f"  {name:<14}{fact}" for name, fact in facts.items())]


def _advice(groups: list[list[str]]) -> list[str]:
    lines = [f"These can share a --runtime_ensemble: {' '.join(group)}" for group in groups]
    none = "No two can share a --runtime_ensemble, which needs models of one kind with the same vocabularies."
    return [*(lines or [none]), "All can share a --post_ensemble."]


def _parser() -> Parser:
    parser = Parser(
        "onmt_postens inspect", "Show what each model is, and which can share a runtime ensemble."
    )
    parser.add_argument(
        "models",
        nargs="+",
        metavar="MODEL",
        help="a checkpoint, an Eole, CTranslate2 or Hugging Face folder, or hf:NAME",
    )
    add_flag(parser, "json", action="store_true", help="the same facts as JSON")
    return parser
