"""The screens that spare a large vocabulary most of its output layer."""

import pytest
import torch

from onmt_postens.decoder.output import Layer
from onmt_postens.decoder.products import float_product, int8_works
from onmt_postens.decoder.screen import ScreenedOutput
from tests.decoder.parity import SEARCHES, assert_engines_agree, texts_and_scores
from tests.helpers import assert_refused, random_lines, write
from tests.models import TRANSFORMER, edited

WORDS = tuple(f"{number:05}x" for number in range(9000))
LINES = random_lines(12, 1, WORDS)


@pytest.fixture
def foreign(model, tmp_path):
    """`foreign(**options)` has no source word among its target words, and firm opinions."""

    def change(content):
        content["vocab"]["tgt"] = [word.replace("x", "y") for word in content["vocab"]["tgt"]]
        content["generator"]["weight"] *= 4
        content["generator"]["bias"][2:] /= 10

    return lambda seed=1, **options: edited(
        model(seed, words=WORDS, **options), tmp_path / f"{seed}.pt", change
    )


@pytest.fixture
def screens(monkeypatch):
    """The screened outputs that were made."""
    made = []

    def recorded(*arguments):
        made.append(ScreenedOutput(*arguments))
        return made[-1]

    monkeypatch.setattr("onmt_postens.decoder.loading.ScreenedOutput", recorded)
    return made


def test_exact_ranks_in_int8_and_still_gives_the_patched_translators_output(foreign, translate, screens):
    if not int8_works():
        pytest.skip("this torch or processor has no int8 product, so exact computes every word")
    wide = foreign(hidden_size=256)
    texts = []
    for flags in SEARCHES:
        texts += assert_engines_agree(
            translate, "the LSTM decoder, exact", wide, *flags.split(), "-max_length", 5, lines=LINES
        )
    assert len({word for text in texts for word in text.split() if word > "03000y"}) > 2
    assert len(screens) == len(SEARCHES)


@pytest.mark.parametrize("rule", [None, "EnsSum", "EnsMul"])
@pytest.mark.parametrize("options", [{}, TRANSFORMER], ids=["lstm", "transformer"])
def test_fast_finds_rare_words_that_are_not_in_the_source(foreign, translate, screens, options, rule):
    """So narrow a model loses nothing to the low rank, and its own products stay in float32."""
    if options and not rule:
        options = options | {"hidden_size": 256, "word_vec_size": 256}  # For int8.
    models = [foreign(1, **options), foreign(2)] if rule else foreign(**options)
    flags = ["-max_length", 1, "-with_score", *(["--runtime_ensemble", rule] if rule else [])]
    lines = random_lines(60, 1, WORDS)
    exact = texts_and_scores(translate(models, *flags, lines=lines))
    fast = texts_and_scores(translate(models, *flags, "--speed", "fast", lines=lines))
    assert len(screens) == (rule != "EnsSum")
    kept = [
        (word, score - other)
        for word, score, found, other in zip(*exact, *fast, strict=True)
        if word == found
    ]
    assert len(kept) >= 48
    assert sum(word > "03000y" for word, _ in kept) >= 10
    assert max(abs(shift) for _, shift in kept) < 0.4


def test_a_screened_line_does_not_depend_on_the_others(foreign, translate):
    flags = ["--speed", "fast", "-max_length", 4, "-with_score"]
    texts, scores = texts_and_scores(translate(foreign(), *flags, lines=LINES))
    assert texts_and_scores(translate(foreign(), *flags, lines=LINES[3:4])) == (
        texts[3:4],
        pytest.approx(scores[3:4], abs=1e-3),
    )


def test_int8_keeps_the_softmax_where_the_rare_words_share_a_direction():
    """They do in a trained model. An input's rounding error along it would move them all at once."""
    if not int8_works():
        pytest.skip("this torch or processor has no int8 product, so exact computes every word")
    torch.manual_seed(0)
    weight = torch.randn(9000, 256) / 16 + torch.randn(9000, 1) * torch.randn(256) / 4
    bias, states = torch.randn(9000), torch.randn(1, 100, 256).tanh()
    output = ScreenedOutput([Layer(weight[None], bias[None])], [0], 5, float_product)
    (logits,) = output.logits([states], None)
    assert (logits.logsumexp(2) - (states @ weight.T + bias).logsumexp(2)).abs().mean() < 5e-4


def test_the_low_rank_follows_the_states_and_not_the_weights():
    """The states vary in 40 of 256 directions, in which the weights are no larger than in the others."""
    torch.manual_seed(0)
    weight, bias = torch.randn(9000, 256) / 4, torch.randn(9000)
    states = torch.randn(1100, 40) @ torch.randn(40, 256) / 12 + torch.randn(256) / 2
    output = ScreenedOutput([Layer(weight[None], bias[None])], [0], 5, float_product, [states[100:]])
    (logits,) = output.logits([states[None, :100]], None)
    log_probs = logits.log_softmax(2).index_fill(2, torch.tensor(output.unwritten), -torch.inf)
    found, right = log_probs.topk(5), (states[:100] @ weight.T + bias).log_softmax(1).topk(5)
    assert torch.equal(output.words(found.indices)[0], right.indices)
    assert (found.values[0] - right.values).abs().mean() < 0.1


@pytest.mark.parametrize("speed", ["exact", "fast"])
@pytest.mark.parametrize("name", ["weight", "bias"])
def test_a_nan_among_the_rare_words_is_named(foreign, command, tmp_path, speed, name):
    path = edited(
        foreign(hidden_size=256),
        tmp_path / "nan.pt",
        lambda content: content["generator"][name][8000].fill_(torch.nan),
    )
    flags = ["-src", write(tmp_path / "in", LINES), "-output", tmp_path / "out", "--speed", speed]
    assert_refused(command("translate", "-model", path, *flags), "member nan", "NaN")
