import json

import pytest
import sacrebleu

from tests.helpers import write, write_systems
from tests.scorers.perl import perl_scores, script_or_skip

OUTPUTS = ["the lighthouse keeper retires after forty winters", "orchards bloom early in the valley"]
REFERENCES = ["the lighthouse keeper leaves after forty winters", "orchards bloom late in the valley"]
#: Each cuts a word in two.
CUTTERS = {
    "@@": "{}@@ {}".format,
    "▁": "▁{} {}".format,
    "￭": "{} ￭{}".format,
    "##": "{} ##{}".format,
}
SUMMARY = ["the dam held .", "engineers return on monday .", "roads stay shut ."]
REORDERED = ["roads stay open .", "the dam held .", "engineers left on monday ."]


@pytest.fixture
def score(command, tmp_path):
    def call(outputs, references, *flags):
        files = write(tmp_path / "out", outputs), "--ref", write(tmp_path / "ref", references)
        result = command("score", *files, "--json", *flags)
        return json.loads(result.out)[0], result.err

    return call


def in_pieces(lines, mark):
    return [" ".join(CUTTERS[mark](word[:1], word[1:]) for word in line.split()) for line in lines]


def assert_rouge(record, outputs, references):
    expected = 100 * perl_scores(outputs, [references], "-m")[:, :, 2].mean(axis=0)
    assert [record[f"rouge{order}"] for order in "12L"] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("mark", CUTTERS)
@pytest.mark.parametrize("cut", ["out", "ref", "out ref"])
def test_subword_pieces_are_named_and_joined(score, mark, cut):
    outputs = in_pieces(OUTPUTS, mark) if "out" in cut else OUTPUTS
    references = in_pieces(REFERENCES, mark) if "ref" in cut else REFERENCES
    (warning,) = score(outputs, references)[1].splitlines()
    assert f"/{cut[:3]} is cut into subword pieces ({mark})" in warning
    assert "--join_subwords" in warning
    record, warnings = score(outputs, references, "--join_subwords", "--bleu", "--chrf")
    assert record["bleu"] == pytest.approx(sacrebleu.corpus_bleu(OUTPUTS, [REFERENCES]).score)
    assert record["chrf"] == pytest.approx(sacrebleu.corpus_chrf(OUTPUTS, [REFERENCES]).score)
    assert_rouge(record, OUTPUTS, REFERENCES)
    assert all("subwords:joined" in record[key] for key in record if key.endswith("signature"))
    assert not warnings


def test_masked_digits_are_no_wordpieces(score):
    references = ["rower wins ##th title in ##kg class", "hits of the ##s sell #.# million"]
    outputs = ["row@@ er wins ##th title", "hits of the ##s"]
    assert not score(references, references)[1]
    record, _ = score(outputs, references, "--join_subwords")
    assert_rouge(record, ["rower wins ##th title", "hits of the ##s"], references)


@pytest.mark.parametrize("layout", ["<t> {} </t>", "<s>{}</s>", "<SENT> {} </SENT>", "<line> {} </line>"])
@pytest.mark.parametrize("backend", ["native", "pyrouge"])
def test_sentence_tags_are_named_and_stripped(score, layout, backend):
    texts = [[" ".join(map(layout.format, sentences))] for sentences in (SUMMARY, REORDERED)]
    (warning,) = score(*texts)[1].splitlines()
    assert "--strip_tags" in warning
    script_or_skip()
    record, warnings = score(*texts, "--strip_tags", "--backend", backend)
    assert_rouge(record, [" ".join(SUMMARY)], [" ".join(REORDERED)])
    assert ("tags:stripped" in record["signature"], warnings) == (True, "")


@pytest.mark.parametrize("separator", ["</t>", "</t> <t>"])
def test_a_tag_can_part_the_sentences(score, separator):
    texts = [[" ".join(map("<t> {} </t>".format, sentences))] for sentences in (SUMMARY, REORDERED)]
    assert "--strip_tags" in score(*texts, "--sentence_separator", separator)[1]
    record, warnings = score(*texts, "--sentence_separator", separator, "--strip_tags")
    assert_rouge(record, ["\n".join(SUMMARY)], ["\n".join(REORDERED)])
    assert not warnings


@pytest.mark.parametrize("layout", ["<pad> {}</s>", "[CLS] {} [SEP]", "{}<|endoftext|>"])
def test_special_tokens_around_a_line_are_tags(score, layout):
    outputs = [layout.format(f"<unk> {line}") for line in OUTPUTS]
    assert "--strip_tags" in score(outputs, REFERENCES)[1]
    assert_rouge(score(outputs, REFERENCES, "--strip_tags")[0], [f"unk {o}" for o in OUTPUTS], REFERENCES)


@pytest.mark.parametrize("mark", ["<n>", "<q>", " [X_SEP] ", "\\n", " </s> ", "<br />", " ||| ", " <stop> "])
def test_a_mark_between_sentences_is_named(score, mark):
    texts = [mark.join(SUMMARY)], [mark.join(REORDERED)]
    (warning,) = score(*texts)[1].splitlines()
    assert warning.endswith(f"--sentence_separator '{mark.strip()}'")
    record, warnings = score(*texts, "--sentence_separator", mark.strip(), "--bleu")
    assert_rouge(record, ["\n".join(SUMMARY)], ["\n".join(REORDERED)])
    expected = sacrebleu.corpus_bleu([" ".join(SUMMARY)], [[" ".join(REORDERED)]])
    assert (record["bleu"], warnings) == (pytest.approx(expected.score), "")


def test_a_second_mark_is_named(score):
    _, warnings = score(["<n>".join(SUMMARY)], ["<q>".join(REORDERED)], "--sentence_separator", "<q>")
    assert "out has <n> between sentences" in warnings


@pytest.mark.parametrize(
    "lines",
    [
        ["<unk> wins . <unk> loses [UNK]"],
        ["see <url> or ask [NAME] about it [sic]"],
        ["## Heading", "@@ -1 +1 @@", "a < b and c > d"],
        ["close it with </p> ."] + ["plain words"] * 99,
    ],
)
def test_what_only_resembles_markup_draws_no_warning(score, lines):
    assert not score(lines, lines)[1]


def test_compare_finds_the_one_member_in_pieces(command, tmp_path):
    whole = {f"whole{number}": [f"{line} {number}" for line in OUTPUTS] for number in range(60)}
    files = write_systems(tmp_path, **whole, cut=in_pieces(OUTPUTS, "##"))
    arguments = "compare", *files, "--ref", write(tmp_path / "ref", REFERENCES), "--method", "MajVote"
    record = json.loads(command(*arguments, "--json").out)["rows"][60]
    assert_rouge(record, OUTPUTS, REFERENCES)
    assert record["length"] == 6.5
