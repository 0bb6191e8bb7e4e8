import random
import re

import pytest

from onmt_postens.scorers.porter import stem
from tests.scorers.perl import perl_stems


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("caresses", "caress"),
        ("ponies", "poni"),
        ("agreed", "agre"),
        ("hopping", "hop"),
        ("filing", "file"),
        ("controlling", "control"),
        ("was", "was"),
        ("1990s", "1990"),
        # Porter's own algorithm stops at "government", "agreement" and "profession".
        ("governmental", "govern"),
        ("agreement", "agreem"),
        ("professional", "profess"),
    ],
)
def test_known_stems(word, expected):
    assert stem(word) == expected


def disagreements(words):
    pairs = zip(words, perl_stems(words), strict=True)
    return {word: (stem(word), expected) for word, expected in pairs if stem(word) != expected}


def test_agrees_with_the_script_on_invented_words():
    pieces = (
        "a e i o u y y b l s t w x z 1 ll ss at bl iz ed eed ing ies ment ement ent ion al li bli logi ate "
    )
    pieces += "ational ation ful ness ic ical iti ive ous er ance able ism ator enci"
    generator = random.Random(0)
    words = {"".join(generator.choices(pieces.split(), k=generator.randint(1, 6))) for _ in range(20_000)}
    assert disagreements(sorted(words)) == {}


@pytest.mark.slow
def test_agrees_with_the_script_on_every_word_of_the_real_data(shared):
    files = [path for path in (shared / "data").rglob("*") if path.is_file()]
    words = {word for path in files for word in re.findall(rb"[a-z0-9]+", path.read_bytes().lower())}
    assert len(words) > 50_000
    assert disagreements(sorted(word.decode() for word in words)) == {}
