"""Every model's and every runtime ensemble's output on the test set, each decoded once and saved."""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from onmt_postens.candidates import Candidate
from onmt_postens.files.lines import read_lines
from onmt_postens.members.checking import checked
from onmt_postens.paper.scores import language_model_scores
from onmt_postens.paper.study import Models, Study
from onmt_postens.runtime.runner import RunSettings, decode_with_sources
from onmt_postens.search.member import RUNTIME_ENSEMBLES, MemberSpec
from onmt_postens.training.runs import Model

#: Opens a display of progress, which is then told (done, total).
ProgressDisplay = Callable[[], AbstractContextManager[Callable[[int, int], None]]]

log = logging.getLogger(__name__)


class Outputs:
    """Decodes all the models, and each of `groups` as EnsSum and as EnsMul, into OUT/candidates."""

    def __init__(
        self, study: Study, models: Models, groups: Iterable[Sequence[Model]], progress: ProgressDisplay
    ) -> None:
        self._study, self._progress = study, progress
        self.sources = list(read_lines(study.corpus.folder / "test.src"))
        self.references = list(read_lines(study.corpus.folder / "test.tgt"))
        joint = {
            (rule, _paths(group)): self._spec(
                f"{rule}({', '.join(model.name for model in group)})", group, rule
            )
            for group in groups
            for rule in RUNTIME_ENSEMBLES
        }
        # Apart, since workers are counted by the largest member; and first, as they may run out of memory.
        self._joint = dict(zip(joint, self._decode("runtime ensembles", joint.values()), strict=True))
        alone: dict[Path, MemberSpec] = {}
        for family in models.families.values():
            for model in family:
                alone.setdefault(model.path, self._spec(model.name, [model], None))
        self._alone = dict(zip(alone, self._decode("models", alone.values()), strict=True))
        self._lm_scores: dict[str, float] = {}
        if models.language_model:
            texts = (candidate.text for own in self._alone.values() for candidate in own)
            self._lm_scores = language_model_scores(models.language_model, texts, study.out, study.machine)

    def pool(self, models: Sequence[Model]) -> list[list[Candidate]]:
        """Each line's candidates from these models."""
        columns = [
            [
                dataclasses.replace(
                    candidate, member=model.name, lm_score=self._lm_scores.get(candidate.text)
                )
                for candidate in self._alone[model.path]
            ]
            for model in models
        ]
        return list(map(list, zip(*columns, strict=True)))

    def texts(self, model: Model) -> list[str]:
        return [candidate.text for candidate in self._alone[model.path]]

    def joint_texts(self, rule: str, group: Sequence[Model]) -> list[str]:
        return [candidate.text for candidate in self._joint[rule, _paths(group)]]

    def _spec(self, name: str, models: Sequence[Model], rule: str | None) -> MemberSpec:
        return MemberSpec(name, _paths(models), self._study.preset.decoding, rule)

    def _decode(self, what: str, unchecked: Iterable[MemberSpec]) -> list[list[Candidate]]:
        """Each member's best candidate for each line."""
        if not (specs := list(unchecked)):
            return []
        log.info("decoding %d %s", len(specs), what)
        machine = self._study.machine
        run = RunSettings(
            workers=machine.workers,
            devices=machine.devices,
            candidates_dir=self._study.out / "candidates",
            ray=machine.ray,
        )
        rows = [(source,) for source in self.sources]
        with self._progress() as progress:
            chunks = list(decode_with_sources(checked(specs, selecting=False), rows, run, progress))
        best = ([each for each in line if each.rank == 0] for _, chunk in chunks for line in chunk)
        return list(map(list, zip(*best, strict=True)))


def _paths(models: Sequence[Model]) -> tuple[str, ...]:
    return tuple(str(model.path) for model in models)
