"""Runs the `eole` commands that a JSON file lists, in one process, since each start takes seconds.

It runs in Eole's environment, and imports nothing of ours.
"""

import json
import sys
from pathlib import Path

import torch
from eole.bin.main import main
from eole.config.run import PredictConfig
from eole.inference_engine import InferenceEnginePY


@torch.no_grad()
def predict_uncached(folder, source, output):
    """Greedy search that runs Eole's model over the whole output at each step, as training does."""
    config = PredictConfig(model_path=folder, src=source, compute_dtype="fp32", self_attn_backend="pytorch")
    engine = InferenceEnginePY(config)
    model, vocabs = engine.predictor.model, engine.vocabs
    lines = []
    for line in Path(source).read_text().splitlines():
        source_ids = torch.tensor([vocabs["src"](line.split())])
        words, total = ["<s>"], 0.0
        while words[-1] != "</s>" and len(words) <= 30:
            # The model leaves out the last word, and takes a single one for a step of its cached search.
            target_ids = torch.tensor([vocabs["tgt"]([*words, "</s>", "</s>"])])
            state = model(source_ids, target_ids, None).dec_out[0, -2]
            log_prob, best = model.generator(state).log_softmax(-1).max(-1)
            words.append(vocabs["tgt"].lookup_index(int(best)))
            total += float(log_prob)
        text = " ".join(words[1:]).removesuffix("</s>").strip()
        lines.append(f"{text}\t{total / len(words)}\n")  # Its greedy search counts the start mark too.
    Path(output).write_text("".join(lines))


for arguments in json.loads(Path(sys.argv[1]).read_text()):
    if arguments[0] == "predict_uncached":
        predict_uncached(*arguments[1:])
    else:
        sys.argv = ["eole", *arguments]
        main()
