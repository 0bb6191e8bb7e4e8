"""The models that a table or figure needs: given or to be trained, checked before any of the work starts."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from onmt_postens.errors import InputError
from onmt_postens.members.checking import checked, checkpoint_members, joint_member
from onmt_postens.paper.scores import measured_models
from onmt_postens.runtime.jobs import Machine
from onmt_postens.search.member import RUNTIME_ENSEMBLES
from onmt_postens.training.corpus import Corpus
from onmt_postens.training.families import FamilyMember, plan_single
from onmt_postens.training.presets import Preset
from onmt_postens.training.runs import Model, Training

#: The family that `--models` makes.
GIVEN = "Given"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Models:
    families: Mapping[str, Sequence[Model]]
    language_model: Path | None


class Study:
    """Making one checks the configs and the given checkpoints, and writes nothing."""

    def __init__(
        self,
        corpus: Corpus,
        preset: Preset,
        out: Path,
        machine: Machine,
        families: Mapping[str, Sequence[FamilyMember]],
        given: Sequence[Path] = (),
        *,
        with_language_model: bool,
    ) -> None:
        self.corpus, self.preset, self.out, self.machine = corpus, preset, out, machine
        self._families, self._given = families, given
        self.sizes = {name: len(members) for name, members in families.items()}
        if given:
            self.sizes[GIVEN] = len(given)
            checked([joint_member(given, preset.decoding, RUNTIME_ENSEMBLES[0])], selecting=False)
        # A setting that the decoder would refuse must not wait for the end of training.
        checked([joint_member([], preset.decoding, RUNTIME_ENSEMBLES[0])], selecting=True)
        self._language_model = plan_single("lm", preset.language_model) if with_language_model else None
        members = [member for family in families.values() for member in family]
        self._training = Training(out, [*members, *filter(None, [self._language_model])])

    def describe(self) -> list[str]:
        sizes = ", ".join(f"{name} {size}" for name, size in self.sizes.items())
        return [
            f"Data: {self.corpus.describe()}",
            f"Preset: {self.preset.name}",
            f"Members: {sizes}",
            *self._training.describe(self.machine),
        ]

    def disk_needed(self, decodings: int) -> int:
        """Bytes for the training that is left, and for so many outputs on the test set."""
        # A saved candidate is a headline, and about as much again of scores and names.
        return self._training.disk_needed(self.machine) + decodings * 200 * self.corpus.pairs["test"]

    def finish(self) -> Models:
        """Train and measure whatever is left."""
        self._training.finish(self.machine)
        families: dict[str, Sequence[Model]] = {}
        for name, members in self._families.items():
            self._training.publish(name, members)
            # The runs' own files, so that a checkpoint which two families share is decoded once.
            families[name] = [self._training.model(member) for member in members]
        if self._given:
            names = [spec.name for spec in checkpoint_members(self._given, self.preset.decoding)]
            paths = dict(zip(names, self._given, strict=True))
            families[GIVEN] = measured_models(paths, self.corpus, self.out, self.machine)
        if not self._language_model:
            return Models(families, None)
        return Models(families, self._training.link(self._language_model, self.out).path)


def find_checkpoints(paths: Sequence[Path]) -> list[Path]:
    """These files, and the .pt files of these folders in name order."""
    found = []
    for path in paths:
        files = sorted(path.glob("[!.]*.pt")) if path.is_dir() else [path]
        if not files:
            raise InputError(f"--models: {path} holds no .pt file; give the folder of the checkpoints")
        found += files
    if len({path.resolve() for path in found}) < len(found):
        raise InputError("--models: a checkpoint is given twice, so it would vote twice; name each once")
    return found
