"""Today's tiny checkpoints, stored again as each older release is known to have stored its own."""

import argparse
import collections
import functools
import sys
import types
from unittest import mock

import torch

_CLASSES = [
    "onmt.Dict.Dict",
    "onmt.Optim.Optim",
    "torchtext.vocab.Vocab",
    "torchtext.data.field.Field",
    "onmt.inputters.text_dataset.TextMultiField",
    "onmt.inputters.text_dataset._feature_tokenize",
]
_OLD = {
    full.rpartition(".")[2]: type(full.rpartition(".")[2], (), {"__module__": full.rpartition(".")[0]})
    for full in _CLASSES
}
_RENAMED = {"hidden_size": "rnn_size", "enc_hid_size": "enc_rnn_size", "dec_hid_size": "dec_rnn_size"}
_SINCE_3 = ("add_qkvbias", "add_ffnbias", "parallel_mode", "n_src_feats")


def instance(name, **attributes):
    made = _OLD[name]()
    vars(made).update(attributes)
    return made


def save(content, path, zipped=False):
    """Pickle wants to find each class under its name. Before torch 1.6 a file was no zip archive."""
    modules = {name: types.ModuleType(name) for name in ("torchtext", "torchtext.data")}
    for name, old in _OLD.items():
        setattr(modules.setdefault(old.__module__, types.ModuleType(old.__module__)), name, old)
    with mock.patch.dict(sys.modules, modules):
        torch.save(content, path, _use_new_zipfile_serialization=zipped)
    return path


def mid_2017(path, lower=False):
    """The paper's commit, from its source code. `path` is a bi-LSTM with general attention."""
    content, words = _reordered(path, ["<blank>", "<unk>", "<s>", "</s>"])
    new = content["opt"]
    options = {"layers": new.layers, "rnn_size": new.hidden_size, "word_vec_size": new.word_vec_size}
    options |= {"brnn": True, "brnn_merge": "concat", "input_feed": new.input_feed, "dropout": 0.3}
    ids = {word: index for index, word in enumerate(words)}
    dicts = {
        side: instance("Dict", idxToLabel=dict(enumerate(words)), labelToIdx=ids, lower=lower)
        for side in ("src", "tgt")
    }
    return {
        "model": _renamed(content["model"], "embeddings.make_embedding.emb_luts.0", "word_lut"),
        "generator": {f"0.{name}": weight for name, weight in content["generator"].items()},
        "dicts": dicts,
        "opt": argparse.Namespace(**options),
        "epoch": 13,
        "optim": instance("Optim", lr=0.001, params=list(content["model"].values())),
    }


def release_0(path, repeats=()):
    """`repeats` are special words that are listed again at the end, and whose later id counts."""
    content, words = _reordered(path, ["<unk>", "<blank>", "<s>", "</s>"], repeats)
    vocab = [(side, _vocab(words)) for side in ("src", "tgt")]
    return _before_3(content) | {"vocab": vocab, "optim": instance("Optim", lr=0.001)}


def release_1(path, truncate=None):
    content, words = _reordered(path, ["<unk>", "<blank>", "<s>", "</s>"])
    tokenize = functools.partial(_OLD["_feature_tokenize"], layer=0, truncate=truncate)
    field = instance("Field", vocab=_vocab(words), tokenize=tokenize)
    fields = {side: instance("TextMultiField", fields=[(side, field)]) for side in ("src", "tgt")}
    old = _before_3(content) | {"vocab": fields}
    vars(old["opt"]).pop("transforms", None)
    return old


def release_2(path):
    content = release_1(path)
    content["opt"].transforms = []
    return content


LAYOUTS = {"of mid-2017": mid_2017, "0.x": release_0, "1.x": release_1, "2.x": release_2}


def _vocab(words):
    ids = {word: index for index, word in enumerate(words)}
    return instance("Vocab", itos=words, stoi=ids, freqs=collections.Counter(words))


def _reordered(path, first, repeats=()):
    """The same model with other ids. The first id of a repeated word gets weights that it would not use."""
    content = torch.load(path, weights_only=False)
    today = content["vocab"]["tgt"]
    words = [*first, *(word for word in today if word not in first), *repeats]
    rows = [today.index(word) for word in words]
    for word in repeats:
        rows[words.index(word)] = today.index("<blank>")
    for part in ("model", "generator"):
        for name, weight in content[part].items():
            if (part == "generator" and "linear_copy" not in name) or "emb_luts" in name:
                content[part][name] = weight[rows]
    return content, words


def _before_3(content):
    options = vars(content["opt"]).items()
    prefix = "" if content["opt"].copy_attn else "0."
    return {
        "model": content["model"],
        "generator": {f"{prefix}{name}": weight for name, weight in content["generator"].items()},
        "opt": argparse.Namespace(**{_RENAMED.get(key, key): v for key, v in options if key not in _SINCE_3}),
    }


def _renamed(weights, new, old):
    return {name.replace(new, old): weight for name, weight in weights.items()}
