"""The paper's methods on decoded outputs: what the tables and the figures have in common."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from onmt_postens.candidates import Candidate, Candidates
from onmt_postens.decoder.settings import RUNTIME_ENSEMBLES
from onmt_postens.evaluation.rows import Row, average_rows
from onmt_postens.evaluation.scoreboard import Scoreboard
from onmt_postens.evaluation.table_metrics.rouge import RougeMetric
from onmt_postens.files.lines import read_lines
from onmt_postens.files.words import WordVectors
from onmt_postens.members.checkpoint.spec import CheckpointSpec
from onmt_postens.paper.outputs import ProgressDisplay, Search, decode_test_set
from onmt_postens.paper.scores import language_model_scores
from onmt_postens.paper.study import GIVEN, Models, Study
from onmt_postens.scorers.rouge import Rouge
from onmt_postens.selection.building import build_selector
from onmt_postens.selection.methods import METHODS
from onmt_postens.selection.selector import Selector
from onmt_postens.selection.settings import SelectionSettings
from onmt_postens.training.runs import Model, best_model

#: The models of one ensemble.
Group = Sequence[Model]


class Evaluation:
    """Making one decodes with every model, and with each of `joint` as EnsSum and as EnsMul.

    `embeddings` are the vectors of the E methods with their file's name; by default, the first model's.
    """

    def __init__(
        self,
        study: Study,
        models: Models,
        joint: Sequence[Group],
        embeddings: tuple[str, WordVectors] | None,
        progress: ProgressDisplay,
    ) -> None:
        self.study = study
        self.families = models.families
        self.sources = list(read_lines(study.corpus.folder / "test.src"))
        self.references = list(read_lines(study.corpus.folder / "test.tgt"))
        self.rouge = Rouge([self.references])
        self.board = Scoreboard(RougeMetric(self.rouge))
        self._outputs: dict[Search, list[Candidate]] = {}
        self._lm_scores: dict[str, float] = {}
        self._decode(models, joint, progress)
        if embeddings:
            origin, self.vectors = os.path.basename(embeddings[0]), embeddings[1]
        else:
            first = next(iter(models.families.values()))[0]
            _, self.vectors = CheckpointSpec(
                checkpoints=(str(first.path),), settings=study.decoding
            ).target_vectors()
            origin = f"the target embeddings of {first.name}, not the paper's GoogleNews vectors"
        self.vectors_note = f"Word vectors (E): {origin}."
        given = "given checkpoints, decoded with" if GIVEN in models.families else "trained and decoded with"
        self.setting_notes = [
            f"Data: {study.corpus.describe()}.",
            f"Models: {given} the preset {study.preset.name}.",
        ]
        self._selectors: dict[str, Selector] = {}

    def pool(self, models: Group) -> Candidates:
        """Each line's candidates from these models."""
        columns = [
            [
                dataclasses.replace(
                    candidate, member=model.name, lm_score=self._lm_scores.get(candidate.text)
                )
                for candidate in self._outputs[Search.of([model])]
            ]
            for model in models
        ]
        return list(map(list, zip(*columns, strict=True)))

    def rows(
        self, methods: Sequence[str], groups: Sequence[Group], *, measurements: bool = False
    ) -> list[Row]:
        """Each method's row, then MaxRef, Mean, Max and Min if asked for, as means over the groups."""
        by_group = []
        for group in groups:
            pool = self.pool(group)
            rows = []
            for method in methods:
                if method == "Single":
                    texts = self._texts(Search.of([best_model(group)]))
                elif method in RUNTIME_ENSEMBLES:
                    texts = self._texts(Search.of(group, method))
                else:
                    texts = self.selector(method).best_texts(pool, self.sources)
                rows.append(self.board.row(method, texts))
            by_group.append(rows + (self.board.measurement_rows(pool) if measurements else []))
        return by_group[0] if len(groups) == 1 else list(map(average_rows, zip(*by_group, strict=True)))

    def selector(self, method: str) -> Selector:
        if method not in self._selectors:
            options: dict[str, Any] = {}
            if "tokenizer" in METHODS[method].options:
                options["tokenizer"] = self.study.tokenizer
            if "embeddings" in METHODS[method].options:
                options["embeddings"] = self.vectors
            elif method == "LexRank":
                # Every training source and headline, one a line.
                options["idf_corpus"] = read_lines(self.study.corpus.folder / "lm.train.tgt")
            self._selectors[method] = build_selector(SelectionSettings(method, **options))
        return self._selectors[method]

    def _decode(self, models: Models, joint: Sequence[Group], progress: ProgressDisplay) -> None:
        together = {
            Search.of(group, rule): f"{rule}({', '.join(model.name for model in group)})"
            for group in joint
            for rule in RUNTIME_ENSEMBLES
        }
        alone: dict[Search, str] = {}
        for family in models.families.values():
            for model in family:
                alone.setdefault(Search.of([model]), model.name)
        # Apart, since workers are counted by the largest member; and those first, as memory may run out.
        for names in (together, alone):
            self._outputs |= decode_test_set(self.study, self.sources, names, progress)
        if models.language_model:
            texts = (text for search in alone for text in self._texts(search))
            self._lm_scores = language_model_scores(
                models.language_model, texts, self.study.out, self.study.machine
            )

    def _texts(self, search: Search) -> list[str]:
        return [candidate.text for candidate in self._outputs[search]]
