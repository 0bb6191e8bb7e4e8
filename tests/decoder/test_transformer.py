"""Transformers on our decoder, against the patched translator."""

import re
from unittest import mock

import pytest
import torch

from onmt_postens.decoder import loading
from tests.decoder.parity import SEARCHES, assert_engines_agree
from tests.helpers import SOURCES, random_lines
from tests.models import TRANSFORMER

STRUCTURES = {
    "plain": {},
    "deep": {"enc_layers": 3, "dec_layers": 2, "layers": -1, "heads": 4},
    "biases, gelu": {
        "add_qkvbias": True,
        "add_ffnbias": True,
        "pos_ffn_activation_fn": "gelu",
        "norm_eps": 0.01,
    },
    "relative": {"position_encoding": False, "max_relative_positions": 3, "layers": 2},
    "no positions": {"position_encoding": False},
    "tied": {"share_embeddings": True, "share_decoder_embeddings": True},
    "sine, then cosine": {"position_encoding_type": "SinusoidalConcat"},
}
OURS = "the Transformer decoder, exact"
MORE_SEARCHES = [
    *SEARCHES,
    "-length_penalty none -max_length_ratio 0.3 -replace_unk",
    "-beam_size 1 -length_penalty avg -min_length 6 -ban_unk_token -max_length 8",
    "-beam_size 12 -n_best 2 -max_length 9",  # Each hypothesis has a past of its own.
]


@pytest.mark.parametrize("structure", STRUCTURES)
def test_every_structure_gives_the_patched_translators_output(model, translate, structure):
    path, lines = model(**TRANSFORMER | STRUCTURES[structure]), SOURCES
    if structure == "no positions":
        # Unknown words then tie in attention, and rounding would decide which one -replace_unk copies.
        lines = [re.sub(r"(?<!\S)(?!w\d)\S+", "Zürich", line) for line in lines]
    texts = [
        assert_engines_agree(translate, OURS, path, *flags.split(), lines=lines) for flags in MORE_SEARCHES
    ]
    assert len(set(sum(texts, []))) > len(SOURCES)


@pytest.mark.parametrize("flags", [SEARCHES[0], SEARCHES[1], f"{SEARCHES[3]} -max_length {2**64}"])
def test_marks_in_a_source_are_words_like_any_other(model, translate, flags):
    lines = ["</s>", "<s>", "<s> </s>", "<unk>", "strange", "<blank> w1 </s> w2"]
    assert_engines_agree(translate, ", exact", model(**TRANSFORMER), *flags.split(), lines=lines)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize("rule", [None, "EnsSum", "EnsMul"])
def test_onednns_products_give_the_patched_translators_output(model, translate, monkeypatch, rule):
    made = mock.Mock(wraps=loading.onednn_product)
    monkeypatch.setattr(loading, "onednn_product", made)
    blockwise = mock.Mock(wraps=loading.BlockwiseOutput)
    monkeypatch.setattr(loading, "BlockwiseOutput", blockwise)
    monkeypatch.setattr(loading, "onednn_is_faster", lambda: True)
    monkeypatch.setattr(loading, "suits_int8", lambda _: True)
    monkeypatch.setattr(loading, "_ONEDNN_FROM_WEIGHTS", 0)
    monkeypatch.setattr("onmt_postens.decoder.output._BLOCK_WORDS", 7)
    monkeypatch.setattr("onmt_postens.decoder.products._MOST_ROWS", 20)
    models = [model(**TRANSFORMER | STRUCTURES["biases, gelu"]), model(**TRANSFORMER)][: 2 if rule else 1]
    for search in (SEARCHES[1], SEARCHES[2], SEARCHES[4]):
        flags = [*search.split(), *(["--runtime_ensemble", rule] if rule else [])]
        assert_engines_agree(translate, "the Transformer decoder", models, *flags)
    assert made.called and blockwise.called


def test_both_kinds_of_position_at_once(model, translate, monkeypatch):
    # Releases before 3.0 trained such models.
    monkeypatch.setattr("onmt.utils.parse.ArgumentParser.validate_model_opts", lambda _: None)
    path = model(**TRANSFORMER, max_relative_positions=3)
    assert_engines_agree(translate, OURS, path, *SEARCHES[0].split())


@pytest.mark.parametrize("rule", [["--runtime_ensemble", "EnsSum"], ["--runtime_ensemble", "EnsMul"], []])
def test_an_ensemble_with_an_lstm_gives_the_patched_translators_output(model, translate, rule):
    models = [model(**TRANSFORMER), model(2), model(**TRANSFORMER | STRUCTURES["relative"])]
    assert_engines_agree(translate, "the Transformer and LSTM decoder", models, *rule, *SEARCHES[2].split())


@pytest.mark.slow
@pytest.mark.parametrize("flags", MORE_SEARCHES)
def test_a_trained_transformer_writes_the_patched_translators_lines(model, translate, flags):
    """It has learned to copy synthetic lines."""
    path = model(**TRANSFORMER | {"hidden_size": 32, "word_vec_size": 32, "layers": 2}, steps=500)
    lines = random_lines(400, 7)
    ours, theirs = (
        translate(path, *flags.split(), "--engine", each, lines=lines) for each in ("auto", "host")
    )
    assert len(set(theirs)) > 200
    assert sum(map(str.__eq__, ours, theirs)) >= 0.995 * len(theirs)
