"""Tiny, barely trained checkpoints, and the stock host as the judge of what they should write."""

import os
import warnings
from unittest import mock

import torch
from onmt import opts
from onmt.bin import translate as stock_command
from onmt.inputters.inputter import dict_to_vocabs
from onmt.model_builder import build_base_model
from onmt.utils.parse import ArgumentParser

from onmt_postens.host.loading import load_model
from tests.helpers import SOURCES, WORDS, read, write

TRANSFORMER = {
    "encoder_type": "transformer",
    "decoder_type": "transformer",
    "heads": 2,
    "transformer_ff": 16,
    "position_encoding": True,
    "self_attn_type": "scaled-dot",
}


def write_checkpoint(path, seed, words=tuple(WORDS), features=(), practised=True, steps=40, **changes):
    # As in a real vocabulary whose training data held a literal <unk>, that word is not number 0.
    vocabulary = ["<blank>", "<s>", "</s>", *words[:2], "<unk>", *words[2:]]
    vocab = {"src": vocabulary, "tgt": vocabulary, "data_task": "seq2seq", "decoder_start_token": "<s>"}
    if features:
        vocab["src_feats"] = [["<unk>", "<blank>", "<s>", "</s>", *features]]
    options = ArgumentParser.defaults(opts.model_opts)
    vars(options).update(encoder_type="brnn", layers=1, hidden_size=16, word_vec_size=16, dropout=[0.0])
    vars(options).update(optim="sgd", freeze_word_vecs_enc=False, freeze_word_vecs_dec=False)
    vars(options).update(parallel_mode="data_parallel", world_size=1, gpu_ranks=[], attention_dropout=[0.0])
    vars(options).update(changes, n_src_feats=int(bool(features)))
    ArgumentParser.update_model_opts(options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        network = build_base_model(options, dict_to_vocabs(vocab))
    torch.manual_seed(seed)
    reach = 2.5 / options.dec_hid_size**0.5
    for name, weight in network.named_parameters():
        if "norm" not in name:
            weight.data.uniform_(-reach, reach)
    if practised and not (options.copy_attn or features or len(words) > 100):
        practise_copying(network, len(vocabulary), steps)
    weights = network.state_dict()
    generator = {
        name.removeprefix("generator."): weights.pop(name) for name in list(weights) if "generator" in name
    }
    generator["linear.bias" if options.copy_attn else "bias"][:2] = -20
    torch.save({"model": weights, "generator": generator, "vocab": vocab, "opt": options}, path)
    return path


def practise_copying(network, size, steps):
    """A moment's training, after which outputs end at all sorts of lengths and hold unknown words."""
    optimiser = torch.optim.Adam(network.parameters(), max(0.004, 0.8 / steps))
    for step in range(steps):
        length = 6 + step % 5
        source = torch.randint(3, size, (32, length + 2, 1))
        source[torch.rand(source.shape) < 0.07] = 5
        target = torch.cat([torch.full((32, 1, 1), 1), source[:, :length], torch.full((32, 1, 1), 2)], 1)
        logits = network.generator(network(source, target, torch.full((32,), length + 2))[0])
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits.transpose(1, 2), target[:, 1:, 0]).backward()
        optimiser.step()


def edited(path, target, change):
    """A copy of a checkpoint, after `change(content)`."""
    content = torch.load(path, weights_only=False)
    change(content)
    torch.save(content, target)
    return target


def widened(path, target, times):
    """A default LSTM checkpoint with each unit repeated: as wide as a real one, and it writes the same."""

    def repeat_units(content):
        for part in ("model", "generator"):
            for name, weight in content[part].items():
                by_word = part == "generator" or "emb_luts" in name
                if not by_word:
                    weight = weight.repeat_interleave(times, 0)
                if weight.dim() == 2:
                    # Attention's query is summed over twice: in this product, and against the source.
                    sums = 0 if "emb_luts" in name else 2 if "linear_in" in name else 1
                    weight = weight.repeat_interleave(times, 1) / times**sums
                content[part][name] = weight
        for name, size in vars(content["opt"]).items():
            if name.endswith(("hidden_size", "hid_size", "word_vec_size")):
                setattr(content["opt"], name, size * times)

    return edited(path, target, repeat_units)


def forced(path, source, output):
    """The host's model run over a whole given output: its log-probability, and each step's attention."""
    network, vocabs, _ = load_model(path)
    source_ids = torch.tensor(vocabs["src"](source.split()))[None, :, None]
    ids = torch.tensor(vocabs["tgt"](["<s>", *output.split(), "</s>"]))
    with torch.no_grad():
        hidden, attention = network(source_ids, ids[None, :, None], torch.tensor([source_ids.size(1)]))
        steps = network.generator(hidden[0]).log_softmax(-1).gather(1, ids[1:, None])
    return float(steps.sum()), attention["std"].reshape(len(ids) - 1, -1) if attention.get(
        "std"
    ) is not None else None


def stock(folder, models, *flags, lines=SOURCES):
    """The stock command's output, one line a batch so that no line affects another."""
    source, output = write(folder / "stock.src", lines), folder / "stock.out"
    arguments = ["-model", *models, "-src", source, "-output", output, "-batch_size", 1, *flags]
    with (
        mock.patch.dict(os.environ, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1"),
        mock.patch("onmt.inference_engine.init_logger"),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        stock_command.translate(stock_command._get_parser().parse_args(list(map(str, arguments))))
    return read(output)
