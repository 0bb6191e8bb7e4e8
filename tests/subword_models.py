"""Models that the real onmt_train trains on subwords of the synthetic corpus."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import pyonmttok
import sentencepiece
import yaml
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

from onmt_postens.training.corpus import prepare_corpus
from onmt_postens.training.synthetic import write_synthetic_corpus
from tests.helpers import PROJECT, read, write

#: Each model's transform, and its subword model's file.
FILES = {"sentencepiece": "sp.model", "bpe": "bpe.codes", "onmt_tokenize": "bpe.codes"}
_TOKENIZER = {"mode": "aggressive", "joiner_annotate": True}
#: Each has noise in training, which must not reach decoding.
_CHANGES = {
    "sentencepiece": {"src_subword_nbest": 2, "src_subword_alpha": 0.9},
    "bpe": {"src_subword_alpha": 0.02, "rnn_type": "GRU"},
    "onmt_tokenize": {"src_subword_alpha": 0.02},
}


def options(transform, folder):
    """What the stock host must be given."""
    model = {"subword_model": str(folder / FILES[transform])}
    if transform == "onmt_tokenize":
        model |= {"subword_type": "bpe", "onmttok_kwargs": repr(_TOKENIZER)}
    return {f"{side}_{name}": value for side in ("src", "tgt") for name, value in model.items()}


def flags(transform, folder):
    pairs = options(transform, folder).items()
    return ["-transforms", transform, *(word for name, value in pairs for word in (f"-{name}", value))]


def cut(transform, folder, lines):
    """By the tokenisers' own libraries."""
    path = str(folder / FILES[transform])
    if transform == "sentencepiece":
        pieces = sentencepiece.SentencePieceProcessor(model_file=path).encode(lines, out_type=str)
        return list(map(" ".join, pieces))
    if transform == "bpe":
        with open(path) as codes:
            return list(map(BPE(codes).segment, lines))
    tokenizer = pyonmttok.Tokenizer(bpe_model_path=path, **_TOKENIZER)
    return [" ".join(tokenizer(line)) for line in lines]


def learn_sentencepiece(lines, prefix, size):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_prefix=prefix, vocab_size=size, num_threads=1, minloglevel=2
    )


def train_subword_models(folder):
    """Writes TRANSFORM.pt for each transform, with test.src and test.tgt. The stored paths are relative."""
    write_synthetic_corpus(folder / "synthetic", test=30)
    data = prepare_corpus(folder / "synthetic", folder / "data/demo").folder
    text = read(data / "train.src") + read(data / "train.tgt")
    for name in ("test.src", "test.tgt"):
        write(folder / name, read(data / name))
    learn_sentencepiece(text, folder / "sp", 100)
    with open(folder / "bpe.codes", "w") as codes:
        learn_bpe(text, codes, 150)
    for transform, changes in _CHANGES.items():
        counts = Counter(" ".join(cut(transform, folder, text)).split())
        write(folder / f"{transform}.vocab", [f"{piece}\t{count}" for piece, count in counts.most_common()])
        train(folder, transform, transform, changes)
    return folder


def train(folder, name, transform, changes, steps=100):
    """Writes NAME.pt into a folder of `train_subword_models`."""
    config = yaml.safe_load((PROJECT / "configs/demo/train.yaml").read_text())
    config |= options(transform, Path()) | changes
    config |= {"src_vocab": f"{transform}.vocab", "src_seq_length": 200, "save_model": name}
    config |= dict.fromkeys(["train_steps", "valid_steps", "save_checkpoint_steps"], steps)
    config["start_decay_steps"] = steps * 3 // 4
    del config["data"]["valid"], config["data"]["corpus_1"]["transforms"]
    # A config may name its transforms for the whole run, or for each corpus.
    holder = config["data"]["corpus_1"] if transform == "bpe" else config
    holder["transforms"] = [transform, "filtertoolong"]
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    command = [Path(sys.executable).with_name("onmt_train"), "-config", "config.yaml"]
    with open(folder / f"{name}.log", "w") as log:
        subprocess.run(command, cwd=folder, stderr=log, check=True)
    return (folder / f"{name}_step_{steps}.pt").rename(folder / f"{name}.pt")
