import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens.errors import InputError
from onmt_postens.selection import bags
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.tokens import build_tokenizer


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (None, "U.S.  Stocks,\xa0STRAßE cafe\u0301", "u s stocks strasse café"),
        (None, "東京タワーはABC。ไทย 서울 날씨", "東 京 タ ワ ー は abc ไ ท ย 서울 날씨"),
        (None, "**Yes!** “no”, `x`—y _z_ a*b a_b ##.# F#", "yes no x y z a*b a_b ##.# f#"),
        (None, "$42.0 (-7) −7 5-7 1,000.50 1,5 5% A+ 1/2", "$42 -7 -7 5-7 1000.50 1,5 5% a+ 1/2"),
        (None, "x < 5 , ¿qué? हिन्दी। ❤️ ...", "x < 5 , qué हिन्दी ❤️ ..."),
        ("none", "東京 Tower,", "東京 tower,"),
        ("13a", "Hello,\xa0World (3.5)!", "hello , world ( 3.5 ) !"),
        ("INTL", "«Oui»", "« oui »"),
        ("zh", "北京ok", "北 京 ok"),
        ("char", "Ab e\u0301", "a b é"),
    ],
)
def test_tokens(name, text, expected):
    assert build_tokenizer(name)(text) == expected.split()


def test_an_unknown_tokenizer_lists_the_known():
    with pytest.raises(InputError, match="found 'spm'; expected default, none, 13a"):
        build_tokenizer("spm")


awkward = st.text(
    st.sampled_from([*"aAb ,.-*0“\0\t\n\x1f\x85\xa0ß\u0301語\ud800", "\U00020000"]), max_size=24
)


@pytest.mark.parametrize("name", [None, "none", "13a"])
@given(lines=st.lists(st.lists(awkward | st.text("aA .-0", max_size=40), min_size=1, max_size=5), min_size=1))
def test_the_arrays_hold_exactly_the_tokenizers_words(name, lines):
    tokenizer = build_tokenizer(name)
    found = bags.Bags(Batch(lines), tokenizer)
    words = [
        [found.words[term] for term in terms] for terms in np.split(found.terms, found.token_bounds[1:-1])
    ]
    assert words == [tokenizer(text) for line in lines for text in line]
    distinct = [len({word for text in line for word in tokenizer(text)}) for line in lines]
    assert np.diff(found.term_bounds).tolist() == distinct


def test_words_stay_apart_even_if_every_hash_collides(monkeypatch):
    monkeypatch.setattr(bags, "_MIX", np.uint64(0))
    text = " ".join(f"w{number % 90}" for number in range(300))
    found = bags.Bags(Batch([[text]]), build_tokenizer(None))
    assert (len(found.words), [found.words[term] for term in found.terms]) == (90, text.split())
