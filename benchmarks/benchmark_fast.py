#!/usr/bin/env python3
"""What each speed costs a trained checkpoint in quality, against the patched translator.

An LSTM's source words are also put in capitals, in the checkpoint and in the source. They then look like
another language's, so that `fast` uses the screen in place of the short list.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch

from onmt_postens import Ensemble
from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.decoder.structure import is_transformer
from onmt_postens.files.lines import read_lines
from onmt_postens.scorers.rouge import F, Rouge

SEARCH = {
    "beam_size": 5,
    "max_length": 100,
    "max_length_ratio": 0,
    "length_penalty": "none",
    "replace_unk": True,
}


def in_capitals(word: str) -> str:
    return word if word.startswith("<") else word.upper()


def decoded(model: Path, sources: list[str], **settings: str) -> tuple[list[str], np.ndarray]:
    with Ensemble([model], workers=1, **SEARCH, **settings) as ensemble:
        best = [candidates[0] for candidates in ensemble.candidates(sources)]
    return [each.text.lower() for each in best], np.array([each.log_prob for each in best])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, help="your own checkpoint, trained on lower-case text")
    parser.add_argument("--src", type=Path, required=True)
    parser.add_argument("--ref", type=Path, required=True)
    options = parser.parse_args()
    model, sources, rouge = (
        options.model,
        list(read_lines(options.src)),
        Rouge([list(read_lines(options.ref))]),
    )
    texts, log_probs = host = decoded(model, sources, engine="host")
    outputs = {"the patched translator": host, "exact": decoded(model, sources)}
    outputs["fast"] = decoded(model, sources, speed="fast")
    if not is_transformer(open_checkpoint(model)):
        content = torch.load(model, weights_only=False)
        content["vocab"]["src"] = list(map(in_capitals, content["vocab"]["src"]))
        foreign = [" ".join(map(in_capitals, line.split(" "))) for line in sources]
        with tempfile.NamedTemporaryFile(suffix=".pt") as file:
            torch.save(content, file.name)
            outputs["fast, with no short list"] = decoded(Path(file.name), foreign, speed="fast")
    print("| | Same lines | Their log-probabilities' error: median, largest | ROUGE-1 / -2 |")
    for name, (own_texts, own_log_probs) in outputs.items():
        same = np.array(own_texts) == np.array(texts)
        errors, scores = abs(own_log_probs - log_probs)[same], 100 * rouge.score(own_texts)[:, :, F].mean(0)
        print(f"| {name} | {same.mean():.2%} | {np.median(errors):.2g}, {errors.max():.2g} |", end=" ")
        print(f"{scores[0]:.2f} / {scores[1]:.2f} |")


if __name__ == "__main__":
    main()
