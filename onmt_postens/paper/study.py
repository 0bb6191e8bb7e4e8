"""The models that a table or figure needs: given or to be trained, checked before any of the work starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from onmt_postens.decoder.settings import RUNTIME_ENSEMBLES
from onmt_postens.errors import InputError, UsageError
from onmt_postens.files.names import member_names
from onmt_postens.members.lineup import distinct_models, joint_member
from onmt_postens.paper.scores import measured_models
from onmt_postens.runtime.pool import Machine
from onmt_postens.training.corpus import Corpus
from onmt_postens.training.families import FamilyMember, family_limit, plan_family, plan_single
from onmt_postens.training.presets import find_preset, fitting_preset, read_preset
from onmt_postens.training.runs import Model, Training

#: The family that `--models` makes.
GIVEN = "Given"


@dataclass(frozen=True, kw_only=True)
class StudySettings:
    """The flags of the paper's scripts."""

    #: The archive, its folder, or a prepared folder.
    data: Path
    out: Path
    #: The folder of presets.
    configs: Path
    machine: Machine
    #: By default, the one that suits the corpus.
    preset: str | None = None
    #: Checkpoints, or folders of them, in place of a family that is trained.
    models: Sequence[Path] = ()
    embeddings: str | None = None
    members: int | None = None
    epochs: int | None = None


@dataclass(frozen=True)
class Models:
    families: Mapping[str, Sequence[Model]]
    language_model: Path | None


class Study:
    """Making one checks the configs and the given checkpoints, and writes nothing."""

    def __init__(
        self,
        corpus: Corpus,
        settings: StudySettings,
        families: Sequence[str],
        given: Sequence[Path],
        with_language_model: bool,
    ) -> None:
        folder = find_preset(settings.configs, settings.preset or fitting_preset(corpus))
        self.corpus = corpus
        self.preset = preset = read_preset(folder, corpus, settings.epochs)
        options = dict(preset.decoding.host_options)
        #: The paper splits words at spaces alone.
        self.tokenizer = options.pop("tokenizer", "none")
        self.decoding = replace(preset.decoding, host_options=options)
        self.out = settings.out
        self.machine = preset.model.on_machine(settings.machine)
        self._families = {family: self._plan(family, settings.members) for family in families}
        self._given = given
        self.sizes = {name: len(members) for name, members in self._families.items()}
        if given:
            self.sizes[GIVEN] = len(given)
            joint_member(given, self.decoding, RUNTIME_ENSEMBLES[0]).checked(selecting=False)
        self._require_ensembles()
        # A setting that the decoder would refuse must not wait for the end of training.
        joint_member([], self.decoding, RUNTIME_ENSEMBLES[0]).checked(selecting=True)
        self._language_model = plan_single("lm", preset.language_model) if with_language_model else None
        members = [member for family in self._families.values() for member in family]
        self._training = Training(self.out, [*members, *filter(None, [self._language_model])])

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
            paths = dict(zip(member_names(self._given), self._given, strict=True))
            families[GIVEN] = measured_models(paths, self.corpus, self.out, self.machine)
        if not self._language_model:
            return Models(families, None)
        return Models(families, self._training.link(self._language_model, self.out).path)

    def _plan(self, family: str, members: int | None) -> list[FamilyMember]:
        """A family that cannot have so many members has all that it can."""
        limit = family_limit(family, self.preset.model)
        return plan_family(family, self.preset.model, min(members, limit) if members and limit else members)

    def _require_ensembles(self) -> None:
        for name, size in self.sizes.items():
            if size < 2 and name == GIVEN:
                raise UsageError(
                    "--models has one member, which makes no ensemble; give two checkpoints or more"
                )
            if size < 2:
                raise UsageError(
                    f"{name} has one member, which makes no ensemble; raise --members, and --epochs for Self"
                )


def find_checkpoints(paths: Sequence[Path]) -> list[Path]:
    """These files, and the .pt files of these folders in name order."""
    found = []
    for path in paths:
        files = sorted(path.glob("[!.]*.pt")) if path.is_dir() else [path]
        if not files:
            raise InputError(f"--models: {path} holds no .pt file; give the folder of the checkpoints")
        found += files
    return list(map(Path, distinct_models(found)))
