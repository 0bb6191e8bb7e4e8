"""`onmt_postens distill`: train one model on an ensemble's outputs."""

import argparse
import dataclasses
import logging
import shlex
from pathlib import Path

from onmt_postens.cli import translate_flags
from onmt_postens.cli.flags import Parser, add_flag, positive_int, prints_to_stderr
from onmt_postens.cli.progress import decoding_progress, resumable
from onmt_postens.cli.training_flags import add_raw_text_flags, validation_pairs
from onmt_postens.cli.translate_plan import plan_from
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.errors import UsageError
from onmt_postens.files.tables import render
from onmt_postens.members.lineup import log_engines
from onmt_postens.runtime.call import RunSettings
from onmt_postens.runtime.plan import Plan
from onmt_postens.training.distillation import Lesson, read_unlabelled, teach
from onmt_postens.training.families import plan_single
from onmt_postens.training.held_out import held_out_answers, held_out_table
from onmt_postens.training.raw_corpus import (
    DATA_FOLDER,
    prepare_raw_corpus,
    prepared_from,
    refuse_foreign_files,
)
from onmt_postens.training.raw_training import RawRecipe, copy_subword_model
from onmt_postens.training.records import require_space
from onmt_postens.training.runs import Training

_DESCRIPTION = "Train one model on an ensemble's outputs. It takes the decoding flags of onmt_translate."
_STUDENT = "student"
_NOT_FOR_A_TEACHER = "tgt details with_score report_time profile log_file".split()

log = logging.getLogger(__name__)


def run(argv: list[str]) -> None:
    command = translate_flags.Command("onmt_postens distill", _DESCRIPTION, _add_student_flags)
    flags, decoding = translate_flags.parse(argv, command)
    _check(flags, decoding)
    with resumable("the teacher's finished chunks and the student's finished epochs"):
        _distill(flags, decoding)


def _distill(flags: argparse.Namespace, decoding: DecodeSettings) -> None:
    sources, valid = read_unlabelled(flags.src, flags.encoding), validation_pairs(flags)
    with prints_to_stderr():
        plan = _teacher(flags, decoding)
        log_engines(plan.members, plan.run.machine.devices[0])
        with decoding_progress() as progress:
            lesson = teach(plan, sources, valid, progress)
    student = _train_student(flags, plan, lesson)

    pairs = lesson.split.valid
    answers = held_out_answers([student], pairs, RunSettings(plan.run.machine))
    rows = {"Teacher": lesson.teacher, "Student": answers}
    table = held_out_table(lesson.teacher, rows, pairs, flags.metric or "chrf", every_member=False)
    notes = ["The first row is the teacher's best member."]
    if valid is None:
        notes.append(
            "Scores are against the teacher's own outputs; give --valid_src and --valid_tgt for real ones."
        )
    print(render(dataclasses.replace(table, notes=[*notes, *table.notes])))
    print("Next, with raw text in input.txt:")
    print(f"  onmt_translate -model {shlex.quote(str(student))} -src input.txt -output best.txt")


def _check(flags: argparse.Namespace, decoding: DecodeSettings) -> None:
    if not (flags.src and flags.out and (flags.models or flags.members)):
        raise UsageError(
            "give the teacher's -model or --members, --src with lines for it to label, and --out"
        )
    given = [name for name in _NOT_FOR_A_TEACHER if getattr(flags, name)]
    given += ["output"] if flags.output != "pred.txt" else []
    given += ["n_best"] if decoding.n_best > 1 else []
    given += ["world_size"] if flags.world_size > 1 else []
    if given:
        raise UsageError(f"-{given[0]} has no effect on distill; leave it out.")
    refuse_foreign_files(flags.out, f"{_STUDENT}.pt")
    if any(run.name != _STUDENT for run in flags.out.glob("runs/*")):
        raise UsageError(f"{flags.out} holds other models' training; give the student another --out")


def _teacher(flags: argparse.Namespace, decoding: DecodeSettings) -> Plan:
    is_one_model = len(flags.models) == 1 and not (flags.members or flags.pool_size or flags.selector)
    if not (flags.post_ensemble or flags.runtime_ensemble or is_one_model):
        flags.post_ensemble = True
    flags.candidates_dir = flags.candidates_dir or flags.out / "candidates"
    return plan_from(flags, decoding)


def _train_student(flags: argparse.Namespace, teacher: Plan, lesson: Lesson) -> Path:
    folder = flags.out / DATA_FOLDER
    corpus = prepared_from(lesson.split, folder) or prepare_raw_corpus(lesson.split, folder)
    recipe = RawRecipe.fitted(corpus, teacher.run.machine, flags.preset, flags.epochs)
    student = plan_single(_STUDENT, recipe.recipe(seed=max(flags.seed, 1)))
    training = Training(flags.out, [student])
    for line in recipe.describe(len(training.pending)):
        log.info("%s", line)
    require_space(flags.out, training.disk_needed(recipe.machine))
    training.finish(recipe.machine)
    copy_subword_model(corpus.subword_model, flags.out)
    return training.link(student, flags.out).path


def _add_student_flags(parser: Parser) -> None:
    group = parser.add_argument_group("The student (onmt_postens)")
    add_flag(group, "out", type=Path, metavar="DIR", help="gets student.pt; give the same folder to resume")
    add_flag(group, "epochs", type=positive_int, metavar="N", help="default: what suits the number of lines")
    add_raw_text_flags(group)
