import pytest

from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.scorers.tokens import invisible_share, rouge_tokens


def test_the_scripts_tokens():
    assert rouge_tokens("U.S.-backed <unk> raises $#.5 in Zürich") == "u s back unk rais 5 in z rich".split()
    assert rouge_tokens("東京 Москва") == []
    assert rouge_tokens("running dogs", RougeSettings(stemmer="none")) == ["running", "dogs"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Running to Zürich, cafés!", "run to zürich cafés"),
        ("МОСКВА-река", "москва река"),
        ("東京タワーはＡＢＣ１２。", "東 京 タ ワ ー は abc12"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("ที่นี่", "ที่ นี่"),
        ("서울 날씨", "서울 날씨"),
        ("a_b\0c", "a b c"),
    ],
)
def test_unicode_tokens(text, expected):
    assert rouge_tokens(text, RougeSettings(tokens="unicode")) == expected.split()


@pytest.mark.parametrize(
    ("lines", "share"),
    [([], 0), (["abc 123"], 0), (["“—”"], 0), (["да 12", "no"], 0.5), (["cafe\u0301"], 0.25)],
)
def test_invisible_share(lines, share):
    assert invisible_share(lines) == share
