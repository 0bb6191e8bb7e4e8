"""`onmt_translate`, which is also `onmt_postens translate`."""

import argparse
import dataclasses
import logging
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from onmt_postens.cli import translate_flags
from onmt_postens.cli.flags import prints_to_stderr
from onmt_postens.cli.progress import decoding_progress, resumable
from onmt_postens.cli.selection_flags import selector_files
from onmt_postens.cli.translate_files import TranslateFiles, output_style
from onmt_postens.cli.translate_plan import plan_from
from onmt_postens.ensemble import Answer, Ensemble, Output, with_some_text
from onmt_postens.errors import UsageError
from onmt_postens.files.atomic import atomic_text, refuse_overwrite
from onmt_postens.files.details import details_line
from onmt_postens.files.replacing import Kind, refuse_replacing, winners_kind
from onmt_postens.members.lineup import log_engines
from onmt_postens.runtime.plan import Plan
from onmt_postens.runtime.usage import log_tokens
from onmt_postens.selection.silence import SilentMembers

log = logging.getLogger(__name__)


def run(argv: list[str]) -> None:
    flags, settings = translate_flags.parse(argv)
    if not flags.src:
        raise UsageError("-src is required: the file to translate, one input a line.")
    if not flags.models and not flags.members:
        raise UsageError("-model is required: one or more checkpoints (or describe them in --members).")
    with prints_to_stderr():
        plan = plan_from(flags, settings)
    inputs = [flags.src, flags.tgt, flags.config, flags.members, flags.lm, *selector_files(flags)]
    inputs += [file for spec in plan.members for file in spec.files()]
    refuse_overwrite([flags.output, flags.details, flags.log_file or None], inputs)
    style = output_style(flags, settings.n_best)
    outputs = {"-output": (flags.output, winners_kind(style)), "--details": (flags.details, Kind.DETAILS)}
    refuse_replacing(outputs | {"-log_file": (flags.log_file, Kind.LOG)})
    if flags.world_size > 1:
        from onmt_postens.host.tensor_parallel import translate_with_host

        translate_with_host(flags, plan.members[0].settings)
        return
    with (
        _log_file(flags.log_file, int(flags.log_file_level)),
        _profiled(flags.profile),
        plan.run.replies.held(),
        resumable(flags.candidates_dir and f"the finished chunks in {flags.candidates_dir}"),
    ):
        _translate(flags, plan, settings.n_best)


def _translate(flags: argparse.Namespace, plan: Plan, n_best: int) -> None:
    started = time.perf_counter()
    totals = _Totals()
    silent = SilentMembers()
    log_engines(plan.members, plan.run.machine.devices[0])
    with ExitStack() as stack:
        output = stack.enter_context(atomic_text(flags.output))
        details = stack.enter_context(atomic_text(flags.details)) if flags.details else None
        stack.enter_context(prints_to_stderr())
        files = TranslateFiles(flags, n_best, output)
        ensemble = stack.enter_context(Ensemble.from_plan(plan))
        stack.callback(lambda: log_tokens(ensemble.usage))  # A failed run has paid too.
        files.start(has_answers=ensemble.votes_on_answers)
        progress = stack.enter_context(decoding_progress())
        answers = stack.enter_context(closing(ensemble.answers(files.rows, progress)))
        for number, answer in enumerate(with_some_text(answers), 1):
            lines = ensemble.outputs(answer, n_best)
            silent.watch([answer.candidates])
            totals.add(answer, lines[0])
            files.write(number, answer, lines)
            if details:
                method, key = str(ensemble.method), files.record_id(number)
                details.write(details_line(number, method, answer.candidates, answer.selection, key) + "\n")
        files.finish()
        for file in filter(None, (details, output)):
            file.flush()  # A full disk must be met before either file replaces an earlier one.
    silent.warn()
    if ensemble.method:
        among = "one member's outputs" if len(totals.members) == 1 else f"{len(totals.members)} members"
        log.info("%s chose among %s on %d lines", ensemble.method, among, totals.lines)
    else:
        totals.log_score()
    if flags.stop_at_lead and totals.sentences:
        log.info(
            "--stop_at_lead %d took %.2f calls a line", flags.stop_at_lead, totals.calls / totals.sentences
        )
    if flags.report_time:
        totals.log_time(time.perf_counter() - started)


@dataclasses.dataclass
class _Totals:
    """The figures that the host logs at the end, in its words, since users' scripts look for them."""

    lines: int = 0
    words: int = 0
    #: Of the lines that are not blank.
    sentences: int = 0
    calls: int = 0
    score: float = 0.0
    #: Those that answered any line.
    members: set[str] = dataclasses.field(default_factory=set)

    def add(self, answer: Answer, best: Output) -> None:
        self.lines += 1
        self.words += len(best.text.split())
        self.members.update(candidate.member for candidate in answer.candidates)
        if answer.source.strip():
            self.sentences += 1
            self.calls += len(answer.candidates)
            self.score += best.score or 0.0

    def log_score(self) -> None:
        if self.sentences:
            mean = self.score / self.sentences
            perplexity = math.exp(min(-mean, 700))
            log.info("PRED SCORE: %.4f, PRED PPL: %.2f NB SENTENCES: %d", mean, perplexity, self.sentences)

    def log_time(self, seconds: float) -> None:
        log.info("Total translation time (s): %.1f", seconds)
        log.info("Average translation time (ms): %.1f", 1000 * seconds / max(1, self.lines))
        log.info("Tokens per second: %.1f", self.words / seconds)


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
