"""The host's trainer behind a strict config check. Each call belongs in a worker's process."""

import difflib
import logging
import re
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn
from unittest import mock

import onmt.bin.train
import onmt.train_single
import torch
import yaml
from onmt.inputters import build_vocab
from onmt.model_builder import build_base_model
from onmt.opts import train_opts
from onmt.transforms import AVAILABLE_TRANSFORMS, get_specials, get_transforms_cls
from onmt.utils.parse import ArgumentParser

from onmt_postens.checkpoints.mark import MARK_OPTION
from onmt_postens.errors import InputError
from onmt_postens.files.atomic import atomic_bytes
from onmt_postens.host.gpu_mends import collapse_copy_scores, mend_attention
from onmt_postens.host.plain_values import require_plain_values, vectors_read_safely
from onmt_postens.host.summed_encoder import ENCODER_TYPE, summed_encoder_support
from onmt_postens.host.training_shortcuts import take_shortcuts
from onmt_postens.host.training_state import read_training_state

#: Besides these, a corpus may set its transforms' options, which are the trainer's options too.
_CORPUS_KEYS = ("path_src", "path_tgt", "path_align", "weight")
_OWN_OPTIONS = ("brnn_merge", MARK_OPTION)
#: Numbers that each optimiser stores for a weight, the weight included.
_COPIES = {"sgd": 1, "adagrad": 2}
#: In the words of CUDA, of its libraries, and of torch on a CPU.
_OUT_OF_MEMORY = re.compile(r"out of memory|STATUS_ALLOC_FAILED|can't allocate memory")


class _StrictParser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def host_options(options: dict[str, Any], device: str) -> dict[str, Any]:
    """The options for one device, "cpu" or "cuda:0", with the summed encoder's second mark."""
    options = {key: value for key, value in options.items() if key != "gpu_ranks"} | {"world_size": 1}
    if device != "cpu":
        options["gpu_ranks"] = [0]
    if options.get("brnn_merge") == "sum" and options.get("encoder_type") == "brnn":
        options["encoder_type"] = ENCODER_TYPE
    return options


def parse_options(options: dict[str, Any], origin: str = "the config") -> Namespace:
    """Parse as `onmt_train` does, but refuse the unknown keys that it would pass over or take as prefixes."""
    parser = _StrictParser()
    train_opts(parser)
    known = {key.lstrip("-") for action in parser._actions for key in parser.get_possible_config_keys(action)}
    _refuse_unknown(origin, "option", options, known.union(_OWN_OPTIONS))
    _refuse_unknown(origin, "transform", options.get("transforms", ()), AVAILABLE_TRANSFORMS)
    for name, corpus in options["data"].items():
        _refuse_unknown(f"{origin}, corpus `{name}`", "key", corpus, known.union(_CORPUS_KEYS))
        _refuse_unknown(origin, "transform", corpus.get("transforms", ()), AVAILABLE_TRANSFORMS)
    merge = options.get("brnn_merge", "concat")
    if merge not in ("concat", "sum"):
        raise InputError(f"{origin}: `brnn_merge` is concat or sum, found {merge!r}")
    with tempfile.NamedTemporaryFile("w", suffix=".yaml", encoding="utf-8") as config:
        yaml.safe_dump({key: value for key, value in options.items() if key not in _OWN_OPTIONS}, config)
        config.flush()
        try:
            opt = parser.parse_args(["-config", config.name])
            require_plain_values(opt)
        except ValueError as error:
            raise InputError(f"{origin}: {error}") from None
    if MARK_OPTION in options:
        setattr(opt, MARK_OPTION, options[MARK_OPTION])
    if opt.encoder_type == ENCODER_TYPE:
        opt.brnn_merge = "sum"
    elif merge == "sum":
        raise InputError(f"{origin}: `brnn_merge: sum` needs `encoder_type: brnn`")
    return opt


def checkpoint_bytes(options: dict[str, Any], origin: str) -> int:
    """About how large one checkpoint will be. Raises InputError if the host would refuse the options."""
    opt = parse_options(host_options(options, "cpu"), origin)
    logging.getLogger("onmt").setLevel(logging.ERROR)
    try:
        ArgumentParser.validate_train_opts(opt)
        ArgumentParser.update_model_opts(opt)
        ArgumentParser.validate_model_opts(opt)
        ArgumentParser.validate_prepare_opts(opt)
        vocabs = build_vocab(opt, get_specials(opt, get_transforms_cls(opt._all_transform)))
        with summed_encoder_support(), torch.device("meta"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The training log will have them.
            model = build_base_model(opt, vocabs)
    except (AssertionError, ValueError, KeyError, OSError) as error:
        reason = " ".join(str(error).split()) or "they do not fit together"
        raise InputError(f"{origin}: OpenNMT-py refuses these options: {reason}") from None
    weights = sum(parameter.numel() for parameter in model.parameters())
    return 4 * weights * _COPIES.get(opt.optim, 3) + 20 * (len(vocabs["src"]) + len(vocabs["tgt"]))


def train(
    options: dict[str, Any],
    resume_from: Path | None,
    on_validation: Callable[[int, float], None],
    on_checkpoint: Callable[[], None] = lambda: None,
    on_step: Callable[[int, float, int], None] = lambda step, loss, words: None,
) -> None:
    """Run the host's trainer on `host_options`.

    `on_validation(step, word accuracy in percent)` is called before that step's checkpoint is written,
    and `on_checkpoint` after. `on_step` gets the step, and the loss and the target words so far, summed.
    Raises MemoryError if a device runs out of memory.
    """
    opt = parse_options(options)
    checkpoint = read_training_state(resume_from) if resume_from else None
    if checkpoint:
        opt.train_from = str(resume_from)
        steps_done = checkpoint["optim"]["training_step"] - 1
        # The host changes dropout only at the very step named, so a resumed run would keep the first value.
        opt.dropout_steps = [max(step, steps_done) for step in opt.dropout_steps]
        if opt.seed > 0:  # Or the first epoch's order of batches would come again.
            opt.seed += steps_done
    build_trainer = onmt.train_single.build_trainer

    def build_reporting_trainer(*arguments: Any, **keywords: Any) -> Any:
        trainer = build_trainer(*arguments, **keywords)
        if opt.gpu_ranks:
            mend_attention(trainer.model)
        elif MARK_OPTION in options:  # A run from a config rounds exactly as onmt_train does.
            take_shortcuts(trainer.model, trainer.train_loss, opt)
        validate, take_step = trainer.validate, trainer._gradient_accumulation

        def take_step_and_report(batches: Any, normalization: Any, totals: Any, recent: Any) -> None:
            step = trainer.optim.training_step
            take_step(batches, normalization, totals, recent)
            on_step(step, totals.loss, totals.n_words)

        def validate_and_report(*arguments: Any, **keywords: Any) -> Any:
            statistics = validate(*arguments, **keywords)
            on_validation(trainer.optim.training_step - 1, statistics.accuracy())
            return statistics

        trainer.validate, trainer._gradient_accumulation = validate_and_report, take_step_and_report
        return trainer

    torch_save = torch.save

    def save_whole(content: Any, path: str) -> None:
        with atomic_bytes(path) as file:
            try:
                torch_save(content, file)
            except RuntimeError as error:  # torch's complaint about the cut file hides why it was cut.
                raise error.__context__ if isinstance(error.__context__, OSError) else error from None
        on_checkpoint()

    # The host has no hook for either, and its own reader would run any code in the checkpoint.
    replacements: dict[str, Any] = {
        "build_trainer": build_reporting_trainer,
        "load_checkpoint": lambda ckpt_path: checkpoint,
    }
    with (
        summed_encoder_support(),
        vectors_read_safely(),
        mock.patch.multiple(onmt.train_single, **replacements),
        mock.patch("onmt.utils.loss.collapse_copy_scores", collapse_copy_scores),
        mock.patch("torch.save", save_whole),
        # It drops a batch and goes on if it reads "CUDA out of memory" in the traceback.
        mock.patch("onmt.trainer.traceback", mock.Mock(format_exc=lambda: "")),
    ):
        try:
            onmt.bin.train.train(opt)
        except RuntimeError as error:
            if _OUT_OF_MEMORY.search(str(error)):
                raise MemoryError from error
            raise


def _refuse_unknown(origin: str, kind: str, given: Iterable[Any], known: Iterable[str]) -> None:
    for name in [given] if isinstance(given, str) else given:
        if name not in known:
            close = difflib.get_close_matches(str(name), list(known), n=1)
            hint = f"did you mean `{close[0]}`?" if close else "onmt_train --help lists them"
            raise InputError(f"{origin}: unknown {kind} `{name}`; {hint}")
