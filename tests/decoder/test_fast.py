"""`--speed fast` on a CPU: int8, and the short list."""

import statistics

import pytest
import torch

from onmt_postens.decoder.output import best_columns
from onmt_postens.decoder.products import int8_product, int8_works, scaled_int8_product
from onmt_postens.decoder.shortlist import COMMON_WORDS, Shortlist
from tests.decoder.parity import texts_and_scores
from tests.helpers import random_lines
from tests.models import edited, widened

LARGE_VOCABULARY = tuple(f"{number:05}x" for number in range(2600))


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


def test_int8_is_close_and_treats_each_row_alone():
    if not int8_works():
        pytest.skip("this torch or processor has no int8 product, so fast uses float32")
    torch.manual_seed(0)
    weight, bias, rows = torch.randn(96, 300), torch.randn(96), torch.rand(50, 300) * 2 - 1
    rows[0] = weight[0].sign()  # the largest sum that there can be
    product = int8_product(weight[None], bias[None])
    torch.testing.assert_close(product(rows[None])[0], rows @ weight.T + bias, atol=1.0, rtol=0.01)
    torch.testing.assert_close(product(rows[None, 7:8]), product(rows[None])[:, 7:8])


@pytest.mark.parametrize("columns", [64, 4000, 16384])
def test_the_quick_top_k_is_torchs(columns):
    scores = torch.randn(7, columns, generator=torch.Generator().manual_seed(columns))
    scores[0, :5] += 9  # all in one group
    torch.testing.assert_close(tuple(best_columns(scores, 5)), tuple(scores.topk(5)))


@pytest.mark.parametrize("has_bias", [False, True])
def test_scaled_int8_is_as_close_for_a_small_row_as_for_a_large_one(has_bias):
    if not int8_works():
        pytest.skip("this torch or processor has no int8 product, so fast uses float32")
    torch.manual_seed(0)
    weight, bias, sizes = torch.randn(96, 300), torch.randn(96), torch.logspace(-3, 3, 50)[:, None]
    rows = torch.cat([torch.randn(50, 300) * sizes, torch.zeros(1, 300)])
    product = scaled_int8_product(weight[None], bias[None] if has_bias else None)
    errors = product(rows[None])[0] - (rows @ weight.T + has_bias * bias)
    assert (errors[:50] / sizes).abs().max() < 1.5  # The products are about 17 times the rows' size.
    assert not errors[50].any()
    assert torch.equal(product(rows[None, 7:8]), product(rows[None])[:, 7:8])


def test_a_line_may_bring_more_words_than_there_is_room_for(model, translate, tmp_path):
    liked = LARGE_VOCABULARY[2599]

    def favour(content):
        content["generator"]["bias"][content["vocab"]["tgt"].index(liked)] = 30

    path = edited(model(words=LARGE_VOCABULARY), tmp_path / "a.pt", favour)
    lines = [" ".join(LARGE_VOCABULARY[2300:]), liked]
    assert translate(path, "-max_length", 1, "--speed", "fast", lines=lines) == [liked] * 2
