"""The learned models' arithmetic, against the same written out plainly."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from onmt_postens import Candidate
from onmt_postens.scorers.rouge import F, Rouge
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.fusible import LikelyReference
from onmt_postens.selection.fusion.splices import LEARNED_BIGRAM_WEIGHT, ExpectedRouge, splices
from onmt_postens.selection.learned.contest import Contest
from onmt_postens.selection.learned.cross_validation import choose, folds_of, mean_gain
from onmt_postens.selection.learned.evidence import Evidence
from onmt_postens.selection.learned.examples import Examples
from onmt_postens.selection.learned.families import BEST_MEMBER, FAMILIES
from onmt_postens.selection.learned.forecast import Forecast
from onmt_postens.selection.learned.lexicon import count_documents, digest
from onmt_postens.selection.learned.lines import Lines
from onmt_postens.selection.learned.logistic import fit_logistic
from onmt_postens.selection.learned.model import Judgement
from tests.helpers import WORDS, random_lines

#: Few words, so that texts repeat them.
LINES = [random_lines(6, seed, WORDS[:6]) for seed in range(20)]
TEXTS, LAST = [line[:-1] for line in LINES], [line[-1] for line in LINES]


def evidence(lines, sources=None):
    batch = Batch([list(map(Candidate, line)) for line in lines])
    places, members = np.arange(len(batch.texts)), len(lines[0])
    return Evidence(
        batch.candidates,
        places,
        Lines(batch.line_of),
        places % members,
        np.ones(len(places)),
        sources,
        members,
    )


def examples(lines, labels, documents, references=(), fold=0):
    seen, documents = evidence(lines), np.array(documents)
    contest = Contest(Batch(lines), 0 * seen.positions, seen.positions)
    return Examples(seen, np.ravel(labels), contest, fold, documents, documents, references)


def ngrams(items, order):
    return Counter(zip(*(items[start:] for start in range(order)), strict=False))


def test_precision_and_recall_are_the_means_over_all_pairs_of_a_line():
    seen = evidence(TEXTS, LAST)
    votes = np.random.default_rng(0).random(len(seen.texts))
    for holdings, counts in (
        (seen.words[0], [ngrams(text.split(), 1) for text in seen.texts]),
        (seen.words[1], [ngrams(text.split(), 2) for text in seen.texts]),
        (seen.characters, [ngrams(f" {text} ", 4) for text in seen.texts]),
    ):
        hits = np.array([[(ours & theirs).total() for theirs in counts] for ours in counts])
        hits *= seen.text_lines == seen.text_lines[:, None]
        totals = np.array([each.total() for each in counts])
        assert holdings.precision(votes) == pytest.approx(hits / totals[:, None] @ votes)
        assert holdings.recall(votes) == pytest.approx(hits / totals @ votes)


def test_places_in_the_texts_and_in_the_source():
    def places(text, wanted):
        words = text.split()
        return [start for start in range(len(words)) if words[start : start + len(wanted)] == wanted]

    seen = evidence(TEXTS, LAST)
    for words in seen.words:
        spellings = words.spellings()
        for row, column, start in zip(words.rows, words.columns, words.starts, strict=True):
            wanted, repeats = spellings[column].split(), words.repeats[column]
            assert places(seen.texts[row], wanted)[repeats] == start
            in_source = places(LAST[seen.text_lines[row]], wanted)[repeats:]
            assert words.in_source[column] == bool(in_source)
            assert words.source_starts[column] == [*in_source, 0][0]


def test_a_certain_forecast_gives_the_true_rouge():
    labelled = examples(TEXTS, np.zeros((20, 5)), range(20), [[each] for each in LAST])
    forecast, seen = Forecast(*labelled.reference_shares), labelled.seen
    rouge = Rouge([LAST]).score(list(itertools.chain(*TEXTS)), seen.lines.of.tolist())[:, :2, F]
    scores = forecast.expected_rouge(seen)
    assert scores == pytest.approx(100 * rouge.mean(axis=1), abs=1e-2)
    for line in seen.lines.split(seen.positions):
        for winner, other in itertools.combinations(line, 2):
            lead = sum(forecast.causes(seen, winner, other).values())
            assert lead == pytest.approx(scores[winner] - scores[other], abs=1e-9)


def test_fusion_with_a_certain_reference_climbs_its_rouge():
    for *texts, reference in LINES:
        donors = list(dict.fromkeys(tuple(text.split()) for text in texts))
        counts = ngrams(reference.split(), 1) + ngrams(reference.split(), 2)
        chances = {
            (" ".join(ngram), repeats): 1.0 for ngram, count in counts.items() for repeats in range(count)
        }
        options = [(donor, (0, len(donors[0]), 0, len(donor))) for donor in donors]
        options += [(donor, cut) for donor in donors for cut in splices(donors[0], donor)]
        built = [" ".join(donors[0][:a] + donor[c:d] + donors[0][b:]) for donor, (a, b, c, d) in options]
        rouge = Rouge([[reference]]).score(built, [0] * len(built))[:, :2, F]
        expected = np.average(rouge, axis=1, weights=[1, LEARNED_BIGRAM_WEIGHT])
        utility = ExpectedRouge(
            donors, [1] * len(donors), 1, LikelyReference(chances, len(reference.split()))
        )
        owners = np.array([donors.index(donor) for donor, _ in options])
        values = utility.of_splices(donors[0], owners, [cut for _, cut in options])
        # A splice may repeat an n-gram more often than any donor does. That has no chance, and is refused.
        assert values[: len(donors)] == pytest.approx(expected[: len(donors)], abs=1e-4)
        assert (values <= expected + 1e-4).all()


def test_logistic_regression_recovers_a_product_and_a_member():
    generator = np.random.default_rng(0)
    features, support = generator.normal([3, -1], [2, 0.5], (60_000, 2)), generator.random((60_000, 3))
    logits = 0.4 * (features[:, 0] - 3) * (features[:, 1] + 1) + 2 * (support[:, 0] - support[:, 2]) - 1
    chances = 1 / (1 + np.exp(-logits))
    model = fit_logistic(
        ["a", "b"], ["b"], features.T.copy(), support.T, (generator.random(60_000) < chances) * 1.0
    )
    assert np.abs(model.chances({"a": features[:, 0], "b": features[:, 1]}, support) - chances).mean() < 0.01


def test_a_documents_own_references_do_not_vouch_for_its_words():
    references = [["own common"]] * 3 + [["common"]] * 2
    labelled = examples([["own common"]] * 5, np.zeros(5), (0, 0, 0, 1, 2), references)
    lexicon, (counts,) = count_documents([labelled])
    assert lexicon["references"] == {digest("common"): 3}
    assert labelled.seen.words[0].spellings() == ["common", "own"] * 5
    assert counts["references"].tolist() == [2, 0] * 5 + [0] * 5


def test_no_document_is_on_both_sides_of_a_fold():
    documents = random.Random(0).choices(range(12), k=100)
    folds = folds_of(documents)
    assert len(set(folds)) == 5
    assert len(set(zip(documents, folds, strict=True))) == 12


def test_the_interval_is_students_by_line_or_by_document():
    values = np.random.default_rng(0).normal(1, 3, 30)
    expected = tuple(stats.ttest_1samp(values, 0).confidence_interval())
    assert mean_gain(values, np.arange(30))[1:] == pytest.approx(expected)
    # Ten copies of each line, in one document, add no knowledge.
    assert mean_gain(values.repeat(10), np.arange(30).repeat(10))[1:] == pytest.approx(expected)


class Lookup:
    """A model that knows the labels of the lines that it was fitted on, and guesses elsewhere."""

    def __init__(self, training, seed=0, skill=0.0):
        self.known = {id(each.seen): each.labels for each in training.parts}
        self.generator, self.skill = np.random.default_rng(seed), skill

    def judge(self, seen):
        guess = self.generator.normal(size=len(seen.candidates)) + self.skill * seen.scores["truth"]
        return Judgement(self.known.get(id(seen), guess), None)


def noise(count, seed):
    labels, parts = np.random.default_rng(seed).normal(size=(count, 6)), []
    for fold, numbers in enumerate(np.split(np.arange(count), 5)):
        parts.append(examples([LINES[0]] * len(numbers), labels[numbers], numbers, fold=fold))
        parts[-1].seen.scores["truth"] = parts[-1].labels
    return parts


def test_no_model_is_judged_on_its_own_lines(monkeypatch):
    monkeypatch.setitem(FAMILIES, "Lookup", Lookup)
    choice = choose(noise(200, 1), [BEST_MEMBER, "Lookup"])
    assert choice.family == BEST_MEMBER
    assert choice.trials["Lookup"].score < 0.3  # The best of six would be 1.27.


def test_the_forecast_allows_for_the_luck_of_the_choice(monkeypatch):
    """Of several equally weak models, the one that is kept has been lucky."""
    names = list("abcde")
    forecasts = []
    for seed in range(25):
        for name in names:
            seeds = itertools.count(1000 * seed + 10 * ord(name))
            monkeypatch.setitem(FAMILIES, name, lambda lines, seeds=seeds: Lookup(lines, next(seeds), 0.2))
        choice = choose(noise(50, seed), [BEST_MEMBER, *names])
        if choice.family != BEST_MEMBER:
            forecasts.append((choice.expected_gain.mean, choice.trials[choice.family].gain.mean))
    truth = 1.267 * 0.2 / np.sqrt(1.04)  # The mean best of six, times the guesses' correlation.
    corrected, plain = np.mean(forecasts, axis=0)
    assert abs(corrected - truth) < plain - truth - 0.02
