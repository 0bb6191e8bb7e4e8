"""The paper's four ways to get different models (section 5.4), as plans for training runs."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.training.recipe import Recipe

FAMILIES = ("Random", "Self", "Hetero", "Bagging")
PAPER_MEMBERS = 10
BAGGING_SHARE = 0.8


@dataclass(frozen=True)
class Run:
    """One training from nothing."""

    name: str
    recipe: Recipe
    #: The host's options, but for the device and the folder.
    options: dict[str, Any]
    #: Train on `bagging_sample(lines, seed)` only.
    sampled: bool = False
    keeps_every_epoch: bool = False

    @property
    def epoch_steps(self) -> int:
        return self.options["save_checkpoint_steps"]

    @property
    def epochs(self) -> int:
        return self.options["train_steps"] // self.epoch_steps


@dataclass(frozen=True)
class FamilyMember:
    """A run's checkpoint after some epoch."""

    name: str
    run: Run
    epoch: int


def plan_family(family: str, recipe: Recipe, count: int | None = None) -> list[FamilyMember]:
    """The first `count` members; by default ten, or all that the family has if that is fewer.

    Asking for more members later leaves the earlier ones as they are.
    """
    limit = family_limit(family, recipe)
    if count is None:
        count = min(PAPER_MEMBERS, limit or PAPER_MEMBERS)
    if limit is not None and count > limit:
        reason = "one for each epoch" if family == "Self" else "one for each of the paper's structures"
        raise InputError(f"--members: {family} has at most {limit} members, {reason}; found {count}")
    if family == "Self":
        run = _random_run(recipe, 0)
        epochs = range(run.epochs - count + 1, run.epochs + 1)
        return [FamilyMember(f"epoch{epoch:02d}", run, epoch) for epoch in epochs]
    if family == "Random":
        runs = [_random_run(recipe, index) for index in range(count)]
    elif family == "Hetero":
        runs = [
            Run(name, recipe, _options(recipe, 10_000 + index) | changes)
            for index, (name, changes) in enumerate(_structures(recipe)[:count])
        ]
    else:
        runs = [
            Run(f"bag{index + 1:02d}", recipe, _options(recipe, 20_000 + index, sampled=True), sampled=True)
            for index in range(count)
        ]
    return [FamilyMember(run.name, run, run.epochs) for run in runs]


def family_limit(family: str, recipe: Recipe) -> int | None:
    """The most members that the family can have, if it has a limit."""
    return {"Self": recipe.epochs, "Hetero": PAPER_MEMBERS}.get(family)


def plan_single(name: str, recipe: Recipe) -> FamilyMember:
    """The config's own model, in no family."""
    return FamilyMember(name, Run(name, recipe, _options(recipe, 0)), recipe.epochs)


def bagging_sample(lines: int, seed: int) -> np.ndarray:
    """The sorted numbers of 80% of the lines, drawn without replacement."""
    # RandomState's stream is frozen across numpy's releases, so a resumed run draws the same lines.
    return np.sort(np.random.RandomState(seed).permutation(lines)[: max(1, round(BAGGING_SHARE * lines))])


def _random_run(recipe: Recipe, index: int) -> Run:
    # Self is the first Random run's checkpoints, so that the two families share that training.
    return Run(f"seed{index + 1:02d}", recipe, _options(recipe, index), keeps_every_epoch=index == 0)


def _options(recipe: Recipe, seed_offset: int, sampled: bool = False) -> dict[str, Any]:
    # The host ignores a seed of 0 or less.
    unseeded = str(recipe.options.get("seed", 0)).startswith(("0", "-"))
    seed = (1 if unseeded else recipe.number("seed")) + seed_offset
    lines = bagging_sample(len(recipe.batch_shares), seed) if sampled else None
    return recipe.options | recipe.schedule(lines) | {"seed": seed}


def _structures(recipe: Recipe) -> list[tuple[str, dict[str, Any]]]:
    """For the paper's model, 2 or 3 layers and sizes of 250 or 500; for another, the same proportions."""
    sizes = ("layers", "hidden_size", "word_vec_size")
    if recipe.options.get("encoder_type") != "brnn" or not all(key in recipe.options for key in sizes):
        raise InputError(
            f"{recipe.path}: Hetero varies a config that has `encoder_type: brnn`, "
            "`layers`, `hidden_size` and `word_vec_size`; set all four"
        )
    layers, hidden, embedding = map(recipe.number, sizes)
    grid = []
    # Two directions share the hidden size, which must therefore stay even.
    for shape in itertools.product(
        (layers, layers + 1), (hidden, max(2, hidden // 4 * 2)), (embedding, max(1, embedding // 2))
    ):
        changes: dict[str, Any] = dict(zip(sizes, shape, strict=True))
        if shape[1] != shape[2] and recipe.options.get("share_decoder_embeddings"):
            changes["share_decoder_embeddings"] = False
        grid.append(("l{}_h{}_e{}".format(*shape), changes))
    # The other two encoders come early, so that a small family has them too.
    return [
        grid[0],
        ("summed", {"brnn_merge": "sum"}),
        ("unidirectional", {"encoder_type": "rnn"}),
        *grid[1:],
    ]
