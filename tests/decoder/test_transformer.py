"""Transformers on CTranslate2 and on our decoder, against the patched translator."""

import re
from unittest import mock

import pytest
import torch

from onmt_postens.decoder import loading
from onmt_postens.members.checkpoint import conversion_cache
from tests.decoder.parity import SEARCHES, assert_engines_agree, texts_and_scores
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
OURS, PEER = "the Transformer decoder, exact (CTranslate2's search would differ under ", "CTranslate2, exact"
#: Each search, and the engine that can match it.
ENGINES = {
    **dict(zip(SEARCHES, [PEER, OURS, OURS, PEER, OURS], strict=True)),
    "-length_penalty none -max_length_ratio 0.3 -replace_unk": PEER,
    "-beam_size 1 -length_penalty avg -min_length 6 -ban_unk_token -max_length 8": PEER,
    "-length_penalty none -n_best 2": OURS,
    "-beam_size 12 -n_best 2 -max_length 9": OURS,  # Each hypothesis has a past of its own.
}


@pytest.mark.parametrize("structure", STRUCTURES)
def test_every_structure_gives_the_patched_translators_output(model, translate, structure):
    path, lines = model(**TRANSFORMER | STRUCTURES[structure]), SOURCES
    if structure == "no positions":
        # Unknown words then tie in attention, and rounding would decide which one -replace_unk copies.
        lines = [re.sub(r"(?<!\S)(?!w\d)\S+", "Zürich", line) for line in lines]
    texts = [
        assert_engines_agree(translate, engine, path, *flags.split(), lines=lines)
        for flags, engine in ENGINES.items()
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


def test_both_kinds_of_position_stay_with_our_decoder(model, translate, monkeypatch):
    # Releases before 3.0 trained such models.
    monkeypatch.setattr("onmt.utils.parse.ArgumentParser.validate_model_opts", lambda _: None)
    path = model(**TRANSFORMER, max_relative_positions=3)
    assert_engines_agree(translate, "relative positions, not both", path, *SEARCHES[0].split())


@pytest.mark.parametrize("rule", [["--runtime_ensemble", "EnsSum"], ["--runtime_ensemble", "EnsMul"], []])
def test_an_ensemble_with_an_lstm_gives_the_patched_translators_output(model, translate, rule):
    models = [model(**TRANSFORMER), model(2), model(**TRANSFORMER | STRUCTURES["relative"])]
    assert_engines_agree(translate, "the Transformer and LSTM decoder", models, *rule, *SEARCHES[2].split())


@pytest.mark.slow
@pytest.mark.parametrize("flags", ENGINES)
def test_a_trained_transformer_writes_the_patched_translators_lines(model, translate, flags):
    """It has learned to copy synthetic lines."""
    path = model(**TRANSFORMER | {"hidden_size": 32, "word_vec_size": 32, "layers": 2}, steps=500)
    lines = random_lines(400, 7)
    ours, theirs = (
        translate(path, *flags.split(), "--engine", each, lines=lines) for each in ("auto", "host")
    )
    assert len(set(theirs)) > 200
    assert sum(map(str.__eq__, ours, theirs)) >= 0.995 * len(theirs)


@pytest.mark.parametrize(
    ("flags", "options"),
    [*((flags, {}) for flags in SEARCHES[:3]), (SEARCHES[0], {"share_decoder_embeddings": True})],
)
def test_ctranslate2s_int8_is_close(model, translate, flags, options):
    path, lines = model(**TRANSFORMER | options), random_lines(60, 1)
    exact = texts_and_scores(translate(path, *flags.split(), "-with_score", lines=lines))
    fast = texts_and_scores(translate(path, *flags.split(), "-with_score", "--speed", "fast", lines=lines))
    assert "CTranslate2, fast (int8)" in translate.result.err
    # A line's outputs are nearly tied in this untrained model, so their order is free.
    n_best = len(exact[0]) // len(lines)
    exact_found, fast_found = (
        {(place // n_best, text) for place, text in enumerate(texts)} for texts, _ in (exact, fast)
    )
    assert len(exact_found & fast_found) > 0.6 * len(exact_found)
    assert fast[1] != pytest.approx(exact[1], abs=1e-4)


def test_ctranslate2_does_not_stop_early_under_fast(model, translate, monkeypatch):
    """With float32 weights in place of int8, only the search could tell it from a folder's."""
    write_folder = conversion_cache.write_folder
    monkeypatch.setattr(
        conversion_cache, "write_folder", lambda model, _, to: write_folder(model, "float32", to)
    )
    path, lines = model(3, **TRANSFORMER, layers=2), random_lines(100, 2)
    exact, fast = (translate(path, "--speed", speed, lines=lines) for speed in ("exact", "fast"))
    assert sum(map(str.__eq__, exact, fast)) >= 85


def test_asking_for_ctranslate2_in_vain_is_warned_of(model, translate):
    translate(model(**TRANSFORMER), "--engine", "ctranslate2")
    assert "warning: m1: the Transformer decoder" in translate.result.err
    translate(model(**TRANSFORMER), "--engine", "ctranslate2", "-length_penalty", "none")
    assert "warning: m1: " not in translate.result.err
