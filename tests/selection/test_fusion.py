import itertools
import random
import re
from collections import Counter

import numpy as np
import pytest

from onmt_postens import select, select_many
from onmt_postens.scorers.rouge import F, Rouge
from onmt_postens.selection.fusion.guards import allowed
from onmt_postens.selection.fusion.search import MOST_WORDS
from onmt_postens.selection.fusion.splices import BIGRAM_WEIGHT, ExpectedRouge, splices
from tests.helpers import random_lines, read

VOCABULARY = "police arrest arrests man in paris u.s. , after raid not no 3 12 two rain the of".split()


def synthetic_lines(count):
    generator = random.Random(3)
    for _ in range(count):
        core = generator.choices(VOCABULARY, k=8)
        edits = [lambda word: [word]] * 6 + [
            lambda word: [],
            lambda word: [word, generator.choice(VOCABULARY)],
        ]
        yield [" ".join(new for word in core for new in generator.choice(edits)(word)) for _ in range(5)]


def expected_rouge(text, line):
    first, second = Rouge([line]).score([text] * len(line))[:, :2, F].mean(axis=0)
    return (first + BIGRAM_WEIGHT * second) / (1 + BIGRAM_WEIGHT)


def test_pieces_join_into_what_most_members_meant():
    line = [
        "french police arrest suspect",
        "police arrest suspect in paris",
        "french officers hold man in paris",
    ]
    selection = select(line, fuse=True)
    assert selection.text == "french police arrest suspect in paris"
    assert selection.fused
    assert set(selection.pieces) <= {0, 1, 2}
    assert not select(line).fused


def test_the_utility_is_rouge_written_out():
    # Some words have no term and some several, and the long texts do not share one table of counts.
    odd = [random_lines(4, seed, ["a", "b", "c", ",", "--", "a-b", "b.c.a"]) for seed in range(10)]
    long = [" ".join(random_lines(25, seed)) for seed in range(5)]
    for line in [*synthetic_lines(15), *odd, [", --", "a ,", "-- b"], long]:
        texts = list(dict.fromkeys(tuple(text.split()) for text in line))
        current = texts[0]
        options = [(donor, cut) for donor, text in enumerate(texts) for cut in splices(current, text)[:30]]
        built = [" ".join(current[:a] + texts[donor][c:d] + current[b:]) for donor, (a, b, c, d) in options]
        expected = [expected_rouge(text, [" ".join(words) for words in texts]) for text in built]
        donors, cuts = zip(*options, strict=True)
        values = ExpectedRouge(texts, [1] * len(texts), 1).of_splices(current, np.array(donors), cuts)
        assert values == pytest.approx(expected)


def test_what_fusion_promises():
    lines = list(synthetic_lines(400))
    results = list(zip(lines, select_many(lines, fuse=True), select_many(lines), strict=True))
    assert sum(selection.fused for _, selection, _ in results) > 40
    for line, selection, plain in results:
        assert selection.fused == (selection.text not in line)
        assert expected_rouge(selection.text, line) >= expected_rouge(plain.text, line) - 1e-9
        words = selection.text.split()
        pieces = [line[place].split() for place in selection.pieces or [selection.index]]
        for grams in (list, lambda text: list(itertools.pairwise(["^", *text, "$"]))):
            for gram, count in Counter(grams(words)).items():
                assert count <= max(grams(piece).count(gram) for piece in pieces)
        negations = [[word for word in text if word in ("not", "no")] for text in (words, *pieces)]
        assert all(found == negations[0] for found in negations)
        numbers = [[word for word in text if word in ("3", "12", "two")] for text in (words, *pieces)]
        assert numbers[0] in numbers[1:]


@pytest.mark.parametrize(
    ("current", "donor", "new"),
    [
        ("biden s son prepares bid", "bid by joe biden s son", "biden s son prepares bid by joe biden s son"),
        ("china will not devalue yuan", "china will devalue currency", "china will devalue yuan"),
        ("firm won't sell unit", "firm to sell its unit soon", "firm won't sell unit soon"),
        ("## killed in crash", "crash leaves # injured", "## killed in crash leaves # injured"),
        ("12 die in flood", "flood leaves 12 homeless in town", "12 homeless in town"),
        ("pm says `` we will win ''", "pm says we will win today", "pm says `` we will win today"),
    ],
)
def test_the_guards(current, donor, new):
    assert not allowed(*(tuple(text.split()) for text in (new, current, donor)))


@pytest.mark.parametrize(
    "marks", ["（）", "「」", "《》", "【】", "‘’", "‹›", "⟨⟩", "＂＂", "''", "〝〞", ("` ", " '")]
)
def test_no_bracket_or_quotation_mark_is_left_open(marks):
    current = tuple(f"pm says {marks[0]}we will win{marks[1]}".split())
    donor = ("pm", "says", "we", "will", "win", "today")
    assert not allowed(tuple(f"pm says {marks[0]}we will win today".split()), current, donor)
    assert allowed(("new", *current), current, ("new", *donor))


@pytest.mark.parametrize("owners", ["workers’", "workers '", "o’brien’s", "union 's"])
def test_an_apostrophe_is_no_quotation_mark(owners):
    current, donor = tuple(f"{owners} strike ends".split()), ("strike", "ends", "at", "d’arcy", "mill")
    assert allowed(current + donor[2:], current, donor)


@pytest.mark.parametrize("method", ["PostCosB", "PostChrf", "PostVmfB", "PostRouge"])
def test_a_text_that_is_not_fused_is_the_methods_own_choice(method):
    generator = random.Random(5)
    unspaced = [
        ["".join(generator.choices("甲乙丙丁戊己", k=generator.randint(3, 9))) for _ in range(4)]
        for _ in range(60)
    ]
    lines = [*synthetic_lines(100), *unspaced]
    pairs = zip(select_many(lines, method, fuse=True), select_many(lines, method), strict=True)
    unfused = [(selection, plain) for selection, plain in pairs if not selection.fused]
    assert len(unfused) > 100
    assert [selection for selection, _ in unfused] == [plain for _, plain in unfused]


def test_the_space_between_two_words_is_what_a_member_wrote_there():
    generator = random.Random(6)
    gaps = [" ", " ", "\n", "\n\n    ", "\t", "\xa0"]
    lines = [
        ["".join(generator.choice(gaps) + word for word in text.split()) for text in line]
        for line in synthetic_lines(100)
    ]

    def spaced_pairs(text):
        return set(re.findall(r"(?=(?:^|(?<=\s))(\S+\s+\S+))", f"^{text} $"))

    fused = [
        (line, each) for line, each in zip(lines, select_many(lines, fuse=True), strict=True) if each.fused
    ]
    assert len(fused) > 10
    for line, selection in fused:
        assert spaced_pairs(selection.text) <= set().union(
            *(spaced_pairs(line[at]) for at in selection.pieces)
        )


def test_what_cannot_be_fused_comes_back_untouched(caplog):
    long = [" ".join(["a"] * MOST_WORDS + [word]) for word in "xyz"]
    for line in (
        ["", "", ""],
        ["  a  b ", "", ""],
        ["...", "!", "?"],
        ["東京で雨", "東京は雨", "大阪で雨"],
        long,
    ):
        assert select(line, fuse=True).text == select(line).text
    assert "over 400 words" in caplog.text


def test_fusion_beats_the_papers_method_on_the_strong_pool(shared):
    lines = list(zip(*map(read, sorted(shared.glob("data/pools/gigaword-strong/*"))), strict=True))
    rouge = Rouge([read(shared / "data/sumdata/Giga/task1_ref0.txt")])
    fused, plain = (
        rouge.score([each.text for each in select_many(lines, fuse=fuse)]) for fuse in (True, False)
    )
    assert (100 * (fused - plain)[:, :2, F].mean(axis=0) >= 0.25).all()


@pytest.mark.parametrize("points", [1, 3])
def test_a_fused_text_gains_at_least_min_gain(points):
    lines = list(synthetic_lines(300))
    results = zip(lines, select_many(lines, fuse=True, min_gain=points), select_many(lines), strict=True)
    gains = [
        100 * (expected_rouge(each.text, line) - expected_rouge(plain.text, line))
        for line, each, plain in results
        if each.fused
    ]
    assert points < min(gains)
    assert len(gains) < sum(each.fused for each in select_many(lines, fuse=True))
