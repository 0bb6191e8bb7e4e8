"""Train on a device and decode there in every way, against the patched translator on the CPU."""

import dataclasses
import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onmt_postens.candidates import Candidate
from onmt_postens.ensemble import Ensemble
from onmt_postens.files.lines import read_lines
from onmt_postens.files.tables import Column, Table
from onmt_postens.runtime.pool import Machine
from onmt_postens.search.settings import RUNTIME_ENSEMBLES, DecodeSettings
from onmt_postens.selection.methods import DEFAULT_METHOD
from onmt_postens.training.corpus import prepare_corpus
from onmt_postens.training.families import plan_family
from onmt_postens.training.presets import Preset, read_preset
from onmt_postens.training.recipe import HOST_DEFAULTS, read_options
from onmt_postens.training.records import require_space
from onmt_postens.training.runs import Training
from onmt_postens.training.synthetic import write_synthetic_corpus

_MEMBERS = 3
_TIMED_LINES = 100
#: Few, because the paper's model is slow on a CPU.
_COMPARED_LINES = 20
_MAX_LENGTH = 20
#: The percentage of outputs that must agree. Rounding can send a beam search down another path.
_REQUIRED = 90
#: Each way to decode: its settings, and how many nats its log-probabilities may be from the CPU's.
_DECODERS: dict[str, tuple[dict[str, Any], float]] = {
    "--engine host": ({"engine": "host"}, 0.05),
    "default": ({}, 0.05),
    "--speed fast": ({"speed": "fast"}, 0.5),
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decoding:
    """An ensemble's answers, the candidates that they came from by line, and the time without loading."""

    texts: Sequence[str]
    candidates: Sequence[Sequence[Candidate]]
    seconds: float


def check_device(device: str, preset_folder: Path, steps: int, folder: Path) -> Table:
    """A row for each ensemble and decoder, with "passed" true or false. `folder` takes the files."""
    preset = _synthetic_preset(preset_folder, steps, folder)
    # One run's three checkpoints differ enough, and take a third of the time of three runs.
    members, machine = plan_family("Self", preset.model, _MEMBERS), Machine((device,))
    training = Training(folder, members)
    require_space(folder, training.disk_needed(machine))
    started = time.perf_counter()
    training.finish(machine)
    seconds = time.perf_counter() - started
    models = training.publish("Self", members)
    paths, sources = [model.path for model in models], list(read_lines(folder / "data" / "test.src"))
    settings = preset.decoding.updated({"max_length": _MAX_LENGTH})

    rows: list[dict[str, Any]] = []
    for method in (DEFAULT_METHOD, *RUNTIME_ENSEMBLES):
        log.info("decoding with %s", method)
        host = dataclasses.replace(settings, engine="host")
        expected = _decode(method, paths, host, "cpu", sources[:_COMPARED_LINES])
        rows.append(
            _timing(method, "--engine host", "cpu", expected) | {"result": "reference", "passed": True}
        )
        for decoder, (changes, tolerance) in _DECODERS.items():
            found = _decode(method, paths, settings.updated(changes), device, sources)
            rows.append(_timing(method, decoder, device, found) | compare(expected, found, tolerance))
    columns = [
        *(Column(key, key.capitalize()) for key in ("ensemble", "decoder", "device")),
        Column("milliseconds", "ms a line", ".1f"),
        Column("same_text", "Same text %", ".0f"),
        Column("same_score", "Same score %", ".0f"),
        Column("result", "Result"),
    ]
    notes = [
        f"Training: {members[0].run.options['train_steps']} steps of {preset.name} on {device} took "
        f"{seconds:.0f} s, with start-up and {_MEMBERS} checkpoints.",
        f"Word accuracy on the synthetic validation set: {models[-1].accuracy:.1f}%.",
        f"Times cover {len(sources)} lines and leave out loading; the first {_COMPARED_LINES} are compared.",
        f"A row passes if {_REQUIRED}% of its searches end on the reference's log-probability.",
    ]
    return Table(columns, rows, notes)


def compare(expected: Decoding, found: Decoding, tolerance: float) -> dict[str, Any]:
    """Scores decide, not texts: a model this young has many outputs that are all but tied."""
    pairs = [
        pair
        for lines in zip(expected.candidates, found.candidates, strict=False)
        for pair in zip(*lines, strict=True)
    ]
    close = [abs(_log_prob(ours) - _log_prob(theirs)) <= tolerance for ours, theirs in pairs]
    same = [ours == theirs for ours, theirs in zip(expected.texts, found.texts, strict=False)]
    passed = 100 * sum(close) >= _REQUIRED * len(close)
    return {
        "same_text": 100 * sum(same) / len(same),
        "same_score": 100 * sum(close) / len(close),
        "passed": passed,
        "result": "ok" if passed else "FAILED",
    }


def _log_prob(candidate: Candidate) -> float:
    return math.nan if candidate.log_prob is None else candidate.log_prob


def _timing(method: str, decoder: str, device: str, decoding: Decoding) -> dict[str, Any]:
    milliseconds = 1000 * decoding.seconds / len(decoding.texts)
    return {"ensemble": method, "decoder": decoder, "device": device, "milliseconds": milliseconds}


def _synthetic_preset(preset_folder: Path, steps: int, folder: Path) -> Preset:
    """The preset on a corpus whose three epochs take about `steps`."""
    options = HOST_DEFAULTS | read_options(preset_folder / "train.yaml")
    pairs = math.ceil(steps / _MEMBERS) * int(options["batch_size"])
    write_synthetic_corpus(folder / "synthetic", train=pairs, test=_TIMED_LINES)
    corpus = prepare_corpus(folder / "synthetic", folder / "data")
    # Words that never occur give the layers their real sizes.
    size = max(int(options.get(f"{side}_vocab_size", 0)) for side in ("src", "tgt"))
    for kind in ("src", "tgt", "shared"):
        with (corpus.folder / f"vocab.{kind}").open("a", encoding="utf-8") as stream:
            stream.writelines(f"unused{number}\t1\n" for number in range(size))
    return read_preset(preset_folder, corpus, epochs=_MEMBERS)


def _decode(
    method: str, paths: Sequence[Path], settings: DecodeSettings, device: str, sources: Sequence[str]
) -> Decoding:
    with Ensemble(paths, method, workers=1, devices=[device], **settings.changed()) as ensemble:
        ensemble.candidates(sources[:1])  # A GPU's first call loads its kernels.
        started = time.perf_counter()
        lines = ensemble.candidates(sources)
        seconds = time.perf_counter() - started
        return Decoding([selection.text for selection in ensemble.select(lines, sources)], lines, seconds)
