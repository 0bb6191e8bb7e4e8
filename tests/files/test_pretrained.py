"""A model's files never get its own code run, as a member or as a sentence model."""

import json
import shutil

import pytest
import torch

from onmt_postens import Ensemble, PostEnsembleError, select
from onmt_postens.files.pretrained import Pretrained
from tests.helpers import PROJECT, assert_refused, require_extra, write, write_systems

pytestmark = pytest.mark.slow

LINE = ["red cats sit down", "cats sit", "dogs"]
LIBRARY = "sentence_transformers.models"
DENSE = {"in_features": 4, "out_features": 4, "activation_function": "torch.nn.modules.activation.Tanh"}


@pytest.fixture
def folder(tmp_path):
    """A tiny T5, with a module beside it that leaves the file `ran` if it is imported."""
    require_extra("sentence", "sentence_transformers")
    folder = shutil.copytree(PROJECT / "tests/compatibility/eac4b42/models/t5", tmp_path / "model")
    write(folder / "own.py", [f"open({str(tmp_path / 'ran')!r}, 'w')", "class Layer: pass"])
    yield folder
    assert not (tmp_path / "ran").exists()


def change(path, **keys):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | keys))


def list_layers(folder, *later):
    kinds = [f"{LIBRARY}.Transformer", *later]
    layers = [{"name": str(at), "path": str(at or ""), "type": kind} for at, kind in enumerate(kinds)]
    (folder / "modules.json").write_text(json.dumps(layers))


def assert_no_sentence_model(command, folder, cause):
    systems = write_systems(folder.parent, a=LINE[:1], b=LINE[1:2], c=LINE[2:])
    assert_refused(command("select", *systems, "--method", "PostSent", "--sentence_model", folder), cause)
    with pytest.raises(PostEnsembleError, match=cause):
        select(LINE, "PostSent", sentence_model=folder)


def assert_no_member(command, folder, cause):
    members = write(folder.parent / "m.yaml", [f"- hf: {folder}"])
    files = ["-src", write(folder.parent / "source", LINE), "-output", folder.parent / "best"]
    assert_refused(command("translate", "--members", members, "--post_ensemble", *files), cause)
    with pytest.raises(PostEnsembleError, match=cause):
        Ensemble(members=members)


@pytest.mark.parametrize(
    ("kind", "file", "keys", "cause"),
    [
        ("own.Layer", "config.json", {}, "own.Layer"),
        ("sentence_transformers.models.Dense.torch", "config.json", {}, "Dense.torch"),
        (f"{LIBRARY}.Router", "router_config.json", {"types": {"inner": "own.Layer"}}, "own.Layer"),
        (f"{LIBRARY}.Asym", "config.json", {"types": {"inner": "own.Layer"}}, "own.Layer"),
        (f"{LIBRARY}.Dense", "config.json", {"activation_function": "own.Layer"}, "own.Layer"),
        (f"{LIBRARY}.WordEmbeddings", "wordembedding_config.json", {"tokenizer_class": "own.Layer"}, "own"),
        (f"{LIBRARY}.Transformer", "sentence_bert_config.json", {"model_args": {"variant": "x"}}, "variant"),
    ],
)
def test_a_layer_of_the_models_own_is_refused(command, folder, kind, file, keys, cause):
    list_layers(folder, kind)
    change(folder / "1" / file, **keys)
    assert_no_sentence_model(command, folder, cause)


def test_a_pickled_layer_is_refused_and_the_same_layer_as_safetensors_is_used(command, folder, monkeypatch):
    from safetensors.torch import save_file
    from sentence_transformers import SentenceTransformer

    width = json.loads((folder / "config.json").read_text())["d_model"]
    list_layers(folder, f"{LIBRARY}.Pooling", f"{LIBRARY}.Dense")
    change(folder / "1/config.json", word_embedding_dimension=width)
    change(folder / "2/config.json", **DENSE | {"in_features": width})
    weights = {"linear.weight": torch.eye(4, width), "linear.bias": torch.zeros(4)}
    torch.save(weights, folder / "2/pytorch_model.bin")
    change(folder / "2/model.safetensors.index.json", weight_map={})  # Only an encoder reads one.
    with monkeypatch.context() as patch:
        patch.setattr(torch, "__version__", "2.9.1")
        assert_no_sentence_model(command, folder, "2/pytorch_model.bin, which needs torch 2.10")
    save_file(weights, folder / "2/model.safetensors")
    vectors = SentenceTransformer(str(folder)).encode(LINE, normalize_embeddings=True)
    scores = select(LINE, "PostSent", sentence_model=folder).scores
    assert scores == pytest.approx((vectors @ vectors.T).mean(axis=1), abs=1e-5)


def test_a_config_that_turns_on_remote_code_is_never_loaded(command, folder):
    detector = {"model_type": "own", "auto_map": {"AutoConfig": "own.Layer"}}
    change(folder / "detector/config.json", **detector)
    shutil.copy(folder / "own.py", folder / "detector")
    detector["_name_or_path"] = str(folder / "detector")
    glue = {"model_type": "lightglue", "trust_remote_code": True, "keypoint_detector_config": detector}
    (folder / "config.json").write_text(json.dumps(glue))
    assert_no_member(command, folder, "is a lightglue model")
    assert_no_sentence_model(command, folder, "trust_remote_code")
    # The same behind a kind that is allowed, and behind a config for the library's version.
    wrapped = {"model_type": "encoder-decoder", "encoder": glue, "decoder": {"model_type": "bert"}}
    (folder / "config.json").write_text(json.dumps(wrapped))
    assert_no_member(command, folder, "trust_remote_code")
    change(folder / "config.4.0.0.json", **glue)
    handing_over = {"model_type": "t5", "configuration_files": ["config.4.0.0.json"]}
    (folder / "config.json").write_text(json.dumps(handing_over))
    assert_no_member(command, folder, "config.4.0.0.json sets trust_remote_code")


def test_a_repository_of_kernels_is_refused(command, folder):
    change(folder / "config.json", _attn_implementation_internal="someone/kernels")
    assert_no_member(command, folder, "someone/kernels")


@pytest.mark.parametrize("as_shard", [False, True])
def test_pickled_weights_need_torch_2_10(command, folder, monkeypatch, as_shard):
    from safetensors.torch import load_file

    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    if as_shard:
        change(folder / "model.safetensors.index.json", weight_map={"shared.weight": "pytorch_model.bin"})
    for version in ("2.6.0", "2.9.1+cpu"):
        monkeypatch.setattr(torch, "__version__", version)
        assert_no_member(command, folder, "pytorch_model.bin, which needs torch 2.10")
        assert_no_sentence_model(command, folder, "pytorch_model.bin, which needs torch 2.10")
    monkeypatch.setattr(torch, "__version__", "2.10.0")
    assert Pretrained(str(folder)).require_no_code() is None
