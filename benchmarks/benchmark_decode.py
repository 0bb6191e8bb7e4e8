#!/usr/bin/env python3
"""Times our decoder and the stock onmt_translate in turn, at equal threads and the host's best batch size.

  paper        the paper's size: seeded random weights, real sources, every output held at ten words
  checkpoints  real checkpoints as a whole command, against one stock command for each
  coverage     how much of the validation headlines the word list of --speed fast holds

Run it on an idle machine. Every figure is the best of --repeats runs.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from onmt_postens.files.lines import aligned_lines, read_lines
from onmt_postens.lstm.shortlist import Shortlist
from onmt_postens.search.capacity import usable_cores

STOCK = [sys.executable, "-m", "onmt.bin.translate"]
OURS = [sys.executable, "-m", "onmt_postens", "translate", "-replace_unk"]  # which crashes the stock command
PAPER_FLAGS = "-beam_size 5 -max_length_ratio 0 -length_penalty none".split()
TEN_WORDS = "-min_length 10 -max_length 10".split()
BATCH_SIZES = (8, 16, 32, 64, 128, 256)
VOCABULARY = 50_004


class Run(NamedTuple):
    seconds: float
    #: Of the largest process.
    peak_mb: float
    log: str


def run(command: Sequence[object], threads: int) -> Run:
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads), "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    with tempfile.TemporaryFile("w+") as log:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment)
        while True:
            try:
                status = process.wait(0.1)
                break
            except psutil.TimeoutExpired:
                peak = max(peak, largest_resident(process))
        seconds = time.perf_counter() - started
        log.seek(0)
        if status:
            sys.exit(log.read())
        return Run(seconds, peak / 1e6, log.read())


def largest_resident(process: psutil.Process) -> int:
    try:
        return max(each.memory_info().rss for each in [process, *process.children()])
    except psutil.Error:
        return 0


def best_in_turn(cases: dict[str, Callable[[], Run]], repeats: int) -> dict[str, Run]:
    rounds = [{name: case() for name, case in cases.items()} for _ in range(repeats)]
    return {name: min(each[name] for each in rounds) for name in cases}


def stock_decoding(command: Sequence[object], threads: int) -> Run:
    """The stock command's own count of its decoding time, which leaves out starting and loading."""
    found = run([*command, "-report_time"], threads)
    return found._replace(seconds=float(re.findall(r"Total translation time \(s\): ([\d.]+)", found.log)[0]))


def best_batch_size(command: Sequence[object], threads: int) -> int:
    def timed(size: int) -> float:
        return stock_decoding([*command, "-batch_size", size], threads).seconds

    times = {size: timed(size) for size in BATCH_SIZES}
    while (largest := max(times)) == min(times, key=times.__getitem__) and largest < 2048:
        times[2 * largest] = timed(2 * largest)
    print("stock decoding by batch size:", ", ".join(f"{size}: {times[size]} s" for size in times))
    return min(times, key=times.__getitem__)


def report(title: str, runs: dict[str, Run]) -> None:
    print(f"\n{title}")
    baseline = next(iter(runs.values())).seconds
    for name, each in runs.items():
        print(f"  {name:<34}{each.seconds:8.2f} s {baseline / each.seconds:7.2f}x {each.peak_mb:7.0f} MB")


def training_words(data: Path, side: str) -> list[str]:
    """From the commonest down."""
    counts = Counter(word for line in read_lines(data / f"train/train.{side}.txt") for word in line.split())
    return [word for word, _ in counts.most_common(VOCABULARY)]


def write_random_checkpoint(path: Path, data: Path) -> None:
    """The paper's shapes over the training words by frequency, filled up with made-up ones."""
    import torch
    from onmt import opts
    from onmt.inputters.inputter import dict_to_vocabs
    from onmt.model_builder import build_base_model
    from onmt.utils.parse import ArgumentParser

    vocab: dict[str, Any] = {"data_task": "seq2seq", "decoder_start_token": "<s>"}
    for side, name in (("src", "article"), ("tgt", "title")):
        words = ["<unk>", "<blank>", "<s>", "</s>", *training_words(data, name)]
        vocab[side] = list(dict.fromkeys([*words, *(f"{number}x" for number in range(VOCABULARY))]))[
            :VOCABULARY
        ]
    options = ArgumentParser.defaults(opts.model_opts)
    vars(options).update(encoder_type="brnn", layers=2, hidden_size=500, word_vec_size=500, dropout=[0.0])
    vars(options).update(optim="sgd", freeze_word_vecs_enc=False, freeze_word_vecs_dec=False)
    vars(options).update(parallel_mode="data_parallel", world_size=1, gpu_ranks=[])
    ArgumentParser.update_model_opts(options)
    torch.manual_seed(1)
    weights = build_base_model(options, dict_to_vocabs(vocab)).state_dict()
    for weight in weights.values():
        weight.uniform_(-0.1, 0.1)
    generator = {name: weights.pop(f"generator.{name}") for name in ("weight", "bias")}
    torch.save({"model": weights, "generator": generator, "vocab": vocab, "opt": options}, path)


def time_member(checkpoint: str, sources: str, speed: str) -> None:
    """Prints the decoding time, the arithmetic done, and the rate of one large float32 product."""
    import torch

    from onmt_postens.members.checkpoint import CheckpointSpec
    from onmt_postens.search.member import Chunk
    from onmt_postens.search.settings import DecodeSettings

    class CountProducts(torch.overrides.TorchFunctionMode):
        operations = 0.0

        def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = function(*args, **(kwargs or {}))
            if getattr(function, "__name__", "") in ("mm", "bmm", "linear", "qlinear_pointwise"):
                self.operations += 2 * result.numel() * args[0].size(-1)
            return result

    lengths = {"min_length": 10, "max_length": 10, "max_length_ratio": 0}
    settings = DecodeSettings(length_penalty="none", replace_unk=True, speed=speed).updated(lengths)
    member = CheckpointSpec(name="random", checkpoints=(checkpoint,), settings=settings).load("cpu")
    chunk = Chunk(list(read_lines(sources)))
    started = time.perf_counter()
    member.translate(chunk, lambda _: None)
    seconds = time.perf_counter() - started
    with CountProducts() as counter:  # apart, and on a sample, because counting takes time
        sample = Chunk(chunk.sources[::8])
        member.translate(sample, lambda _: None)
    counter.operations *= len(chunk.sources) / len(sample.sources)
    square, rate = torch.rand(2048, 2048), 0.0
    for _ in range(4):
        started = time.perf_counter()
        square @ square
        rate = max(rate, 2 * 2048**3 / (time.perf_counter() - started))
    print(json.dumps({"seconds": seconds, "reached": counter.operations / seconds, "rate": rate}))


def paper(options: argparse.Namespace, folder: Path) -> None:
    model, sources, sample = folder / "random.pt", folder / "sources.txt", folder / "sample.txt"
    write_random_checkpoint(model, options.data)
    lines = list(read_lines(options.data / "Giga/input.txt"))[: options.lines]
    sources.write_text("".join(f"{line}\n" for line in lines))
    sample.write_text("".join(f"{line}\n" for line in lines[: max(BATCH_SIZES)]))
    flags = [*PAPER_FLAGS, *TEN_WORDS, "-output", folder / "out.txt"]
    batch_size = options.batch_size or best_batch_size([*STOCK, *flags, "-model", model, "-src", sample], 1)
    stock = [*STOCK, *flags, "-model", model, "-src", sources, "-batch_size", batch_size]

    def ours(speed: str) -> Run:
        found = run([sys.executable, __file__, "member", model, sources, speed], 1)
        return found._replace(seconds=json.loads(found.log.splitlines()[-1])["seconds"])

    cases = {f"stock, batch {batch_size}": lambda: stock_decoding(stock, 1)}
    runs = best_in_turn(
        cases | {"exact": lambda: ours("exact"), "fast": lambda: ours("fast")}, options.repeats
    )
    report(f"Decoding {len(lines)} lines on one thread (random weights, ten words each)", runs)
    for speed in ("exact", "fast"):
        figures = json.loads(runs[speed].log.splitlines()[-1])
        reached, rate = figures["reached"] / 1e9, figures["rate"] / 1e9
        print(f"  {speed}: {reached:.0f} G operations a second, {reached / rate:.0%} of float32's {rate:.0f}")

    members = [folder / f"member{number}.pt" for number in range(10)]
    for member in members:
        member.symlink_to(model)
    cores = usable_cores()
    ten = [*OURS, *flags, "-src", sources, "-model", *members, "--post_ensemble", "--speed", "fast"]
    cases = {
        "stock, one model": lambda: run(stock, cores),
        f"ten members, fast, {cores} workers": lambda: run([*ten, "--workers", cores], cores),
        "ten members, fast, 1 worker": lambda: run([*ten, "--workers", 1], cores),
    }
    report(f"Whole commands on {cores} cores", best_in_turn(cases, options.repeats))


def checkpoints(options: argparse.Namespace, folder: Path) -> None:
    models, cores = sorted(options.models.glob("*.pt")), usable_cores()
    flags = [
        *PAPER_FLAGS,
        "-max_length",
        100,
        "-src",
        options.data / "Giga/input.txt",
        "-output",
        folder / "out",
    ]
    batch_size = options.batch_size or best_batch_size([*STOCK, *flags, "-model", models[0]], cores)

    def stock() -> Run:
        runs = [run([*STOCK, *flags, "-model", model, "-batch_size", batch_size], cores) for model in models]
        return Run(sum(each.seconds for each in runs), max(each.peak_mb for each in runs), "")

    ours = [*OURS, *flags, "-model", *models, "--post_ensemble"]
    cases = {
        f"stock, batch {batch_size}, {len(models)} runs": stock,
        f"exact, {cores} workers": lambda: run([*ours, "--workers", cores], cores),
        "exact, 1 worker": lambda: run([*ours, "--workers", 1], cores),
        f"fast, {cores} workers": lambda: run([*ours, "--workers", cores, "--speed", "fast"], cores),
    }
    report(
        f"Whole commands on {cores} cores, {len(models)} checkpoints", best_in_turn(cases, options.repeats)
    )


def coverage(options: argparse.Namespace, _folder: Path) -> None:
    words = training_words(options.data, "title")
    shortlist = Shortlist(words, set(training_words(options.data, "article")), [0])
    ids, common, lines = {word: number for number, word in enumerate(words)}, set(shortlist.common), []
    files = [options.data / f"train/valid.{side}.filter.txt" for side in ("article", "title")]
    for source, headline in aligned_lines(files):
        listed = common.union(shortlist.own_words(source.split()))
        lines.append([ids[word] in listed for word in headline.split() if word in ids])
    print(f"The list has {len(common):,} common words of {len(words):,}, and each line's own.")
    print(f"It holds {sum(map(sum, lines)) / sum(map(len, lines)):.1%} of the headlines' known words,")
    print(f"and all of them in {sum(map(all, lines)) / len(lines):.1%} of the headlines.")


def main() -> None:
    if sys.argv[1:2] == ["member"]:
        time_member(*sys.argv[2:])
        return
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", choices=("paper", "checkpoints", "coverage"))
    parser.add_argument("--data", type=Path, required=True, help="the unpacked sumdata folder")
    parser.add_argument("--models", type=Path, help="a folder of checkpoints, for the second case")
    parser.add_argument("--lines", type=int, default=1951, help="test lines, for the first case")
    parser.add_argument("--batch_size", type=int, help="the stock command's; by default the best is found")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.case == "checkpoints" and not (options.models and any(options.models.glob("*.pt"))):
        parser.error("checkpoints needs --models, a folder of .pt files")
    with tempfile.TemporaryDirectory() as folder:
        {"paper": paper, "checkpoints": checkpoints, "coverage": coverage}[options.case](
            options, Path(folder)
        )


if __name__ == "__main__":
    main()
