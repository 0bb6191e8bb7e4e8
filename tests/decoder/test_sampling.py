"""Samples that share their prefixes, against the distribution that the model and the settings define."""

import math
from collections import Counter

import pytest
import torch

from onmt_postens import Ensemble
from onmt_postens.decoder.sampling import Sampler
from onmt_postens.decoder.scorer import BatchScorer
from onmt_postens.decoder.settings import DecodeSettings
from tests.helpers import SOURCES, WORDS, require_extra
from tests.hugging_face_models import END, Library, write_model
from tests.models import TRANSFORMER, forced
from tests.pretend_gpu import pretend_gpu

LINE, STEPS, DRAWS = "w1 w0 w1", 3, 1000
#: Pearson's statistic, as standard deviations above its mean, that fair samples stay within.
FAIR = 4
KINDS = {"lstm": {}, "transformer": TRANSFORMER}


def samples(model, lines, count, **options):
    with Ensemble(model, pool_size=count, workers=1, **{"seed": 1} | options) as ensemble:
        return ensemble.candidates(lines)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require_extra("hf", "transformers")
    return write_model(tmp_path_factory.mktemp("hf"), "flan-t5", words=WORDS[:3], suppress_tokens=[0, 1])


def chances(library, warpers, words=()):
    """Of every output that starts with these words, by its text and length."""
    if END in words or len(words) == STEPS:
        return {(library.text(words), len(words)): 1.0}
    scores = library.log_probs(LINE, words)[-1:].index_fill(1, torch.tensor([0, 1]), -torch.inf)
    for warper in warpers:
        scores = warper(None, scores)
    return {
        output: first * rest
        for word, first in enumerate(scores[0].softmax(0).tolist())
        if first
        for output, rest in chances(library, warpers, (*words, word)).items()
    }


def misfit(drawn, expected):
    counts = Counter((each.text, each.length) for each in drawn)
    assert counts.keys() <= expected.keys()
    common = [output for output, chance in expected.items() if chance * len(drawn) >= 5]
    groups = [[output] for output in common] + [rare for rare in [expected.keys() - common] if rare]
    pairs = [
        (sum(counts[each] for each in group), len(drawn) * sum(map(expected.get, group))) for group in groups
    ]
    freedom = len(pairs) - 1
    assert freedom > 5
    return (sum((seen - due) ** 2 / due for seen, due in pairs) - freedom) / math.sqrt(2 * freedom)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "warpers"),
    [
        ({"random_sampling_topk": -1}, {}),
        ({"epsilon_cutoff": 0.08}, {"Epsilon": 0.08}),
        ({"random_sampling_topp": 0.8, "random_sampling_temp": 1.7}, {"Temperature": 1.7, "TopP": 0.8}),
        (
            {"random_sampling_topk": 4, "random_sampling_topp": 0.93, "epsilon_cutoff": 0.1},
            {"TopK": 4, "TopP": 0.93, "Epsilon": 0.1},
        ),
    ],
)
def test_samples_have_the_models_own_distribution(folder, options, warpers):
    import transformers

    warpers = [getattr(transformers, f"{name}LogitsWarper")(value) for name, value in warpers.items()]
    (drawn,) = samples(folder, [LINE], DRAWS, max_length=STEPS, **options)
    assert len(drawn) == DRAWS
    assert misfit(drawn, chances(Library(folder), warpers)) < FAIR


@pytest.mark.slow
@pytest.mark.parametrize("bias", ["toward likely words", "no split after the first step"])
def test_a_biased_split_fails_that_test(folder, monkeypatch, bias):
    fair = Sampler.draw

    def biased(self, log_probs, lines, unwritten):
        if bias == "toward likely words":
            return fair(self, 1.3 * log_probs, lines, unwritten)
        columns = fair(self, log_probs, lines, unwritten)
        return columns if len(lines) == 1 else columns[..., :1].expand_as(columns)

    monkeypatch.setattr(Sampler, "draw", biased)
    (drawn,) = samples(folder, [LINE], DRAWS, max_length=STEPS, random_sampling_topk=-1)
    assert misfit(drawn, chances(Library(folder), [])) > FAIR


@pytest.mark.slow
def test_a_prefix_is_computed_once(folder, monkeypatch):
    rows, step = [], BatchScorer.step
    monkeypatch.setattr(
        BatchScorer, "step", lambda self, beams: rows.append(int(beams.alive.sum())) or step(self, beams)
    )
    (drawn,) = samples(folder, [LINE], 100, max_length=STEPS, random_sampling_topk=-1)
    assert rows == [
        len({tuple(each.text.split()[:at]) for each in drawn if each.length > at}) for at in range(STEPS)
    ]


def test_a_wide_nucleus_is_found_whole():
    """Its 1,500 words are more than the first two looks find."""
    odds = torch.ones(1, 2, 2048)
    odds[0, 0, :1500], odds[0, 1, 0] = 1000 + torch.arange(1500) / 10, 1e7
    top_p = float((odds[0, 0, :1500].sum() - 500) / odds[0, 0].sum())
    settings = DecodeSettings(beam_size=10_000, host_options={"random_sampling_topp": top_p})
    wide, narrow = Sampler(settings, [0], True).draw(odds.log(), torch.zeros(2, dtype=torch.long), ())[0]
    assert (int(wide.max()), int(narrow.max())) == (1499, 0) and len(wide.unique()) > 1490


@pytest.mark.parametrize("count", [4, 16], ids=["a past for each line", "for each row"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_checkpoints_samples_have_its_log_probabilities_and_depend_on_no_other_line(model, kind, count):
    path, options = model(**KINDS[kind]), {"epsilon_cutoff": 0.01, "max_length": 9, "ban_unk_token": True}

    def texts(lines, **others):
        return [[each.text for each in line] for line in samples(path, lines, count, **options | others)]

    first = texts(SOURCES)
    assert texts(SOURCES[::-2], batch_size=2) == first[::-2] != texts(SOURCES[::-2], seed=2)
    with pretend_gpu():
        assert texts(SOURCES, devices=[0]) == first
    finished = [each for each in samples(path, SOURCES[:1], count, **options)[0] if not each.finish_reason]
    assert finished and all(each.sampled for each in finished)
    for each in finished[:4]:
        assert each.log_prob == pytest.approx(forced(path, SOURCES[0], each.text)[0], abs=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"epsilon_cutoff": 0.06},
        {"random_sampling_topk": 4, "random_sampling_topp": 0.5, "random_sampling_temp": 3},
    ],
)
def test_a_checkpoint_draws_from_the_words_that_the_host_does(model, options):
    ours, hosts = (
        {each.text for each in samples(model(), SOURCES[:1], 300, max_length=1, engine=engine, **options)[0]}
        for engine in ("auto", "host")
    )
    assert ours == hosts and 1 < len(ours) < 10
