"""The learned models' arithmetic, against the same written out plainly."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from onmt_postens import Candidate
from onmt_postens.scorers.rouge import F, Rouge
from onmt_postens.selection.fusible import LikelyReference
from onmt_postens.selection.fusion.splices import LEARNED_BIGRAM_WEIGHT, ExpectedRouge, splices
from onmt_postens.selection.learned.cross_validation import choose, folds_of, mean_gain
from onmt_postens.selection.learned.evidence import Evidence
from onmt_postens.selection.learned.examples import Example
from onmt_postens.selection.learned.families import BEST_MEMBER, FAMILIES
from onmt_postens.selection.learned.forecast import Forecast
from onmt_postens.selection.learned.holdings import WordHoldings, character_holdings
from onmt_postens.selection.learned.lexicon import Documents, digest
from onmt_postens.selection.learned.logistic import fit_logistic
from onmt_postens.selection.learned.model import Judgement
from tests.helpers import WORDS, random_lines

#: Few words, so that texts repeat them.
LINES = [random_lines(6, seed, WORDS[:6]) for seed in range(20)]


def evidence(texts, source=None):
    places = np.arange(len(texts))
    return Evidence(list(map(Candidate, texts)), places, places, np.ones(len(texts)), source, len(texts))


def ngrams(items, order):
    return Counter(zip(*(items[start:] for start in range(order)), strict=False))


@pytest.mark.parametrize("bigrams", [False, True])
def test_precision_and_recall_are_the_means_over_all_pairs(bigrams):
    for *texts, source in LINES:
        votes = np.random.default_rng(0).dirichlet(np.ones(len(texts)))
        for holdings, counts in (
            (WordHoldings(texts, source), [ngrams(text.split(), 1 + bigrams) for text in texts]),
            (character_holdings(texts, source), [ngrams(f" {text} ", 3 + bigrams) for text in texts]),
        ):
            hits = np.array([[(ours & theirs).total() for theirs in counts] for ours in counts])
            totals = np.array([each.total() for each in counts])
            assert holdings.precision(votes, bigrams) == pytest.approx(hits / totals[:, None] @ votes)
            assert holdings.recall(votes, bigrams) == pytest.approx(hits / totals @ votes)


def test_places_in_the_texts_and_in_the_source():
    def places(text, spelling):
        words, wanted = text.split(), spelling.split()
        return [start for start in range(len(words)) if words[start : start + len(wanted)] == wanted]

    for *texts, source in LINES:
        words = WordHoldings(texts, source)
        for row, column, start in zip(words.rows, words.columns, words.starts, strict=True):
            spelling, repeats = words.spellings[column], words.repeats[column]
            assert places(texts[row], spelling)[repeats] == start
            in_source = places(source, spelling)[repeats:]
            assert (words.in_source[column], words.source_starts[column]) == (
                bool(in_source),
                [*in_source, 0][0],
            )
            assert [words.spellings[each[column]] for each in (words.firsts, words.lasts)] == [
                spelling.split()[0],
                spelling.split()[-1],
            ]


def test_a_certain_forecast_gives_the_true_rouge():
    for *texts, reference in LINES:
        line = evidence(texts)
        forecast = Forecast(Example(line, np.zeros(5), 0, [reference]).in_references, len(reference.split()))
        rouge = Rouge([[reference]]).score(texts, [0] * 5)[:, :2, F]
        scores = forecast.expected_rouge(line)
        assert scores == pytest.approx(100 * rouge.mean(axis=1), abs=1e-2)
        for winner, other in itertools.combinations(range(5), 2):
            assert sum(forecast.causes(line, winner, other).values()) == pytest.approx(
                scores[winner] - scores[other]
            )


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
        values = utility.of_splices(donors[0], options)
        # A splice may repeat an n-gram more often than any donor does. That has no chance, and is refused.
        assert values[: len(donors)] == pytest.approx(expected[: len(donors)], abs=1e-4)
        assert (values <= expected + 1e-4).all()


def test_logistic_regression_recovers_a_product_and_a_member():
    generator = np.random.default_rng(0)
    features, support = generator.normal([3, -1], [2, 0.5], (60_000, 2)), generator.random((60_000, 3))
    logits = 0.4 * (features[:, 0] - 3) * (features[:, 1] + 1) + 2 * (support[:, 0] - support[:, 2]) - 1
    chances = 1 / (1 + np.exp(-logits))
    model = fit_logistic(["a", "b"], ["b"], features, support, (generator.random(60_000) < chances) * 1.0)
    assert np.abs(model.chances({"a": features[:, 0], "b": features[:, 1]}, support) - chances).mean() < 0.01


def test_a_documents_own_references_do_not_vouch_for_its_words():
    references = {0: "own common", 1: "common", 2: "common"}
    examples = [
        Example(evidence(["own common"]), np.zeros(1), document, [references[document]])
        for document in (0, 0, 0, 1, 2)
    ]
    documents = Documents(examples)
    assert documents.lexicon["references"] == {digest("common"): 3}
    assert examples[0].line.words.spellings == ["own", "common", "own common"]
    assert documents.counts_without_own(examples[0])["references"].tolist() == [0, 2, 0]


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
        self.known = {id(each.line): each.labels for each in training.examples}
        self.generator, self.skill = np.random.default_rng(seed), skill

    def judge(self, line):
        guess = self.generator.normal(size=len(line.candidates)) + self.skill * line.scores["truth"]
        return Judgement(self.known.get(id(line), guess), None)


def noise(count, seed):
    examples = []
    for number, labels in enumerate(np.random.default_rng(seed).normal(size=(count, 6))):
        examples.append(Example(evidence(LINES[0]), labels, number))
        examples[-1].line.scores["truth"] = labels
    return examples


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
