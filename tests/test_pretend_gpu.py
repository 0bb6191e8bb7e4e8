"""All that runs on torch, on the pretend GPU: it must give what it gives on the CPU."""

import inspect
import textwrap

import numpy as np
import pyonmttok
import pytest
import torch
from onmt.modules import copy_generator

from onmt_postens import Ensemble
from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.host import scoring
from onmt_postens.host.gpu_mends import collapse_copy_scores
from onmt_postens.host.loading import load_model
from onmt_postens.host.summed_encoder import summed_encoder_support
from onmt_postens.host.training import host_options, train
from onmt_postens.host.translator import PatchedTranslator
from onmt_postens.selection.methods import METHODS
from onmt_postens.training.recipe import read_recipe
from tests.helpers import PROJECT, SOURCES, random_lines, require_extra, write
from tests.models import TRANSFORMER, edited
from tests.pretend_gpu import pretend_gpu

LINES = SOURCES[:4]
TARGETS = random_lines(len(LINES), seed=5)
T5 = PROJECT / "tests/compatibility/eac4b42/models/t5"
HOST = ["--engine", "host"]

LSTMS = {
    "default": {},
    "no input feeding": {"layers": 2, "input_feed": 0},
    "one direction, dot": {"encoder_type": "rnn", "layers": 2, "global_attention": "dot"},
}
STRUCTURES = LSTMS | {
    "gru": {"rnn_type": "GRU", "layers": 2, "input_feed": 0, "global_attention": "mlp"},
    "bridge": {"bridge": True, "layers": 2, "input_feed": 0},
    "gate": {"encoder_type": "mean", "context_gate": "both", "coverage_attn": True},
    "no attention": {"encoder_type": "rnn", "layers": 2, "input_feed": 0, "global_attention": "none"},
    "copy": {"copy_attn": True},
    "transformer": TRANSFORMER,
    "copying transformer": TRANSFORMER | {"copy_attn": True},
    "relative": TRANSFORMER | {"position_encoding": False, "max_relative_positions": 4},
    "buckets": TRANSFORMER
    | {"position_encoding": False, "max_relative_positions": 16, "relative_positions_buckets": 8},
    "rotary": TRANSFORMER | {"position_encoding": False, "max_relative_positions": -1},
    "alibi": TRANSFORMER | {"position_encoding": False, "max_relative_positions": -2},
    "average": TRANSFORMER | {"self_attn_type": "average"},
    "shared keys": TRANSFORMER
    | {"num_kv": 1, "layer_norm": "rms", "parallel_residual": True, "pos_ffn_activation_fn": "silu"},
}
#: Training takes longer than a test, so only these learn to end their lines.
PRACTISED = ("default", "no input feeding", "transformer")


@pytest.fixture
def structure(model):
    """`structure(KIND)` is the path of a checkpoint."""
    return lambda kind: model(**STRUCTURES[kind], **{} if kind in PRACTISED else {"practised": False})


@pytest.fixture
def agrees(translate):
    """`agrees(MODELS, FLAGS...)` holds the GPU's text and scores against the CPU's."""

    def call(models, *flags, lines=LINES):
        flags = ["-max_length", 8, "-with_score", *flags]

        def decode(*device):
            rows = [row.split("\t") for row in translate(models, *flags, *device, lines=lines)]
            return [text for text, _ in rows], [float(score) for _, score in rows]

        expected_texts, expected_scores = decode()
        with pretend_gpu() as gpu:
            texts, scores = decode("-gpu", 0)
        assert texts == expected_texts
        assert scores == pytest.approx(expected_scores, abs=3e-6, rel=1e-6)  # closer than TF32 would come
        assert gpu.work["cuda:0", torch.float32] > 50
        return gpu

    return call


@pytest.mark.parametrize("kind", [*LSTMS, "transformer", "relative"])
def test_our_decoder(structure, agrees, translate, kind):
    agrees(structure(kind), "-replace_unk", "-n_best", 2)
    assert f"the {'LSTM' if kind in LSTMS else 'Transformer'} decoder" in translate.result.err


@pytest.mark.parametrize("kind", STRUCTURES)
def test_the_patched_translator(structure, agrees, kind):
    agrees(structure(kind), *HOST)


@pytest.mark.parametrize(
    "flags",
    [
        "-replace_unk -n_best 7 -max_length 3",
        "-block_ngram_repeat 2 -min_length 4 -ban_unk_token -ratio 0.5",
        "-coverage_penalty wu -beta 0.3 -stepwise_penalty -length_penalty wu",
        "-coverage_penalty summary -beta 0.3",
        "-beam_size 1 -random_sampling_topk 1 -replace_unk",
        "-beam_size 2 -random_sampling_topk 5 -random_sampling_topp 0.9 -seed 3",
        "-tgt TARGETS -verbose -attn_debug",
        "-tgt TARGETS -tgt_file_prefix",
    ],
)
@pytest.mark.parametrize("kind", ["default", "transformer"])
def test_the_hosts_options(structure, agrees, tmp_path, kind, flags):
    targets = write(tmp_path / "targets", TARGETS)
    agrees(structure(kind), *HOST, *(targets if flag == "TARGETS" else flag for flag in flags.split()))


@pytest.mark.parametrize("whole_context", [False, True])
def test_alignments(model, agrees, whole_context):
    aligning = {"layers": 2, "alignment_layer": -1, "alignment_heads": 1, "lambda_align": 0.05}
    agrees(
        model(**TRANSFORMER, **aligning, full_context_alignment=whole_context, practised=False),
        *HOST,
        "-report_align",
        "-min_length",
        2,
    )


@pytest.mark.parametrize("engine", ["auto", "host"])
def test_the_summed_encoder(model, agrees, engine):
    with summed_encoder_support():
        path = model(encoder_type="brnn_sum", brnn_merge="sum", practised=False)
    agrees(path, "--engine", engine)


def test_a_decoder_without_an_encoder(model, agrees, tmp_path):
    kind = {"encoder_type": "transformer_lm", "decoder_type": "transformer_lm", "model_task": "lm"}
    path = model(**TRANSFORMER | kind, share_embeddings=True, practised=False)
    path = edited(path, tmp_path / "lm.pt", lambda content: content["vocab"].update(data_task="lm"))
    agrees(path, "-max_length", 5)


def test_source_features(model, agrees):
    lines = [" ".join(f"{word}￨{'AB'[len(word) % 2]}" for word in line.split()) for line in LINES]
    agrees(model(features=("A", "B"), feat_merge="sum"), lines=lines)


@pytest.mark.parametrize(
    "flags", ["", "-avg_raw_probs", "--runtime_ensemble EnsSum", "--runtime_ensemble EnsMul"]
)
@pytest.mark.parametrize("mixed", [False, True])
def test_several_models_in_one_search(structure, trio, agrees, mixed, flags):
    models = [structure(kind) for kind in ("gru", "transformer")] if mixed else trio
    copying = [structure("copy")] if mixed and "runtime" in flags else []
    agrees(models + copying, *flags.split())


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("default", "--speed fast"),
        ("no input feeding", "-precision fp16 -block_ngram_repeat 2"),
        ("transformer", "-precision fp16 -replace_unk"),
        ("copy", "-precision fp16"),
    ],
)
def test_less_precision_writes_nearly_the_same(structure, translate, kind, flags):
    path = structure(kind)
    expected = translate(path, "-max_length", 8, *flags.split()[2:], *HOST)
    with pretend_gpu() as gpu:
        found = translate(path, "-max_length", 8, *flags.split(), "-gpu", 0)
    assert np.mean(np.array(found) == expected) >= 0.75
    assert gpu.work["cuda:0", torch.float16 if "fp16" in flags else torch.int64]


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"PostSent", "PostCustom", "Learned", "LMRank"}))
def test_post_ensembles(trio, agrees, method):
    agrees(trio, "--post_ensemble", method)


def test_lmrank(structure, trio, agrees):
    gpu = agrees(trio, "--post_ensemble", "LMRank", "--lm", structure("no attention"))
    assert any(place.startswith("scoring.py") for place in gpu.places)


def test_the_veto_of_fusion(structure, trio, agrees):
    flags = ["--post_ensemble", "--fuse", "--min_gain", 0, "--no_replace_unk"]
    gpu = agrees([structure("transformer"), *trio], *HOST, *flags, lines=SOURCES)
    assert any(place.startswith("scoring.py") for place in gpu.places)


@pytest.mark.parametrize("kind", STRUCTURES)
def test_scoring(structure, kind):
    def scores(device):
        path = structure(kind)
        means = scoring.CheckpointScorer(path, DecodeSettings(), device).mean_log_probs(LINES, TARGETS)
        return [*means, scoring.word_accuracy(path, list(zip(LINES, LINES, strict=True)), device)]

    with pretend_gpu():
        found = scores("cuda:0")
    assert found == pytest.approx(scores("cpu"), abs=1e-5)


def test_a_second_gpu_is_used_alone(structure, trio):
    models = [*trio, structure("gru"), structure("copy")]
    with Ensemble(models, workers=1, fuse=True, max_length=8) as ensemble:
        expected = ensemble.translate(LINES)
    with (
        pretend_gpu(count=2) as gpu,
        Ensemble(models, devices=["cuda:1"], workers=1, fuse=True, max_length=8) as ensemble,
    ):
        assert ensemble.translate(LINES) == expected
    assert {device for device, _ in gpu.work} == {"cuda:1"}


def test_the_callers_choice_of_tf32_is_left_as_it_was(model, agrees, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    agrees(model(), *HOST)
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    ["-beam_size 2", "-beam_size 2 -random_sampling_topk 3 -seed 1 -block_ngram_repeat 2 -min_length 2"],
)
def test_a_hugging_face_member(agrees, tmp_path, flags):
    require_extra("hf", "transformers")
    agrees([], "--members", write(tmp_path / "m.yaml", [f"- hf: {T5}"]), "--post_ensemble", *flags.split())


@pytest.mark.parametrize(
    ("config", "changes"),
    [
        ("train", {"layers": 2, "brnn_merge": "sum"}),
        ("train", {"copy_attn": True}),
        ("train", TRANSFORMER | {"self_attn_type": "scaled-dot-flash", "attention_dropout": [0.0]}),
        ("lm", {"layers": 2}),
    ],
)
def test_training_and_resuming(prepared, tmp_path, monkeypatch, config, changes):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    options = read_recipe(PROJECT / f"configs/demo/{config}.yaml", prepared).options | changes
    options |= {
        "save_checkpoint_steps": 2,
        "valid_steps": 4,
        "bucket_size": 16,
        "batch_size": 8,
        "valid_batch_size": 100,
        "dropout": [0.0],
    }

    def trained(device):
        own = host_options(options | {"save_model": str(tmp_path / device)}, device)
        train(own | {"train_steps": 2}, None, lambda *_: None)
        train(own | {"train_steps": 4}, tmp_path / f"{device}_step_2.pt", lambda *_: None)
        return open_checkpoint(tmp_path / f"{device}_step_4.pt").weights()[
            "decoder.embeddings.make_embedding.emb_luts.0.weight"
        ]

    with pretend_gpu() as gpu:
        found = trained("cuda:0")
    assert gpu.work["cuda:0", torch.float32] > 50
    np.testing.assert_allclose(found, trained("cpu"), atol=1e-3)


def test_the_trainers_copy_scores_are_the_hosts(model):
    vocab = load_model(model()).vocabs["tgt"]
    sources = [
        pyonmttok.build_vocab_from_tokens(line.split(), special_tokens=["<unk>", "<blank>"]) for line in LINES
    ]
    scores, batch = torch.rand(3, len(LINES), len(vocab) + 13), {"src_ex_vocab": sources}
    expected = copy_generator.collapse_copy_scores(scores.clone(), batch, vocab)
    assert torch.equal(collapse_copy_scores(scores, batch, vocab), expected)


@pytest.mark.parametrize(
    ("owner", "name", "move", "flags"),
    [
        (PatchedTranslator, "_copy_ids", ".to(self._dev)", []),
        (scoring, "_ids", ".to(device)", ["--post_ensemble", "LMRank", "--lm"]),
    ],
)
def test_a_move_left_out_is_caught(structure, agrees, monkeypatch, owner, name, move, flags):
    function = getattr(owner, name)
    source, defined = textwrap.dedent(inspect.getsource(function)), {}
    assert move in source
    exec(source.replace(move, ""), function.__globals__, defined)
    monkeypatch.setattr(owner, name, defined[name])
    with pytest.raises((AssertionError, RuntimeError), match="on the same device"):
        agrees(structure("copy"), *flags, *[structure("no attention")] * bool(flags))
