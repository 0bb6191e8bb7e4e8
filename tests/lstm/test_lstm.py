"""Our LSTM decoder, against the patched translator."""

import statistics
import subprocess
import sys

import pytest
import torch

from onmt_postens.lstm.output import best_columns
from onmt_postens.lstm.products import Int8Product, int8_works
from onmt_postens.lstm.shortlist import COMMON_WORDS, Shortlist
from onmt_postens.members.lineup import separate_members
from onmt_postens.search.settings import DecodeSettings
from tests.helpers import SOURCES, assert_refused, random_lines, write
from tests.models import TRANSFORMER, edited, widened

STRUCTURES = [
    {"encoder_type": encoder, "layers": layers, "input_feed": feed, "global_attention": attention}
    for encoder in ("rnn", "brnn")
    for layers in (1, 3)
    for feed in (0, 1)
    for attention in ("dot", "general")
] + [{"word_vec_size": 10, "hidden_size": 24}, {"share_embeddings": True, "share_decoder_embeddings": True}]
SEARCHES = [
    "-length_penalty none -max_length_ratio 0 -max_length 20 -replace_unk",
    "-length_penalty avg -n_best 3 -min_length 2 -ban_unk_token",
    "-length_penalty wu -alpha 0.7 -beam_size 4 -n_best 4 -min_length 4 -replace_unk",
    "-beam_size 1",
    "-length_penalty avg -alpha 2 -beam_size 9 -n_best 2 -max_length 6",
]
LARGE_VOCABULARY = tuple(f"{number:05}x" for number in range(2600))


def texts_and_scores(lines):
    texts, scores = zip(*(line.split("\t") for line in lines), strict=True)
    return texts, list(map(float, scores))


def assert_engines_agree(translate, models, *flags):
    texts, scores = texts_and_scores(translate(models, "-with_score", *flags))
    assert "the LSTM decoder, exact" in translate.result.err
    theirs = texts_and_scores(translate(models, "-with_score", *flags, "--engine", "host"))
    assert "the patched translator" in translate.result.err
    assert (texts, scores) == (theirs[0], pytest.approx(theirs[1], abs=2e-3))
    return list(texts)


@pytest.mark.parametrize("structure", STRUCTURES, ids=lambda each: "-".join(map(str, each.values())))
def test_every_structure_gives_the_patched_translators_output(model, translate, structure):
    texts = [assert_engines_agree(translate, model(**structure), *flags.split()) for flags in SEARCHES]
    assert len(set(sum(texts, []))) > len(SOURCES)


@pytest.mark.parametrize("rule", [["--runtime_ensemble", "EnsSum"], ["--runtime_ensemble", "EnsMul"], []])
@pytest.mark.parametrize("flags", SEARCHES[:3])
def test_ensembles_give_the_patched_translators_output(model, translate, rule, flags):
    models = [model(1), model(2, layers=2, encoder_type="rnn"), model(3, hidden_size=24, input_feed=0)]
    assert_engines_agree(translate, models, *rule, *flags.split())


@pytest.mark.parametrize(
    ("options", "flags", "reason"),
    [
        ({"rnn_type": "GRU"}, [], "rnn_type: GRU"),
        ({"global_attention": "mlp"}, [], "global_attention: mlp"),
        ({"bridge": True}, [], "bridge"),
        (TRANSFORMER, [], "encoder_type: transformer"),
        ({}, ["-block_ngram_repeat", "2"], "-block_ngram_repeat"),
    ],
)
def test_the_log_says_why_the_patched_translator_ran(model, translate, options, flags, reason):
    translate(model(**options), *flags, lines=SOURCES[:2])
    assert f"the patched translator ({reason}" in translate.result.err


def test_the_host_is_not_imported(trio, tmp_path):
    script = (
        "import sys; from onmt_postens.cli.main import run; print(run(sys.argv[1:]), 'onmt' in sys.modules)"
    )
    flags = ["-src", write(tmp_path / "in", SOURCES), "-output", tmp_path / "out", "--workers", "1"]
    command = [sys.executable, "-c", script, "translate", "-model", *trio, *flags, "--post_ensemble"]
    assert subprocess.check_output(command, text=True) == "0 False\n"


@pytest.mark.parametrize(("width", "bound"), [(16, 1e-5), (256, 0.02)])
def test_a_fast_line_does_not_depend_on_its_batch(model, translate, width, bound):
    """A float32 product's last bit depends on its number of rows: 5e-7 in these scores.

    At 256 that can, rarely, put an int8 input on the next level. The line's score then moves by less
    than int8's whole error, which is about 0.01 here, and the other lines' scores stay.
    """
    wide, lines = model(words=LARGE_VOCABULARY, hidden_size=width), random_lines(40, 1, LARGE_VOCABULARY)
    flags = ["--speed", "fast", "-max_length", 3, "-with_score"]
    texts, scores = texts_and_scores(translate(wide, *flags, lines=lines))
    alone = texts_and_scores(translate(wide, *flags, "-batch_size", 1, lines=lines[::-1])[::-1])
    assert texts == alone[0]
    shifts = [abs(one - other) for one, other in zip(scores, alone[1], strict=True)]
    assert max(shifts) < bound
    assert statistics.median(shifts) < 1e-6
    assert len(set(scores)) == 40


def test_int8_runs_on_a_wide_model_and_mostly_keeps_its_text(model, translate, tmp_path):
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("this processor has no int8 product, so fast uses float32")
    if not hasattr(torch.ops.onednn, "qlinear_pointwise"):
        pytest.skip("this torch has no int8 product, so fast uses float32")
    # The short list holds this whole vocabulary, so int8 is all that tells fast from exact.
    wide, lines = widened(model(), tmp_path / "wide.pt", 256 // 16), random_lines(200, 1)
    exact, fast = (
        zip(*texts_and_scores(translate(wide, "-with_score", "--speed", speed, lines=lines)), strict=True)
        for speed in ("exact", "fast")
    )
    kept = [(a[0], abs(a[1] - b[1])) for a, b in zip(exact, fast, strict=True) if a[0] == b[0]]
    # So weak a model has many close calls: five seeds kept 148 to 171 texts, with a median shift of 0.004.
    assert len({text for text, _ in kept}) >= 110
    shifts = [shift for _, shift in kept]
    assert max(shifts) < 0.05
    assert 1e-4 < statistics.median(shifts) < 0.008  # float32 would stay below 1e-5


def test_fast_writes_only_common_words_and_the_lines_own(model, translate, tmp_path):
    liked = LARGE_VOCABULARY[2500]

    def favour(content):
        content["generator"]["bias"][content["vocab"]["tgt"].index(liked)] = 30

    path = edited(model(words=LARGE_VOCABULARY), tmp_path / "a.pt", favour)
    lines = [f"00001x {liked}", "00001x 02500yz", "00001x 00002x"]
    assert translate(path, "-max_length", 1, lines=lines) == [liked] * 3
    fast = translate(path, "-max_length", 1, "--speed", "fast", lines=lines)
    assert fast[:2] == [liked] * 2
    assert fast[2] != liked


def test_another_language_keeps_its_whole_vocabulary():
    assert len(Shortlist(LARGE_VOCABULARY, set(LARGE_VOCABULARY), [0]).common) == COMMON_WORDS
    assert len(Shortlist(LARGE_VOCABULARY, {"other"}, [0]).common) == len(LARGE_VOCABULARY)


def dictionary_model(path, target, translate):
    """Without context, it writes the word `translate(id)` for a one-word line. Both sides share the words."""

    def rewire(content):
        model, size = content["model"], len(content["vocab"]["tgt"])
        for weight in (*model.values(), *content["generator"].values()):
            weight.zero_()
        codes = torch.randn(size, 64, generator=torch.Generator().manual_seed(0)).sign()
        model["encoder.embeddings.make_embedding.emb_luts.0.weight"][:] = codes
        # The gates are input, forget, candidate and output: the state is the last word's code.
        model["encoder.rnn.bias_ih_l0"][:] = torch.tensor([9.0, -9, 0, 9]).repeat_interleave(64)
        model["encoder.rnn.weight_ih_l0"][128:192] = 3 * torch.eye(64)
        model["decoder.attn.linear_out.weight"][:, :64] = 3 * torch.eye(64)
        content["generator"]["weight"][list(map(translate, range(size)))] = codes

    return edited(path, target, rewire)


@pytest.mark.parametrize(("shift", "keeps_list"), [(0, True), (1300, False)], ids=["copies", "translates"])
def test_the_short_list_is_only_for_models_that_copy(model, translate, tmp_path, shift, keeps_list):
    shape = {"hidden_size": 64, "word_vec_size": 64, "encoder_type": "rnn"}
    path = dictionary_model(
        model(words=LARGE_VOCABULARY, **shape),
        tmp_path / "a.pt",
        lambda word: word if word < 6 else 6 + (word - 6 + shift) % 2598,
    )
    flags = ["--speed", "fast", "-max_length", 1, "--candidates_dir", tmp_path / "saved"]
    expected = [LARGE_VOCABULARY[number + shift] for number in (900, 1100, 1250)]
    assert translate(path, *flags, lines=["00900x", "01100x", "01250x"]) == expected
    assert ("keeps them all" in translate.result.err) != keeps_list
    (spec,) = separate_members([path], DecodeSettings(speed="fast"))
    assert ("drops_short_list" in spec.fingerprint(str).settings) != keeps_list


def test_int8_is_close_and_treats_each_row_alone():
    if not int8_works():
        pytest.skip("this torch or processor has no int8 product, so fast uses float32")
    torch.manual_seed(0)
    weight, bias, rows = torch.randn(96, 300), torch.randn(96), torch.rand(50, 300) * 2 - 1
    rows[0] = weight[0].sign()  # the largest sum that there can be
    product = Int8Product(weight, bias)
    torch.testing.assert_close(product(rows), rows @ weight.T + bias, atol=1.0, rtol=0.01)
    torch.testing.assert_close(product(rows[7:8]), product(rows)[7:8])


@pytest.mark.parametrize("columns", [64, 4000, 16384])
def test_the_quick_top_k_is_torchs(columns):
    scores = torch.randn(7, columns, generator=torch.Generator().manual_seed(columns))
    scores[0, :5] += 9  # all in one group
    torch.testing.assert_close(tuple(best_columns(scores, 5)), tuple(scores.topk(5)))


@pytest.mark.parametrize("engine", ["auto", "host"])
def test_a_diverged_model_is_named(model, tmp_path, command, engine):
    path = edited(model(), tmp_path / "nan.pt", lambda content: content["generator"]["bias"].fill_(torch.nan))
    flags = ["-src", write(tmp_path / "in", SOURCES), "-output", tmp_path / "out", "--engine", engine]
    assert_refused(command("translate", "-model", path, *flags), "member nan", "NaN")
