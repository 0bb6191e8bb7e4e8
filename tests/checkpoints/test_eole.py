"""Eole's folders, written here in its layout. test_eole_real.py has those that Eole itself trains."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from onmt_postens.checkpoints.reader import open_checkpoint
from tests.helpers import SOURCES, assert_refused, write
from tests.host_defaults import like_the_host
from tests.models import TRANSFORMER, stock

translate = pytest.fixture(like_the_host)

SIZES = {"hidden_size": 16, "layers": 1, "word_vec_size": 16}
LSTM_CONFIG = {
    **SIZES,
    "architecture": "custom",
    "embeddings": {"position_encoding_type": None},
    "encoder": {"encoder_type": "brnn"},
    "decoder": {"decoder_type": "rnn"},
}
TRANSFORMER_CONFIG = {
    **SIZES,
    "architecture": "transformer",
    "heads": 2,
    "transformer_ff": 16,
    "norm_eps": 1e-6,
}
WEIGHTS = "model.00.safetensors"
_NAMES_IN_EOLE = {
    r"^encoder\.embeddings\.make_embedding": "src_emb",
    r"^decoder\.embeddings\.make_embedding": "tgt_emb",
    r"emb_luts\.0": "embeddings",
    r"feed_forward\.layer_norm": "post_attention_layernorm",
    r"feed_forward\.w_1": "mlp.gate_up_proj",
    r"feed_forward\.w_2": "mlp.down_proj",
    r"layer_norm_2": "precontext_layernorm",
    r"(?<=\d\.)layer_norm(_1)?": "input_layernorm",
    r"^encoder\.transformer\.": "encoder.transformer_layers.",
}


def as_eole(checkpoint, folder, model_config, **config):
    """A checkpoint of the host's in Eole's layout."""
    opened, weights = open_checkpoint(checkpoint), {}
    for name, weight in opened.weights().items():
        for pattern, replacement in _NAMES_IN_EOLE.items():
            name = re.sub(pattern, replacement, name)
        weights[name] = np.ascontiguousarray(weight)
    folder.mkdir(parents=True)
    save_file(weights, folder / WEIGHTS)
    (folder / "vocab.json").write_text(json.dumps({side: opened.vocab[side] for side in ("src", "tgt")}))
    (folder / "config.json").write_text(json.dumps({"model": model_config, **config}))
    return folder


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    config["model"] |= changes.pop("model", {})
    (folder / "config.json").write_text(json.dumps(config | changes))


def edit_weights(folder, change):
    save_file(change(load_file(folder / WEIGHTS)), folder / WEIGHTS)


def without(ending):
    return lambda weights: {name: weight for name, weight in weights.items() if not name.endswith(ending)}


@pytest.fixture
def lstm(model, tmp_path):
    return as_eole(model(), tmp_path / "lstm", LSTM_CONFIG)


@pytest.fixture
def transformer(model, tmp_path):
    return as_eole(model(**TRANSFORMER), tmp_path / "transformer", TRANSFORMER_CONFIG)


@pytest.fixture
def refused(command, tmp_path):
    def check(path, *causes):
        files = ["-src", write(tmp_path / "source.txt", SOURCES), "-output", tmp_path / "out"]
        assert_refused(command("translate", "-model", path, *files), *causes)

    return check


def test_an_lstm_gets_our_decoder_and_joins_a_runtime_ensemble(model, lstm, translate, tmp_path):
    assert translate(lstm) == stock(tmp_path, [model()])
    assert "the LSTM decoder" in translate.result.err
    joined = ["--runtime_ensemble", "EnsSum"]
    assert translate([lstm, model(2)], *joined) == translate([model(), model(2)], *joined)


def test_a_transformer_needs_no_saved_table_of_positions(model, transformer, translate, tmp_path):
    expected = stock(tmp_path, [model(**TRANSFORMER)], "-self_attn_type", "scaled-dot")
    assert translate(transformer) == expected
    edit_weights(transformer, without("pe.pe"))
    edit_config(transformer, model={"position_encoding_type": "SinusoidalInterleaved"})
    assert translate(transformer) == expected


@pytest.mark.parametrize("distance", [0, -1, 3])
def test_the_first_release_names_its_positions_as_the_host_does(distance, model, translate, tmp_path):
    positions = {"position_encoding": False, "max_relative_positions": distance, "rotary_interleave": True}
    checkpoint = model(**TRANSFORMER | positions)
    config = {name: value for name, value in TRANSFORMER_CONFIG.items() if name != "norm_eps"}
    config |= {"max_relative_positions": distance} if distance else {}
    folder = as_eole(checkpoint, tmp_path / "first", config)
    assert open_checkpoint(folder).options["norm_eps"] == 1e-6
    assert translate(folder) == stock(tmp_path, [checkpoint], "-self_attn_type", "scaled-dot")


def test_half_precision_and_shards(model, lstm, translate, tmp_path):
    halves = {name: weight.astype(np.float16) for name, weight in load_file(lstm / WEIGHTS).items()}
    save_file({name: weight.astype(np.float32) for name, weight in halves.items()}, lstm / WEIGHTS)
    expected = translate(lstm)
    save_file({"generator.bias": halves.pop("generator.bias")}, lstm / "model.01.safetensors")
    save_file(halves, lstm / WEIGHTS)
    assert translate(lstm) == translate(lstm, "--engine", "host") == expected
    assert str(lstm / "model.01.safetensors") in open_checkpoint(lstm).files


def test_a_run_without_its_links_and_a_file_in_a_folder_name_the_model(lstm, tmp_path):
    for step in ("step_900", "step_1000"):
        shutil.copytree(lstm, tmp_path / "run" / step)
    assert all("step_1000" in file for file in open_checkpoint(tmp_path / "run").files)
    assert open_checkpoint(lstm / WEIGHTS).files == open_checkpoint(lstm).files


def test_a_runs_step_is_named_and_a_lost_one_is_warned_of(lstm, translate, command, tmp_path):
    run = tmp_path / "run"
    for step in ("step_900", "step_1000"):
        shutil.copytree(lstm, run / step)
    for file in lstm.iterdir():
        (run / file.name).symlink_to(f"step_1000/{file.name}")
    translate(run)
    assert f"{run}: using step_1000" in translate.result.err.splitlines()
    shutil.rmtree(run / "step_1000")
    translate(run)
    note = "step_900, since its last step (step_1000) is gone"
    assert f"warning: {run}: using {note}" in translate.result.err
    assert note in command("inspect", run).out


def test_stored_transforms_have_the_names_of_the_host(lstm):
    edit_config(
        lstm,
        transforms=["sentencepiece", "filtertooshort"],
        transforms_configs={"sentencepiece": {"src_subword_model": "${MODEL_PATH}/a.model"}, "bpe": None},
    )
    options = open_checkpoint(lstm).options
    assert (options["transforms"], options["src_subword_model"]) == (["sentencepiece"], str(lstm / "a.model"))


def test_opening_imports_no_torch(transformer):
    script = "import sys, onmt_postens.checkpoints.reader as r; r.open_checkpoint(sys.argv[1]).weights()"
    subprocess.run(
        [sys.executable, "-c", f"{script}; assert 'torch' not in sys.modules", transformer], check=True
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model": {"architecture": "transformer_lm"}}, "architecture: transformer_lm"),
        ({"model": {"architecture": "custom", "encoder": {"encoder_type": "cnn"}}}, "encoder_type: cnn"),
        ({"model": {"decoder": {"num_experts": 4}}}, "num_experts: 4"),
        ({"model": {"decoder": {"heads": 4}}}, "heads: 2 in the encoder and 4 in the decoder"),
        ({"model": {"head_dim": 32}}, "head_dim: 32"),
        ({"model": {"mlp_activation_fn": "gelu-tanh"}}, "mlp_activation_fn: gelu-tanh"),
        ({"model": {"parallel_residual": True}}, "parallel_residual: true without shared_layer_norm"),
        ({"model": {"rope_config": {"scaling_type": "llama3"}}}, "scaling_type: llama3"),
        ({"model": {"encoder": {"from_next_year": 2}}}, "from_next_year: 2 (an option that we do not know)"),
        (
            {"model": {"position_encoding_type": "Relative", "n_positions": 4}},
            "position_encoding_type: Relative from before Eole 0.4.4",
        ),
        ({"transforms": ["huggingface_tokenize"]}, "transforms: huggingface_tokenize"),
        ({"inference": {"optional_eos": ["w3"]}}, "optional_eos"),
    ],
)
def test_what_only_eole_computes_is_refused_by_name(changes, cause, transformer, refused):
    edit_config(transformer, **changes)
    refused(transformer, transformer, cause, "`eole serve`", "`onmt_postens select`")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (without("linear_in.weight"), "decoder.attn.linear_in.weight is missing"),
        (lambda weights: weights | {"decoder.gain": np.ones(1)}, "no place for decoder.gain"),
        (lambda weights: weights | {"generator.bias": np.ones(50)}, "generator.bias has the shape [50]"),
        (lambda weights: {"decoder.attn.linear_in.lora_A": np.ones(1)}, "lora_layers"),
    ],
)
def test_every_weight_is_accounted_for(change, cause, lstm, refused):
    edit_weights(lstm, change)
    refused(lstm, lstm, cause)


@pytest.mark.parametrize("name", ["config.json", "vocab.json", WEIGHTS])
def test_a_cut_off_or_missing_file_is_named(name, lstm, refused):
    content = (lstm / name).read_bytes()
    (lstm / name).write_bytes(content[: len(content) // 2])
    refused(lstm, lstm / name, "cut off")
    (lstm / name).unlink()
    refused(lstm, lstm, name)


def test_other_folders_are_told_apart(lstm, refused):
    refused(lstm.parent, f"such as {lstm}")
    (lstm / "config.json").write_text('{"architectures": ["T5Model"]}')
    refused(lstm, "Hugging Face")
