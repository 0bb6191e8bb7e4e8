"""Every model's and every runtime ensemble's output on the test set, which `Ensemble` decodes and saves."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from onmt_postens.candidates import Candidate
from onmt_postens.ensemble import Ensemble
from onmt_postens.members.checkpoint.spec import CheckpointSpec
from onmt_postens.members.lineup import checked
from onmt_postens.paper.study import Study
from onmt_postens.runtime.call import RunProgress, RunSettings
from onmt_postens.runtime.plan import Plan
from onmt_postens.training.runs import Model

#: Opens a display of progress.
ProgressDisplay = Callable[[], AbstractContextManager[RunProgress]]

log = logging.getLogger(__name__)


class Search(NamedTuple):
    """One model alone, or several joined by a runtime ensemble. Two families may share one."""

    checkpoints: tuple[str, ...]
    rule: str | None = None

    @classmethod
    def of(cls, models: Iterable[Model], rule: str | None = None) -> "Search":
        return cls(tuple(str(model.path) for model in models), rule)


def decode_test_set(
    study: Study, sources: Sequence[str], names: Mapping[Search, str], progress: ProgressDisplay
) -> dict[Search, list[Candidate]]:
    """Each named search's best candidate for each line. What OUT/candidates holds is not decoded again."""
    if not names:
        return {}
    specs = [
        CheckpointSpec(name=name, checkpoints=checkpoints, runtime_ensemble=rule, settings=study.decoding)
        for (checkpoints, rule), name in names.items()
    ]
    log.info("decoding %d %s", len(specs), "runtime ensembles" if specs[0].runtime_ensemble else "models")
    plan = Plan(checked(specs, selecting=False), run=RunSettings(study.machine, study.out / "candidates"))
    with Ensemble.from_plan(plan) as ensemble, progress() as advance:
        lines = [
            [candidate for candidate in answer.candidates if candidate.rank == 0]
            for answer in ensemble.answers(((source,) for source in sources), advance)
        ]
    return dict(zip(names, map(list, zip(*lines, strict=True)), strict=True))
