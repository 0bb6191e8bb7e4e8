"""The paper's methods on decoded outputs: what the tables and the figures have in common."""

import os
from collections.abc import Sequence
from typing import Any

from onmt_postens.evaluation.scoreboard import Row, Scoreboard, average_rows
from onmt_postens.files.lines import read_lines
from onmt_postens.files.words import WordVectors
from onmt_postens.members.choosing import target_embeddings
from onmt_postens.metrics.rouge import Rouge
from onmt_postens.paper.outputs import Outputs
from onmt_postens.paper.study import GIVEN, Models, Study
from onmt_postens.search.member import RUNTIME_ENSEMBLES, MemberSpec
from onmt_postens.selection.base import Selector
from onmt_postens.selection.methods import METHODS, build_selector
from onmt_postens.training.runs import Model, best_model

#: The models of one ensemble.
Group = Sequence[Model]


class Evaluation:
    """`embeddings` are the vectors of the E methods with their file's name; by default, the first model's."""

    def __init__(
        self, study: Study, models: Models, outputs: Outputs, embeddings: tuple[str, WordVectors] | None
    ) -> None:
        self.study, self.outputs = study, outputs
        self.board = Scoreboard(Rouge([outputs.references]))
        if embeddings:
            origin, self.vectors = os.path.basename(embeddings[0]), embeddings[1]
        else:
            first = next(iter(models.families.values()))[0]
            self.vectors = target_embeddings(
                MemberSpec(first.name, (str(first.path),), study.preset.decoding)
            )
            origin = f"the target embeddings of {first.name}, not the paper's GoogleNews vectors"
        self.vectors_note = f"Word vectors (E): {origin}."
        given = "given checkpoints, decoded with" if GIVEN in models.families else "trained and decoded with"
        self.setting_notes = [
            f"Data: {study.corpus.describe()}.",
            f"Models: {given} the preset {study.preset.name}.",
        ]
        self._selectors: dict[str, Selector] = {}

    def rows(
        self, methods: Sequence[str], groups: Sequence[Group], *, measurements: bool = False
    ) -> list[Row]:
        """Each method's row, then MaxRef, Mean, Max and Min if asked for, as means over the groups."""
        by_group = []
        for group in groups:
            pool = self.outputs.pool(group)
            rows = []
            for method in methods:
                if method == "Single":
                    texts = self.outputs.texts(best_model(group))
                elif method in RUNTIME_ENSEMBLES:
                    texts = self.outputs.joint_texts(method, group)
                else:
                    texts = self.selector(method).best_texts(pool)
                rows.append(self.board.row(method, texts))
            by_group.append(rows + (self.board.measurement_rows(pool) if measurements else []))
        return by_group[0] if len(groups) == 1 else list(map(average_rows, zip(*by_group, strict=True)))

    def selector(self, method: str) -> Selector:
        if method not in self._selectors:
            options: dict[str, Any] = {}
            if METHODS[method].needs == "embeddings":
                options["embeddings"] = self.vectors
            elif method == "LexRank":
                # Every training source and headline, one a line.
                options["idf_corpus"] = read_lines(self.study.corpus.folder / "lm.train.tgt")
            self._selectors[method] = build_selector(method, **options)
        return self._selectors[method]
