"""Table 1, Table 2 and the figures: plan, check, train, decode, report."""

import logging
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from onmt_postens.decoder.settings import RUNTIME_ENSEMBLES
from onmt_postens.errors import UsageError
from onmt_postens.evaluation.draws import Draw, curve_sizes, draw_members
from onmt_postens.files.atomic import atomic_text, write_text_file
from onmt_postens.files.tables import Table, render
from onmt_postens.files.vectors import VectorFile
from onmt_postens.paper import tables
from onmt_postens.paper.approximation import approximation_table
from onmt_postens.paper.evaluation import Evaluation, Group
from onmt_postens.paper.outputs import ProgressDisplay
from onmt_postens.paper.study import Study, StudySettings, find_checkpoints
from onmt_postens.selection.features import BagOfWords, Features, MeanEmbedding
from onmt_postens.selection.tokens import build_tokenizer
from onmt_postens.training.corpus import open_corpus, prepare_corpus
from onmt_postens.training.families import FAMILIES, PAPER_MEMBERS
from onmt_postens.training.presets import find_preset
from onmt_postens.training.records import describe_space, existing_folder, require_space
from onmt_postens.training.runs import Model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Step:
    """What a table or figure needs, and how it is made once that is there."""

    families: Sequence[str]
    with_language_model: bool
    #: The members that EnsSum and EnsMul join, in a family of the given size.
    joint_draws: Callable[[int], list[Draw]]
    #: Writes the files, and returns the tables in them.
    report: Callable[[Evaluation], list[Table]]
    #: A line of the test set that it shows, from 1.
    line: int | None = None


class Experiment:
    """Making one checks everything and prepares the corpus. A dry run leaves nothing behind."""

    def __init__(self, step: Step, settings: StudySettings, dry_run: bool) -> None:
        self._step = step
        self._out = out = settings.out
        given = find_checkpoints(settings.models)
        if settings.preset:
            find_preset(settings.configs, settings.preset)
        self._embeddings = (
            (settings.embeddings, VectorFile(settings.embeddings)) if settings.embeddings else None
        )
        with ExitStack() as stack:
            folder = out / "data"
            is_temporary = dry_run and not (open_corpus(settings.data) or open_corpus(folder))
            if is_temporary:  # The plan needs the real counts and vocabularies.
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=existing_folder(out))))
            corpus = prepare_corpus(settings.data, folder)
            if step.line and step.line > corpus.pairs["test"]:
                raise UsageError(
                    f"--line: found {step.line}, and the test set has {corpus.pairs['test']} lines"
                )
            self._study = study = Study(
                corpus, settings, [] if given else step.families, given, step.with_language_model
            )
            alone = sum(study.sizes.values())
            joint = len(RUNTIME_ENSEMBLES) * sum(len(step.joint_draws(size)) for size in study.sizes.values())
            self._bytes_needed = study.disk_needed(alone + joint)
            if is_temporary:
                self._bytes_needed += sum(path.stat().st_size for path in folder.iterdir())
        #: What will be done, as lines of text.
        self.plan = [
            *study.describe(),
            f"Decoding: {alone} models and {joint} runtime ensembles, less what is saved",
            describe_space(out, self._bytes_needed),
        ]

    def require_space(self) -> None:
        require_space(self._out, self._bytes_needed)

    def run(self, progress: ProgressDisplay) -> list[Table]:
        """Trains and decodes what is left, and writes the step's files."""
        self._out.mkdir(parents=True, exist_ok=True)
        models = self._study.finish()
        joint = [
            group
            for family in models.families.values()
            for group in _groups(family, self._step.joint_draws(len(family)))
        ]
        return self._step.report(Evaluation(self._study, models, joint, self._embeddings, progress))


def table1(draws: int) -> Step:
    def report(evaluation: Evaluation) -> list[Table]:
        (models,) = evaluation.families.values()
        groups = _drawn(models, PAPER_MEMBERS, draws)
        large = _drawn(models, tables.LARGE_ENSEMBLE, draws) if len(models) >= tables.LARGE_ENSEMBLE else []
        table, rows = tables.table1(evaluation, groups, large)
        folder = evaluation.study.out / "table1"
        folder.mkdir(exist_ok=True)
        for row in rows:
            path = folder / f"{row.name.replace(' (', '-').replace(' models)', '')}.txt"
            if row.texts is None:  # A mean has no text, and an earlier run's must not pass for it.
                path.unlink(missing_ok=True)
            else:
                write_text_file(path, row.texts)
        return [_saved(table, folder)]

    return Step(["Random"], True, lambda members: draw_members(members, PAPER_MEMBERS, draws), report)


def table2(draws: int) -> Step:
    def report(evaluation: Evaluation) -> list[Table]:
        groups = {name: _drawn(models, PAPER_MEMBERS, draws) for name, models in evaluation.families.items()}
        return [_saved(tables.table2(evaluation, groups), evaluation.study.out / "table2")]

    return Step(FAMILIES, True, lambda members: draw_members(members, PAPER_MEMBERS, draws), report)


def figures(draws: int, line: int | None, runtime_limit: int) -> Step:
    """Figures 2 and 3, and the check of section 4.3. EnsSum and EnsMul stop at `runtime_limit` models."""
    from onmt_postens.paper import figures as drawing  # matplotlib is slow to import.

    def joint_draws(members: int) -> list[Draw]:
        sizes = [size for size in curve_sizes(members) if size <= runtime_limit]
        return [draw for size in sizes for draw in draw_members(members, size, draws)]

    def report(evaluation: Evaluation) -> list[Table]:
        (models,) = evaluation.families.values()
        out = evaluation.study.out
        pools = [evaluation.pool(group) for group in _drawn(models, PAPER_MEMBERS, draws)]
        tokens = build_tokenizer(evaluation.study.tokenizer)
        features: dict[str, Features] = {
            "E": MeanEmbedding(tokens, evaluation.vectors),
            "B": BagOfWords(tokens),
        }
        notes = [evaluation.setting_notes[0], evaluation.vectors_note]
        shown = line or drawing.most_varied_line(pools[0])
        example = drawing.example(evaluation, pools[0][shown - 1], shown, features["E"])
        by_size = {size: _drawn(models, size, draws) for size in curve_sizes(len(models))}
        curve = tables.curve_table(evaluation, by_size, runtime_limit)
        files = drawing.save_figure(drawing.figure2(example, notes), out / "figure2")
        files += drawing.save_figure(drawing.figure3(curve, evaluation.setting_notes), out / "figure3")
        log.info("drew %s", ", ".join(map(str, files)))
        return [
            _saved(curve, out / "figure3"),
            _saved(approximation_table(pools, features, notes), out / "section4_3"),
        ]

    return Step(["Random"], False, joint_draws, report, line)


def _drawn(models: Sequence[Model], size: int, count: int) -> list[Group]:
    return _groups(models, draw_members(len(models), size, count))


def _groups(models: Sequence[Model], draws: Sequence[Draw]) -> list[Group]:
    return [[models[position] for position in draw] for draw in draws]


def _saved(table: Table, stem: Path) -> Table:
    for suffix, style in ((".md", "markdown"), (".tsv", "tsv"), (".json", "json")):
        with atomic_text(stem.with_suffix(suffix)) as stream:
            stream.write(render(table, style))
    return table
