#!/usr/bin/env python3
"""Times one model on one thread: the stock command, our two speeds, and CTranslate2 called directly.

  lstm         the paper's model
  translation  the same with another language's target words, so that it has no short list
  transformer  Transformer-base

The weights are random and the sources real. The times are the CPU's, without start-up.
"""

import argparse
import functools
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from random_models import SHAPES, write_random_checkpoint
from timing import PAPER_FLAGS, compare, decoding, run

from onmt_postens.files.lines import read_lines

BATCH_SIZE = 32


def our_member(model: str, length: int, speed: str) -> Callable[[list[str]], object]:
    from onmt_postens.decoder.member import Chunk
    from onmt_postens.decoder.settings import DecodeSettings
    from onmt_postens.members.checkpoint.spec import CheckpointSpec

    lengths = {"min_length": length, "max_length": length, "max_length_ratio": 0}
    settings = DecodeSettings(length_penalty="none", replace_unk=False, speed=speed).updated(lengths)
    member = CheckpointSpec(name="random", checkpoints=(model,), settings=settings).load("cpu")
    return lambda lines: member.translate(Chunk(lines), lambda _: None)


def peer(model: str, length: int, compute_type: str) -> Callable[[list[str]], object]:
    import ctranslate2

    translator = ctranslate2.Translator(model, compute_type=compute_type, intra_threads=1)
    search = {
        "beam_size": 5,
        "length_penalty": 0,
        "min_decoding_length": length,
        "max_decoding_length": length,
    }
    return lambda lines: translator.translate_batch(
        [line.split() for line in lines], max_batch_size=BATCH_SIZE, return_scores=True, **search
    )


def stock(model: str, length: int, sources: str) -> Callable[[list[str]], object]:
    from tests.gpu.stock import stock_command

    flags = dict(zip((flag[1:] for flag in PAPER_FLAGS[::2]), PAPER_FLAGS[1::2], strict=True))
    flags |= {"min_length": str(length), "max_length": str(length), "batch_size": str(BATCH_SIZE)}
    translate = stock_command(flags | {"model": model, "src": sources, "output": os.devnull}, "cpu")
    return lambda _: translate()


def time_rival(rival: str, model: str, sources: str, length: str, *choices: str) -> None:
    """Runs in a process of its own, whose memory is then the rival's."""
    translate = {"ours": our_member, "peer": peer, "stock": stock}[rival](model, int(length), *choices)
    lines, started = list(read_lines(sources)), time.process_time()
    translate(lines)
    print(f"Total translation time (s): {time.process_time() - started}")


def time_model(name: str, options: argparse.Namespace, folder: Path) -> None:
    shape, model, sources = SHAPES[name], folder / "random.pt", folder / "sources.txt"
    write_random_checkpoint(model, shape, options.data)
    lines = list(read_lines(options.data / "Giga/input.txt"))[: options.lines]
    sources.write_text("".join(f"{line}\n" for line in lines))

    def rival(kind: str, path: Path, *choices: str) -> list[object]:
        return [sys.executable, __file__, "rival", kind, path, sources, shape.length, *choices]

    commands = {
        "stock": rival("stock", model, str(sources)),
        "exact": rival("ours", model, "exact"),
        "fast": rival("ours", model, "fast"),
    }
    if name == "transformer":
        converter = [sys.executable, "-m", "ctranslate2.converters.opennmt_py", "--unsafe_deserialization"]
        run([*converter, "--model_path", model, "--output_dir", folder / "peer"], 1)
        for kind in ("float32", "int8"):
            commands[f"CTranslate2 directly, {kind}"] = rival("peer", folder / "peer", kind)
    cases = {label: functools.partial(decoding, command, 1) for label, command in commands.items()}
    compare(f"{name}: {len(lines)} lines of {shape.length} words", dict(cases), options.rounds)


def main() -> None:
    if sys.argv[1:2] == ["rival"]:
        time_rival(*sys.argv[2:])
        return
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", choices=SHAPES)
    parser.add_argument("--data", type=Path, required=True, help="the unpacked sumdata folder")
    parser.add_argument("--lines", type=int, default=1000, help="of the test set")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            time_model(name, options, Path(folder))


if __name__ == "__main__":
    main()
