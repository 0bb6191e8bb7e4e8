"""Carry out training runs in a folder, so that a killed command goes on where it stopped.

OUT/runs/NAME/ holds a run's config, log, record and checkpoints. OUT/FAMILY/ holds a link to each
member's checkpoint, and family.json.
"""

import copy
import fcntl
import logging
import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from onmt_postens.checkpoints.mark import MARK_OPTION
from onmt_postens.errors import InputError, MemberError
from onmt_postens.files.atomic import atomic_bytes, atomic_copy, write_text_file
from onmt_postens.runtime.jobs import Job, jobs_at_once, run_job, run_jobs
from onmt_postens.runtime.pool import Machine
from onmt_postens.training.families import BAGGING_SHARE, FamilyMember, Run, bagging_sample
from onmt_postens.training.progress import TrainingProgress
from onmt_postens.training.recipe import file_options
from onmt_postens.training.records import read_record, write_record

#: Options that may change between two sittings without changing the model.
_INCIDENTAL = ("gpu_ranks", "world_size", "save_model", "keep_checkpoint", "log_file", "report_every")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    """A checkpoint, and its word accuracy on the validation set in percent."""

    name: str
    path: Path
    accuracy: float


class Training:
    """The runs behind some members. Making one checks the configs and writes nothing."""

    def __init__(self, out: Path, members: Sequence[FamilyMember]) -> None:
        self.out = out
        self.runs = list({member.run.name: member.run for member in members}.values())
        for run in self.runs:
            _refuse_other_settings(run, self._folder(run))
        self._epochs_done = {run.name: _epochs_done(run, self._folder(run)) for run in self.runs}
        self.pending = [run for run in self.runs if self._epochs_done[run.name] < run.epochs]
        self._sizes: list[int] = []
        if self.pending:
            configs = [(run.options, str(run.recipe.path)) for run in self.pending]
            self._sizes = run_job(Job("checking the config", partial(_checkpoint_sizes, configs)), Machine())

    def disk_needed(self, machine: Machine) -> int:
        """Bytes: the checkpoints that stay, and what the runs under way hold for a while."""
        lasting, passing = 0, []
        for run, size in zip(self.pending, self._sizes, strict=True):
            lasting += size * (run.epochs - self._epochs_done[run.name] if run.keeps_every_epoch else 1)
            corpus = sum(path.stat().st_size for path in run.recipe.files(run.recipe.corpus_name))
            passing.append(size + int(BAGGING_SHARE * corpus) if run.sampled else size)
        return lasting + sum(sorted(passing, reverse=True)[: jobs_at_once(machine, len(passing))])

    def describe(self, machine: Machine) -> list[str]:
        lines = []
        width = max((len(run.name) for run in self.runs), default=0)
        for run in self.runs:
            done = self._epochs_done[run.name]
            state = "finished" if done == run.epochs else f"resume after epoch {done}" if done else "to train"
            lines.append(f"  {run.name:<{width}}  {run.epochs} x {run.epoch_steps:,} steps  {state}")
        at_once = jobs_at_once(machine, len(self.pending))
        place = f"the cluster {machine.ray}" if machine.ray else ", ".join(machine.devices)
        pace = f", up to {at_once} at a time on {place}" if at_once else ""
        return [f"Training: {len(self.pending)} of {len(self.runs)} runs are left{pace}", *lines]

    def finish(self, machine: Machine) -> None:
        """Train whatever is left."""
        jobs = []
        for run in self.pending:
            folder = self._folder(run)
            folder.mkdir(parents=True, exist_ok=True)
            done = self._epochs_done[run.name]
            activity = f"resuming after epoch {done}" if done else "training"
            work = partial(_train, run, folder.absolute())
            jobs.append(Job(run.name, work, folder.absolute() / "train.log", activity))
        finished = "%s: finished, validation accuracy %.2f"
        try:
            run_jobs(jobs, machine, lambda job, accuracy: log.info(finished, job.subject, accuracy))
        finally:  # Ctrl-C kills the workers wherever they are.
            for run in self.pending:
                with suppress(OSError), _locked(self._folder(run), wait=False):
                    _remove_leftovers(run, self._folder(run))
        self.pending, self._sizes = [], []

    def model(self, member: FamilyMember) -> Model:
        """A finished member."""
        folder = self._folder(member.run)
        path = _checkpoint(member.run, folder, member.epoch)
        if not path.is_file():
            raise InputError(f"{path} has been removed; delete {folder} to train that run again")
        return Model(member.name, path, read_record(folder / "run.json")["accuracy"][str(member.epoch)])

    def link(self, member: FamilyMember, folder: Path) -> Model:
        """Give a finished member's checkpoint its own name in `folder`."""
        model = self.model(member)
        link = folder / f"{model.name}.pt"
        if not (link.exists() and link.samefile(model.path)):
            folder.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            try:
                os.link(model.path, link)
            except OSError:  # Not every file system has hard links.
                atomic_copy(model.path, link)
        return Model(model.name, link, model.accuracy)

    def publish(self, family: str, members: Sequence[FamilyMember]) -> list[Model]:
        """Link the finished members into OUT/FAMILY, and record their accuracy there."""
        folder = self.out / family
        models = [self.link(member, folder) for member in members]
        accuracies = {model.name: model.accuracy for model in models}
        record = {"family": family, "validation_accuracy": accuracies, "best": best_model(models).name}
        write_record(folder / "family.json", record)
        return models

    def _folder(self, run: Run) -> Path:
        return self.out / "runs" / run.name


def best_model(models: Sequence[Model]) -> Model:
    """The paper's Single: the best validation accuracy, and the earliest among equals."""
    return max(models, key=lambda model: model.accuracy)


def _checkpoint(run: Run, folder: Path, epoch: int) -> Path:
    return folder / f"model_step_{epoch * run.epoch_steps}.pt"


def _epochs_done(run: Run, folder: Path) -> int:
    # A checkpoint is a zip file, whose index comes last: one that was cut short has none.
    validated = map(int, read_record(folder / "run.json").get("accuracy", ()))
    return max(
        (epoch for epoch in validated if zipfile.is_zipfile(_checkpoint(run, folder, epoch))), default=0
    )


def _settings(run: Run) -> dict[str, Any]:
    """What decides the model, free of the places of its files."""
    options = copy.deepcopy({key: value for key, value in run.options.items() if key not in _INCIDENTAL})
    for holder, key in list(file_options(options)):
        del holder[key]
    return {"the content of the data": run.recipe.digest, **options}


def _refuse_other_settings(run: Run, folder: Path) -> None:
    now, record = _settings(run), read_record(folder / "run.json")
    # A run that failed before its first epoch has nothing to lose.
    before = record["settings"] if record.get("accuracy") else now
    changed = next((key for key in (*now, *before) if before.get(key) != now.get(key)), None)
    if changed is None:
        return
    change = f"{changed} was {before.get(changed, 'not set')}, and is now {now.get(changed, 'not set')}"
    epochs_before = before["train_steps"] // before["save_checkpoint_steps"]
    # The steps follow from the epochs, which are what the user chose.
    if changed.endswith("_steps") and epochs_before != run.epochs:
        change = f"--epochs was {epochs_before}, and is now {run.epochs}"
    raise InputError(
        f"{folder} was trained with other settings ({change}); delete it, or choose another --out"
    )


def _checkpoint_sizes(configs: list[tuple[dict[str, Any], str]], _device: str) -> list[int]:
    from onmt_postens.host.training import checkpoint_bytes

    return [checkpoint_bytes(options, origin) for options, origin in configs]


def _train(run: Run, folder: Path, device: str) -> float:
    """In a worker's process: train to the end, and return the last validation accuracy."""
    from onmt_postens.host.training import host_options, train

    with _locked(folder, wait=True):
        _refuse_other_settings(run, folder)
        accuracy = read_record(folder / "run.json").get("accuracy", {})
        done = _epochs_done(run, folder)

        def record(step: int, value: float) -> None:
            accuracy[str(step // run.epoch_steps)] = value
            write_record(folder / "run.json", {"settings": _settings(run), "accuracy": accuracy})

        if done < run.epochs:
            options = host_options(_sampled(run, folder) if run.sampled else run.options, device)
            options["save_model"] = str(folder / "model")
            options["keep_checkpoint"] = -1 if run.keeps_every_epoch else 1
            write_text_file(folder / "config.yaml", yaml.safe_dump(options, sort_keys=False).splitlines())
            latest = _checkpoint(run, folder, done) if done else None
            progress = TrainingProgress(run, done)
            try:
                train(options, latest, record, partial(_remove_superseded, run, folder), progress.after_step)
            except MemoryError:
                raise MemberError(_out_of_memory(run, device)) from None
        _remove_leftovers(run, folder)
        return accuracy[str(run.epochs)]


@contextmanager
def _locked(folder: Path, *, wait: bool) -> Iterator[None]:
    """Two commands that need one run, such as both tables at once, take turns."""
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def _remove_superseded(run: Run, folder: Path) -> None:
    """The host removes only the checkpoints that it wrote in this sitting."""
    if not run.keeps_every_epoch:
        for epoch in range(1, _epochs_done(run, folder)):
            _checkpoint(run, folder, epoch).unlink(missing_ok=True)


def _remove_leftovers(run: Run, folder: Path) -> None:
    """Of a run that nobody is training."""
    _remove_superseded(run, folder)
    for path in [folder / "sample.src", folder / "sample.tgt", *folder.glob(".*.part")]:
        path.unlink(missing_ok=True)


def _out_of_memory(run: Run, device: str) -> str:
    unit = "tokens" if run.options.get("batch_type") == "tokens" else "pairs"
    size = f"batch_size {run.recipe.number('batch_size'):g} {unit}"
    if MARK_OPTION in run.options:
        cure = "choose a smaller --preset"
    else:
        cure = f"in {run.recipe.path} lower batch_size (and valid_batch_size), and raise accum_count to match"
    place = "the machine" if device == "cpu" else "the GPU"
    return f"{run.name}: {place} ran out of memory at {size}.\nFree some, lower --workers, or {cure}."


def _sampled(run: Run, folder: Path) -> dict[str, Any]:
    """Write the run's sample of the corpus, and return options that train on it."""
    options = copy.deepcopy(run.options)
    entry = options["data"][run.recipe.corpus_name]
    for side in ("src", "tgt"):
        with open(entry[f"path_{side}"], "rb") as corpus:
            lines = corpus.readlines()
        entry[f"path_{side}"] = str(folder / f"sample.{side}")
        with atomic_bytes(entry[f"path_{side}"]) as sample:
            sample.writelines(lines[number] for number in bagging_sample(len(lines), options["seed"]))
    return options
