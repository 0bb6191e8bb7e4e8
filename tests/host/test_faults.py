"""Each of the host's faults that we mend. docs/architecture.md lists them."""

import pytest

from tests.helpers import SOURCES, WORDS, assert_refused, write
from tests.host_defaults import like_the_host
from tests.models import edited, forced, stock

translate = pytest.fixture(like_the_host)

ENGINES = pytest.mark.parametrize("engine", ["auto", "host"])


@ENGINES
def test_replace_unk_copies_the_attended_word_as_it_was_written(model, translate, tmp_path, engine):
    with pytest.raises((IndexError, RuntimeError)):
        stock(tmp_path, [model()], "-replace_unk")
    lines = [*SOURCES, "Zürich Ærø qq1"]
    plain, expected = stock(tmp_path, [model()], "-min_length", 4, lines=lines), []
    for source, output in zip(lines, plain, strict=True):
        copies = [source.split()[place] for place in forced(model(), source, output)[1].argmax(1)]
        words = zip(output.split(), copies, strict=False)
        expected.append(" ".join(copy if word == "<unk>" else word for word, copy in words))
    assert translate(model(), "-replace_unk", "-min_length", 4, "--engine", engine, lines=lines) == expected
    assert set(" ".join(expected).split()) - set(WORDS)


@ENGINES
def test_a_phrase_table_translates_the_copied_word(model, translate, tmp_path, engine):
    flags = ["-replace_unk", "-min_length", 6, "--engine", engine]
    lines = [f"{word} {word}" for word in WORDS]
    table = write(tmp_path / "table", [f"{word}|||X" for word in WORDS])
    plain = translate(model(), *flags[1:], lines=lines)
    assert "<unk>" in " ".join(plain)
    assert translate(model(), *flags, "-phrase_table", table, lines=lines) == [
        line.replace("<unk>", "X") for line in plain
    ]


@ENGINES
def test_an_empty_line_keeps_its_place(model, translate, tmp_path, engine):
    lines = ["", SOURCES[0], " \t", SOURCES[1], ""]
    first, second = stock(tmp_path, [model()], "-min_length", 1, lines=SOURCES[:2])
    assert translate(model(), "-min_length", 1, "--engine", engine, lines=lines) == [
        "",
        first,
        "",
        second,
        "",
    ]
    assert len(translate(model(), "-n_best", 3, "--engine", engine, lines=lines)) == 15


@ENGINES
def test_with_score_gives_the_models_log_probability(model, translate, engine):
    flags = ["-with_score", "-length_penalty", "none", "-max_length_ratio", 0, "-min_length", 2]
    for source, line in zip(SOURCES[:5], translate(model(), *flags, "--engine", engine), strict=False):
        text, score = line.split("\t")
        assert float(score) == pytest.approx(forced(model(), source, text)[0], abs=1e-3)


@ENGINES
def test_the_feature_mark_is_plain_text(model, translate, tmp_path, engine):
    with pytest.raises(AssertionError):
        stock(tmp_path, [model()], lines=["w1 a￨b w2"])
    expected = stock(tmp_path, [model()], lines=["w1 unknown w2"])
    assert translate(model(), "--engine", engine, lines=["w1 a￨b w2"]) == expected


@ENGINES
def test_the_length_cap_is_each_lines_own(model, translate, engine):
    lines = ["w1 w2 w3 w4", " ".join(WORDS)]
    outputs = translate(model(), "-min_length", 200, "--engine", engine, lines=lines)
    assert [len(line.split()) for line in outputs] == [4 * 1.25 + 5, 40 * 1.25 + 5]


@pytest.mark.parametrize("flags", [[], ["--runtime_ensemble", "EnsSum"]])
def test_different_target_vocabularies_are_not_averaged(model, command, tmp_path, flags):
    models, source = [model(), model(2, words=tuple(WORDS[::-1]))], write(tmp_path / "in", SOURCES)
    result = command("translate", "-model", *models, "-src", source, "-output", tmp_path / "out", *flags)
    assert_refused(result, "different target vocabularies", "--post_ensemble")


def test_copy_attention_decodes(model, translate, tmp_path):
    path = edited(
        model(copy_attn=True),
        tmp_path / "copier.pt",
        lambda content: content["generator"]["linear_copy.bias"].fill_(20),
    )
    with pytest.raises((AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError)):
        stock(tmp_path, [path])
    assert translate(path, "-max_length", 2, lines=["Zürich", "w1 w1"]) == ["Zürich Zürich", "w1 w1"]


def test_int8_precision_is_said_to_do_nothing(model, translate):
    assert translate(model()) == translate(model(), "-precision", "int8")
    assert "int8 does nothing" in translate.result.err


def test_more_outputs_than_beams(model, translate):
    lines = translate(model(), "-beam_size", 2, "-n_best", 4, "-max_length", 3)
    assert len(lines) == 4 * len(SOURCES)
