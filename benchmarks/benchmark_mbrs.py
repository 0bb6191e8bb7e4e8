"""Selects by BERTScore and by chrF beside mbrs and the bert-score package, in CPU time on one thread.

mbrs needs a newer torch than OpenNMT-py allows, so run this in an environment of its own (see README.md).
"""

import os

os.environ.update(OMP_NUM_THREADS="1", RAYON_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import bert_score
import torch
from mbrs.decoders import DecoderMBR
from mbrs.metrics import MetricBERTScore, MetricChrF

from onmt_postens.scorers.bertscore_layers import tuned_layer
from onmt_postens.selection.building import build_selector
from onmt_postens.selection.settings import SelectionSettings

ROUNDS = 3
#: The texts of one round.
TEXTS = {"bertscore": 256, "chrf": 2048}

Lines = list[list[str]]
#: Gives each line's winner.
Tool = Callable[[Lines], list[str]]


def ours(**options: str) -> Tool:
    selector = build_selector(SelectionSettings(**options))
    return lambda lines: selector.best_texts(lines, None)


def mbrs(metric: object) -> Tool:
    decoder = DecoderMBR(DecoderMBR.Config(), metric)
    return lambda lines: [decoder.decode(texts, texts).sentence[0] for texts in lines]


def all_pairs(scorer: bert_score.BERTScorer) -> Tool:
    """In one call, so that the package encodes each text once, in sorted batches."""

    def select(lines: Lines) -> list[str]:
        pairs = [(text, other) for texts in lines for text in texts for other in texts]
        _, _, scores = scorer.score(*map(list, zip(*pairs, strict=True)))
        best = scores.view(len(lines), len(lines[0]), -1).mean(2).argmax(1)
        return [texts[place] for texts, place in zip(lines, best, strict=True)]

    return select


def tools(metric: str, model: str) -> dict[str, Tool]:
    if metric == "chrf":
        return {
            "mbrs, with fastchrf": mbrs(MetricChrF(MetricChrF.Config(fastchrf=True))),
            "PostChrf": ours(method="PostChrf"),
        }
    options = {"model_type": model, "num_layers": tuned_layer(model)}
    return {
        "mbrs": mbrs(MetricBERTScore(MetricBERTScore.Config(**options, cpu=True))),
        "bert-score, on all pairs": all_pairs(bert_score.BERTScorer(**options, device="cpu")),
        "exact": ours(utility=f"bertscore={model}", device="cpu"),
        "fast": ours(utility=f"bertscore={model}", device="cpu", speed="fast"),
    }


def measure(named: dict[str, Tool], lines: Lines) -> None:
    """Each round has lines of its own, so no score comes from a cache."""
    seconds, winners = dict.fromkeys(named, 0.0), {name: [] for name in named}
    for tool in named.values():
        tool([["Start-up is left out.", "So is loading.", "And the first call."]])
    for start in range(ROUNDS):
        for name, tool in named.items():
            started = time.process_time()
            winners[name] += tool(lines[start::ROUNDS])
            seconds[name] += time.process_time() - started
    first = next(iter(named))
    for name in named:
        same = sum(map(str.__eq__, winners[name], winners[first]))
        speed = f"{1000 * seconds[name] / len(lines):8.1f} ms a line {seconds[first] / seconds[name]:5.2f}x"
        print(f"  {name:<26}{speed}   {same} of {len(lines)} winners as the first's", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="outputs; a larger pool joins consecutive lines")
    parser.add_argument("--metric", nargs="+", choices=TEXTS, default=list(TEXTS))
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
    options = parser.parse_args()
    columns = [path.read_text(encoding="utf-8").splitlines() for path in options.files]
    texts = [text for line in zip(*columns, strict=True) if all(map(str.strip, line)) for text in line]
    torch.set_grad_enabled(False)
    for metric in options.metric:
        for size in (16, 64):
            print(f"{metric}, {size} candidates")
            stop = min(ROUNDS * TEXTS[metric], len(texts) - size + 1)
            with tempfile.TemporaryDirectory() as os.environ["ONMT_POSTENS_CACHE"]:
                measure(tools(metric, options.model), [texts[at : at + size] for at in range(0, stop, size)])


if __name__ == "__main__":
    main()
