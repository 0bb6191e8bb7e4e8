"""`onmt_postens paper table1`, `table2` and `figures`: plan, check, train, decode, report."""

import argparse
import logging
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from onmt_postens.cli.flags import Parser, UsageError, add_flag, positive_int
from onmt_postens.cli.progress import progress_bar
from onmt_postens.cli.training_flags import add_training_flags, machine_from
from onmt_postens.evaluation.draws import Draw, curve_sizes, draw_members
from onmt_postens.files.atomic import atomic_text
from onmt_postens.files.tables import Table, render
from onmt_postens.files.vectors import VectorFile
from onmt_postens.paper import tables as paper_tables
from onmt_postens.paper.approximation import approximation_table
from onmt_postens.paper.evaluation import Evaluation, Group
from onmt_postens.paper.outputs import Outputs
from onmt_postens.paper.study import Study, find_checkpoints
from onmt_postens.search.member import RUNTIME_ENSEMBLES
from onmt_postens.selection.kernels.features import BagOfWords, Features, MeanEmbedding
from onmt_postens.selection.tokens import build_tokenizer
from onmt_postens.training.corpus import Corpus, open_corpus, prepare_corpus
from onmt_postens.training.families import FAMILIES, PAPER_MEMBERS, family_limit, plan_family
from onmt_postens.training.presets import find_preset, fitting_preset, read_preset
from onmt_postens.training.records import describe_space, existing_folder, require_space
from onmt_postens.training.runs import Model

Families = Mapping[str, Sequence[Model]]

log = logging.getLogger(__name__)


def table1(parser: Parser, argv: list[str]) -> None:
    flags = _parse(parser, argv, takes_models=True)
    draws = partial(draw_members, size=PAPER_MEMBERS, count=flags.draws)
    if not (ready := _evaluate(flags, ["Random"], draws, with_language_model=True)):
        return
    evaluation, (models,) = ready[0], ready[1].values()
    size = paper_tables.LARGE_ENSEMBLE
    large = draw_members(len(models), size, flags.draws) if len(models) >= size else []
    table, rows = paper_tables.table1(evaluation, _groups(models, draws(len(models))), _groups(models, large))
    (flags.out / "table1").mkdir(exist_ok=True)
    for row in rows:
        path = flags.out / "table1" / f"{row.name.replace(' (', '-').replace(' models)', '')}.txt"
        if row.texts is None:  # A mean has no text, and an earlier run's must not pass for it.
            path.unlink(missing_ok=True)
        else:
            with atomic_text(path) as stream:
                stream.writelines(f"{text}\n" for text in row.texts)
    _report(table, flags.out / "table1")


def table2(parser: Parser, argv: list[str]) -> None:
    flags = _parse(parser, argv, takes_models=False)
    draws = partial(draw_members, size=PAPER_MEMBERS, count=flags.draws)
    if ready := _evaluate(flags, FAMILIES, draws, with_language_model=True):
        evaluation, families = ready
        groups = {name: _groups(models, draws(len(models))) for name, models in families.items()}
        _report(paper_tables.table2(evaluation, groups), flags.out / "table2")


def figures(parser: Parser, argv: list[str]) -> None:
    add_flag(parser, "line", type=positive_int, metavar="N", help="of Figure 2 (default: the most varied)")
    limit = "the most models in EnsSum and EnsMul, which hold them all in memory (default: 16)"
    add_flag(parser, "runtime_limit", type=positive_int, default=16, metavar="N", help=limit)
    flags = _parse(parser, argv, takes_models=True)
    from onmt_postens.paper import figures as drawing

    def joint_draws(members: int) -> list[Draw]:
        sizes = [size for size in curve_sizes(members) if size <= flags.runtime_limit]
        return [draw for size in sizes for draw in draw_members(members, size, flags.draws)]

    if not (ready := _evaluate(flags, ["Random"], joint_draws, with_language_model=False)):
        return
    evaluation, (models,) = ready[0], ready[1].values()

    def groups(size: int) -> list[Group]:
        return _groups(models, draw_members(len(models), size, flags.draws))

    pools = [evaluation.outputs.pool(group) for group in groups(PAPER_MEMBERS)]
    tokenizer = build_tokenizer(None)
    features: dict[str, Features] = {
        "E": MeanEmbedding(tokenizer, evaluation.vectors),
        "B": BagOfWords(tokenizer),
    }
    notes = [evaluation.setting_notes[0], evaluation.vectors_note]
    line = flags.line or drawing.most_varied_line(pools[0])
    example = drawing.example(evaluation, pools[0][line - 1], line, features["E"])
    by_size = {size: groups(size) for size in curve_sizes(len(models))}
    curve = paper_tables.curve_table(evaluation, by_size, flags.runtime_limit)
    files = drawing.save_figure(drawing.figure2(example, notes), flags.out / "figure2")
    files += drawing.save_figure(drawing.figure3(curve, evaluation.setting_notes), flags.out / "figure3")
    _report(curve, flags.out / "figure3")
    print()
    _report(approximation_table(pools, features, notes), flags.out / "section4_3")
    log.info("drew %s", ", ".join(map(str, files)))


def add_configs_flag(parser: Parser) -> None:
    where = "the folder of presets (default: configs; the scripts give the checkout's)"
    add_flag(parser, "configs", type=Path, default=Path("configs"), metavar="DIR", help=where)


def _parse(parser: Parser, argv: list[str], *, takes_models: bool) -> argparse.Namespace:
    add_flag(
        parser, "data", type=Path, required=True, help="summary.tar.gz, its folder, or a prepared folder"
    )
    parser.set_defaults(models=None, line=None)
    if takes_models:
        given = "checkpoints, or folders of them, in place of the Random family"
        add_flag(parser, "models", type=Path, nargs="+", metavar="PATH", help=given)
    add_flag(parser, "embeddings", metavar="PATH", help="for the E methods (default: the first model's own)")
    add_flag(parser, "preset", help="gigaword, small, demo or a folder (default: by the corpus's size)")
    add_flag(parser, "draws", type=positive_int, default=10, metavar="N", help="of members (default: 10)")
    add_training_flags(parser)
    add_configs_flag(parser)
    flags = parser.parse_args(argv)
    if flags.models and flags.members:
        raise UsageError("--members counts models to train, so it cannot go with --models; leave one out")
    return flags


def _evaluate(
    flags: argparse.Namespace,
    families: Sequence[str],
    joint_draws: Callable[[int], list[Draw]],
    *,
    with_language_model: bool,
) -> tuple[Evaluation, Families] | None:
    """Check everything, and then train and decode; a dry run prints the plan and gives None.

    `joint_draws(size)` are the members that EnsSum and EnsMul join in a family of that size.
    """
    given = find_checkpoints(flags.models or [])
    if flags.preset:
        find_preset(flags.configs, flags.preset)
    embeddings = (flags.embeddings, VectorFile(flags.embeddings)) if flags.embeddings else None
    with ExitStack() as stack:
        folder, corpus_bytes = flags.out / "data", 0
        if flags.dry_run and not (open_corpus(flags.data) or open_corpus(folder)):
            # The plan needs the real counts and vocabularies, and a dry run must leave nothing behind.
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=existing_folder(flags.out))))
        corpus = prepare_corpus(flags.data, folder)
        if folder != flags.out / "data":
            corpus_bytes = sum(path.stat().st_size for path in folder.iterdir())
        study = _study(flags, corpus, [] if given else families, given, with_language_model)
        alone = sum(study.sizes.values())
        joint = len(RUNTIME_ENSEMBLES) * sum(len(joint_draws(size)) for size in study.sizes.values())
        needed = corpus_bytes + study.disk_needed(alone + joint)
    plan = [*study.describe(), f"Decoding: {alone} models and {joint} runtime ensembles, less what is saved"]
    (print if flags.dry_run else log.info)("\n".join([*plan, describe_space(flags.out, needed)]))
    require_space(flags.out, needed)
    if flags.dry_run:
        return None
    flags.out.mkdir(parents=True, exist_ok=True)
    models = study.finish()
    groups = [group for each in models.families.values() for group in _groups(each, joint_draws(len(each)))]
    outputs = Outputs(study, models, groups, partial(progress_bar, "line"))
    return Evaluation(study, models, outputs, embeddings), models.families


def _study(
    flags: argparse.Namespace, corpus: Corpus, families: Sequence[str], given: list[Path], with_lm: bool
) -> Study:
    if flags.line and flags.line > corpus.pairs["test"]:
        raise UsageError(f"--line: found {flags.line}, and the test set has {corpus.pairs['test']} lines")
    preset = read_preset(
        find_preset(flags.configs, flags.preset or fitting_preset(corpus)), corpus, flags.epochs
    )
    plans = {}
    for family in families:
        limit = family_limit(family, preset.model)
        plans[family] = plan_family(
            family, preset.model, flags.members and min(flags.members, limit or flags.members)
        )
    sizes = {"--models": len(given)} if given else {name: len(members) for name, members in plans.items()}
    for name, size in sizes.items():
        if size < 2:
            remedy = "give two checkpoints or more" if given else "raise --members, and --epochs for Self"
            raise UsageError(f"{name} has one member, which makes no ensemble; {remedy}")
    machine = machine_from(flags, preset.model)
    return Study(corpus, preset, flags.out, machine, plans, given, with_language_model=with_lm)


def _groups(models: Sequence[Model], draws: Sequence[Draw]) -> list[Group]:
    return [[models[position] for position in draw] for draw in draws]


def _report(table: Table, stem: Path) -> None:
    for suffix, style in ((".md", "markdown"), (".tsv", "tsv"), (".json", "json")):
        with atomic_text(stem.with_suffix(suffix)) as stream:
            stream.write(render(table, style))
    print(render(table), end="")
