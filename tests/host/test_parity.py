"""Without our flags the output is the stock command's, and in any batch the same."""

import argparse

import pytest

from onmt_postens.cli import translate_flags
from onmt_postens.host.options import member_actions
from onmt_postens.members.options import OWN_OPTIONS, changed_own_options
from tests.helpers import SOURCES, random_lines, write
from tests.host_defaults import like_the_host
from tests.models import TRANSFORMER, stock

translate = pytest.fixture(like_the_host)

MODELS = {
    "lstm": {},
    "gru": {"rnn_type": "GRU", "layers": 2, "global_attention": "mlp"},
    "bridge": {"bridge": True, "input_feed": 0},
    "transformer": TRANSFORMER,
}
FLAGS = [
    "",
    "-n_best 3 -length_penalty wu -alpha 0.6 -min_length 3",
    "-block_ngram_repeat 2 -ignore_when_blocking w1 -min_length 5 -ban_unk_token",
    "-length_penalty none -max_length_ratio 0 -max_length 12 -ratio 0.5",
    "-beam_size 1 -random_sampling_topk 1",
]


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize("kind", MODELS)
def test_one_model(model, translate, tmp_path, kind, flags):
    path = model(**MODELS[kind])
    assert translate(path, *flags.split()) == stock(tmp_path, [path], *flags.split())


@pytest.mark.parametrize("penalty", ["wu", "summary"])
def test_coverage_penalties(model, translate, tmp_path, penalty):
    flags, path = ["-coverage_penalty", penalty, "-beta", 0.3, "-stepwise_penalty"], model(**TRANSFORMER)
    assert translate(path, *flags) == stock(tmp_path, [path], *flags) != translate(path)


@pytest.mark.parametrize("flags", [[], ["-avg_raw_probs"]])
def test_several_models_keep_the_hosts_arithmetic(trio, translate, tmp_path, flags):
    ours = translate(trio, *flags)
    assert ours == stock(tmp_path, trio, *flags)
    assert ours != translate(trio, "--runtime_ensemble", "EnsSum")


@pytest.mark.parametrize("engine", ["auto", "host"])
def test_a_seed_decides_the_samples(model, translate, engine):
    flags = ["-beam_size", 1, "-random_sampling_topk", 8, "-batch_size", 1, "--engine", engine]
    samples = translate(model(), *flags, "-seed", 7, lines=SOURCES[:1] * 6)
    assert samples == translate(model(), *flags, "-seed", 7, lines=SOURCES[:1] * 6)
    assert samples != translate(model(), *flags, "-seed", 8, lines=SOURCES[:1] * 6)
    assert (len(set(samples)) > 1) == (engine == "host")  # Ours follow the line's text.


def test_a_forced_prefix(model, translate, tmp_path):
    prefixes = [" ".join(line.split()[: 1 + number % 2]) for number, line in enumerate(random_lines(16, 5))]
    flags, path = ["-tgt", write(tmp_path / "prefix", prefixes), "-tgt_file_prefix"], model(**TRANSFORMER)
    ours = translate(path, *flags)
    assert ours == stock(tmp_path, [path], *flags)
    assert all(map(str.startswith, ours, prefixes))


def test_alignments(model, translate, tmp_path):
    path = model(**TRANSFORMER, layers=2, alignment_layer=-1, alignment_heads=1, lambda_align=0.05)
    flags = ["-report_align", "-min_length", 2]
    assert translate(path, *flags) == stock(tmp_path, [path], *flags)


def test_source_features(model, translate, tmp_path):
    path = model(features=("A", "B"), feat_merge="sum")
    lines = [" ".join(f"{word}￨{'AB'[len(word) % 2]}" for word in line.split()) for line in SOURCES]
    assert translate(path, lines=lines) == stock(tmp_path, [path], "-n_src_feats", 1, lines=lines)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-beam_size 3 --n_best=2 -min_length 1 -max_length 9 -max_length_ratio 0 -length_penalty wu",
        "-replace_unk -ban_unk_token -seed 4 -batch_size 7 -batch_type tokens -gpu 0 -with_score",
        "--post_ensemble postvmfb --kappa 2 -workers 2 --speed fast -alpha .5 -output o -log_file l",
        "-transforms bpe onmt_tokenize -src_subword_model s -tgt_vocab_threshold 2 -gpt2_pretok -tgt t",
        "-random_sampling_topk -1 -random_sampling_temp 2 -block_ngram_repeat 0 -precision fp32 -tgt_lang de",
    ],
)
def test_our_quick_parser_agrees_with_the_hosts(flags):
    argv = ["-model", "a.pt", "b.pt", "-src", "in", *flags.split()]
    ours, (theirs, others) = vars(translate_flags.parse_common(argv)), translate_flags.parse_with_host(argv)
    theirs.log_file_level = int(theirs.log_file_level)
    assert ours == {name: getattr(theirs, name) for name in ours}
    assert others == changed_own_options(theirs)


def test_the_options_that_we_declare_are_the_hosts():
    theirs = member_actions(())
    for name, declared in OWN_OPTIONS.items():
        ours = argparse.ArgumentParser().add_argument(f"--{name}", **declared)
        assert (ours.default, ours.type or str) == (theirs[name].default, theirs[name].type or str), name
        assert ours.nargs == theirs[name].nargs
        assert ours.choices == theirs[name].choices or name == "transforms"
