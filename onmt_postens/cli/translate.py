"""`onmt_translate`, which is also `onmt_postens translate`."""

import argparse
import dataclasses
import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import TextIO

from onmt_postens.cli import translate_flags
from onmt_postens.cli.flags import UsageError
from onmt_postens.cli.progress import progress_bar
from onmt_postens.cli.selection_flags import selector_files
from onmt_postens.cli.translate_plan import build_chooser, plan
from onmt_postens.files.atomic import atomic_text, refuse_overwrite
from onmt_postens.files.details import details_line
from onmt_postens.files.lines import aligned_lines
from onmt_postens.members.checkpoint import log_engines
from onmt_postens.members.choosing import Chooser
from onmt_postens.runtime.runner import RunSettings, decode_with_sources
from onmt_postens.search.member import Candidates, MemberSpec
from onmt_postens.search.settings import DecodeSettings, names_a_file
from onmt_postens.selection.base import ranking

log = logging.getLogger(__name__)

#: One output line and the score that -with_score prints beside it.
Answer = tuple[str, float | None]


def run(argv: list[str]) -> None:
    flags, settings = translate_flags.parse(argv)
    if not flags.src:
        raise UsageError("-src is required: the file to translate, one input a line.")
    if not flags.models and not flags.members:
        raise UsageError("-model is required: one or more checkpoints (or describe them in --members).")
    specs, run_settings = plan(flags, settings)
    refuse_overwrite([flags.output, flags.details, flags.log_file or None], _input_files(flags, specs))
    if flags.world_size > 1:
        from onmt_postens.host.tensor_parallel import translate_with_host

        translate_with_host(flags, specs[0])
        return
    with _log_file(flags.log_file, int(flags.log_file_level)), _profiled(flags.profile):
        _translate(flags, settings, specs, run_settings)


def _translate(
    flags: argparse.Namespace,
    settings: DecodeSettings,
    specs: Sequence[MemberSpec],
    run_settings: RunSettings,
) -> None:
    started = time.perf_counter()
    totals = _Totals()
    log_engines(specs)
    with ExitStack() as stack:
        output = stack.enter_context(atomic_text(flags.output))
        details = stack.enter_context(atomic_text(flags.details)) if flags.details else None
        chooser = build_chooser(flags, specs, run_settings)
        rows = aligned_lines([flags.src, flags.tgt] if flags.tgt else [flags.src], flags.encoding)
        progress = stack.enter_context(progress_bar("line"))
        decoded = stack.enter_context(closing(decode_with_sources(specs, rows, run_settings, progress)))
        for sources, lines in decoded:
            if chooser:
                answers = _chosen(chooser, sources, lines, settings.n_best, details, totals.lines + 1)
            else:
                answers = [[(each.text, each.search_score) for each in line] for line in lines]
            for line in answers:
                totals.add(line[0])
                _write(output, line, settings.n_best, flags.with_score)
        for file in filter(None, (details, output)):
            file.flush()  # a full disk must be met before either file replaces an earlier one
    if chooser:
        log.info("%s chose among %d members on %d lines", chooser.method, len(specs), totals.lines)
    else:
        totals.log_score()
    if flags.report_time:
        totals.log_time(time.perf_counter() - started)


def _chosen(
    chooser: Chooser,
    sources: Sequence[str],
    lines: Candidates,
    n_best: int,
    details: TextIO | None,
    first_line: int,
) -> list[list[Answer]]:
    answers: list[list[Answer]] = []
    for number, (line, selection) in enumerate(zip(*chooser.choose(lines, sources), strict=True), first_line):
        others = ranking(line, selection)[1:n_best] if n_best > 1 else []
        best: Answer = (selection.text, selection.scores[selection.index])
        answers.append([best, *((line[index].text, selection.scores[index]) for index in others)])
        if details:
            details.write(details_line(number, chooser.method, line, selection) + "\n")
    return answers


def _write(output: TextIO, answers: list[Answer], n_best: int, with_score: bool) -> None:
    """Always `n_best` lines: empty ones stand in where a blank source or a failed member leaves too few."""
    for text, score in (answers + [("", -math.inf)] * n_best)[:n_best]:
        output.write(f"{text}\t{score}\n" if with_score else f"{text}\n")


@dataclasses.dataclass
class _Totals:
    """The figures that the host logs at the end, in its words, since users' scripts look for them."""

    lines: int = 0
    words: int = 0
    score: float = 0.0

    def add(self, best: Answer) -> None:
        self.lines += 1
        self.words += len(best[0].split())
        self.score += best[1] or 0.0

    def log_score(self) -> None:
        if self.lines:
            mean = self.score / self.lines
            log.info(
                "PRED SCORE: %.4f, PRED PPL: %.2f NB SENTENCES: %d",
                mean,
                math.exp(min(-mean, 700)),
                self.lines,
            )

    def log_time(self, seconds: float) -> None:
        log.info("Total translation time (s): %.1f", seconds)
        log.info("Average translation time (ms): %.1f", 1000 * seconds / max(1, self.lines))
        log.info("Tokens per second: %.1f", self.words / seconds)


def _input_files(flags: argparse.Namespace, specs: Sequence[MemberSpec]) -> list[str | None]:
    files = [flags.src, flags.tgt, flags.config, flags.members, flags.lm, *selector_files(flags)]
    for spec in specs:
        files += spec.checkpoints
        files += [value for name, value in spec.settings.host_options.items() if names_a_file(name, value)]
    return files


@contextmanager
def _log_file(path: str, level: int) -> Iterator[None]:
    if not path:
        yield
        return
    package_log = logging.getLogger("onmt_postens")
    with closing(logging.FileHandler(path, encoding="utf-8")) as handler:
        handler.setLevel(level)
        handler.setFormatter(logging.Formatter("[%(asctime)s %(levelname)s] %(message)s"))
        package_log.addHandler(handler)
        try:
            yield
        finally:
            package_log.removeHandler(handler)


@contextmanager
def _profiled(wanted: bool) -> Iterator[None]:
    if not wanted:
        yield
        return
    from torch.profiler import profile

    with profile(profile_memory=True) as profiler:
        yield
    print(profiler.key_averages().table(sort_by="cpu_time_total", row_limit=40))
