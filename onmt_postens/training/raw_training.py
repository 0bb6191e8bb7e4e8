"""Training from pairs of raw text, which `train --src` and `distill` share."""

import dataclasses
import math
from dataclasses import dataclass
from pathlib import Path

from onmt_postens.checkpoints.mark import MARK_OPTION
from onmt_postens.files.atomic import atomic_copy
from onmt_postens.pace import rough_duration
from onmt_postens.runtime.jobs import jobs_at_once
from onmt_postens.runtime.pool import Machine
from onmt_postens.training.designs import DESIGNS, fitting_design
from onmt_postens.training.raw_corpus import RawCorpus
from onmt_postens.training.recipe import Recipe


@dataclass(frozen=True)
class RawRecipe:
    """A corpus, with the design and the epochs that it is trained with."""

    corpus: RawCorpus
    design: str
    epochs: int
    machine: Machine

    @classmethod
    def fitted(
        cls, corpus: RawCorpus, machine: Machine, design: str | None = None, epochs: int | None = None
    ) -> "RawRecipe":
        """What is not given is chosen. The device is GPU 0 if there is one."""
        machine = dataclasses.replace(machine, devices=machine.devices or (_best_device(),))
        design = design or fitting_design(corpus.size, on_gpu=machine.devices[0] != "cpu")
        return cls(corpus, design, epochs or DESIGNS[design].epochs(corpus.size), machine)

    def recipe(self, seed: int = 1) -> Recipe:
        options = self.corpus.data_options() | DESIGNS[self.design].options(self.corpus.size, self.epochs)
        return Recipe(
            Path(f"--preset {self.design}"),
            options | {"seed": seed, MARK_OPTION: self.corpus.mark.stored()},
            self.epochs,
        )

    def describe(self, runs_left: int) -> list[str]:
        size, design, on_gpu = self.corpus.size, DESIGNS[self.design], self.machine.devices[0] != "cpu"
        lines = [
            f"{size.pairs:,} training pairs and {size.vocabulary:,} subwords: "
            f"--preset {self.design}, {design.describe()}, with --epochs {self.epochs}"
        ]
        if runs_left:
            each = design.seconds(size, self.epochs, on_gpu)
            rounds = math.ceil(runs_left / jobs_at_once(self.machine, runs_left))
            device = "a GPU (a guess)" if on_gpu else "a CPU core"
            in_all = (
                f", and {rough_duration(rounds * each)} for the {runs_left} models" if runs_left > 1 else ""
            )
            lines.append(f"Expect {rough_duration(each)} a model on {device}{in_all}")
        return lines


def copy_subword_model(model: Path, folder: Path) -> None:
    """Marked checkpoints look for it beside themselves."""
    atomic_copy(model, folder / model.name)


def _best_device() -> str:
    import torch

    return "cuda:0" if torch.cuda.device_count() else "cpu"
