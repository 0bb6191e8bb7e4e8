import os
import random
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens.errors import InputError
from onmt_postens.files.lines import read_lines
from onmt_postens.scorers import rouge
from onmt_postens.scorers.rouge import Rouge
from onmt_postens.scorers.settings import RougeSettings
from tests.scorers.perl import perl_scores

POOLS = {
    "gigaword-strong": ("pools/gigaword-strong/*.txt", "sumdata/Giga/task1_ref0.txt"),
    "gigaword-weak": ("pools/gigaword-weak/*.txt", "sumdata/Giga/task1_ref0.txt"),
    "xsum": ("pools/xsum-samples/systems/*.txt", "pools/xsum-samples/ref.txt"),
    "wmt22": ("pools/wmt22-de-en/systems/*.txt", "pools/wmt22-de-en/ref.*.txt"),
    "cnndm": ("pools/cnndm/systems/*.txt", "pools/cnndm/ref.txt"),
    "duc": ("sumdata/DUC2004/input.txt", "sumdata/DUC2004/task1_ref*.txt"),
}


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-5, equal_nan=False)


def test_a_line_worked_out_by_hand():
    [scores] = Rouge([["police killed the gunman"]]).score(["The gunman kills, kills police!"])
    assert_close(scores, [[4 / 5, 1, 8 / 9], [1 / 4, 1 / 3, 2 / 7], [2 / 5, 1 / 2, 4 / 9]])


def test_union_of_subsequences_as_in_lins_example():
    scorer = Rouge([["w1 w2 w3 w4 w5"]], RougeSettings(sentence_separator="<q>"))
    assert_close(scorer.score(["w1 w2 w6 w7 w8<q>w1 w3 w8 w9 w5"])[0, 2, :2], [4 / 10, 4 / 5])


@pytest.mark.parametrize("separator", [None, "<q>"])
def test_empty_texts_score_zero(separator):
    scorer = Rouge([["", "a b", "", "..."]], RougeSettings(sentence_separator=separator))
    assert not scorer.score(["", "", "a b", "..."]).any()
    assert not scorer.score([""], lines=[0]).any()
    assert scorer.score([], lines=[]).shape == (0, 3, 3)


@pytest.mark.parametrize("tokens", ["perl", "unicode"])
@pytest.mark.parametrize("limit", [None, 19])
def test_accents_and_spaces_count_the_same_however_they_were_saved(tokens, limit):
    text = "café owners meet in zürich"
    scorer = Rouge([[text]], RougeSettings(tokens=tokens, byte_limit=limit))
    variants = [unicodedata.normalize("NFD", text), *(text.replace(" ", odd) for odd in "\xa0\u2028\t\0\n")]
    assert (scorer.score(variants, lines=[0] * len(variants)) == 1).all()


@given(st.lists(st.tuples(st.text("ab c\0\né"), st.text("ab c")), min_size=1, max_size=8))
def test_a_line_scores_the_same_alone_as_among_others(pairs):
    outputs, references = zip(*pairs, strict=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rouge, "_BATCH_CHARACTERS", 20)
        together = Rouge([references]).score(outputs)
    assert (together == [Rouge([[reference]]).score([output])[0] for output, reference in pairs]).all()
    swapped = Rouge([outputs]).score(references)
    assert (together == swapped[:, :, [1, 0, 2]]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Rouge(["a b"]), "one list of lines for each"),
        (lambda: Rouge([["a"], ["a", "b"]]), "unequal numbers of lines: 1, 2"),
        (lambda: Rouge([["a"]]).score(["a", "b"]), "1 outputs, one a line; found 2"),
        (lambda: Rouge([["a"]]).score("a"), "found one string"),
        (lambda: Rouge([["a"]]).score(["a"], lines=[-1]), "from 0 to 0"),
        (lambda: RougeSettings(stemmer="snowball"), "porter, none"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def invented_texts(seed, count, sentences):
    words = "a b c d Cats cat running runs x-ray U.S. $5 <unk> é naïve # , 1990s 日本".split()
    generator = random.Random(seed)
    return [
        "\n".join(
            " ".join(generator.choices(words, k=generator.randint(0, 12)))
            for _ in range(generator.randint(1, sentences))
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize("sentences", [1, 4])
@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, "-m"),
        ({"stemmer": "none"}, ""),
        ({"multi_ref": "best"}, "-m -f B"),
        ({"byte_limit": 30}, "-m -b 30"),
        ({"byte_limit": 45, "multi_ref": "best"}, "-m -b 45 -f B"),
    ],
)
def test_equals_the_script_on_invented_text(settings, options, sentences):
    outputs, *references = (invented_texts(seed, 120, sentences) for seed in range(4))
    scorer = Rouge(references, RougeSettings(**settings, sentence_separator="\n" if sentences > 1 else None))
    assert_close(scorer.score(outputs), perl_scores(outputs, references, *options.split()))


def pool_pairs(shared, pool, count):
    """About `count` outputs spread over the pool's systems (all if None), with their references."""
    systems, references = (
        [list(read_lines(path)) for path in sorted((shared / "data").glob(pattern))]
        for pattern in POOLS[pool]
    )
    pairs = sorted({(line, text) for texts in systems for line, text in enumerate(texts)})
    lines, outputs = zip(*pairs[:: max(1, len(pairs) // count) if count else 1], strict=True)
    return outputs, [[texts[line] for line in lines] for texts in references]


@pytest.mark.slow
@pytest.mark.parametrize("pool", POOLS)
def test_equals_the_script_on_real_outputs(shared, pool):
    """A slice of each pool, or every line if ONMT_POSTENS_EVERY_LINE is set."""
    count = None if os.environ.get("ONMT_POSTENS_EVERY_LINE") else 100 if pool == "cnndm" else 500
    outputs, references = pool_pairs(shared, pool, count)
    ours, theirs = Rouge(references).score(outputs), perl_scores(outputs, references, "-m")
    print(f"{pool}: {len(outputs)} distinct outputs, largest difference {np.abs(ours - theirs).max():.2e}")
    assert_close(ours, theirs)


@pytest.mark.slow
@pytest.mark.parametrize(("multi_ref", "formula"), [("average", "A"), ("best", "B")])
def test_equals_the_script_under_ducs_byte_limit(shared, multi_ref, formula):
    outputs, references = pool_pairs(shared, "duc", None)
    assert (len(outputs), len(references)) == (500, 4)
    ours = Rouge(references, RougeSettings(byte_limit=75, multi_ref=multi_ref)).score(outputs)
    assert_close(ours, perl_scores(outputs, references, "-m", "-b", "75", "-f", formula))


@pytest.mark.slow
def test_equals_the_script_on_real_summaries_of_several_sentences(shared):
    outputs, references = pool_pairs(shared, "cnndm", 100)
    outputs, *references = ([text.replace(" . ", "\n") for text in texts] for texts in (outputs, *references))
    ours = Rouge(references, RougeSettings(sentence_separator="\n")).score(outputs)
    assert_close(ours, perl_scores(outputs, references, "-m"))
