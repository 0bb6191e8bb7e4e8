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
def test_subword_pieces_are_joined(score, mark, cut):
    outputs = in_pieces(OUTPUTS, mark) if "out" in cut else OUTPUTS
    references = in_pieces(REFERENCES, mark) if "ref" in cut else REFERENCES
    record, warnings = score(outputs, references, "--bleu", "--chrf")
    assert record["bleu"] == pytest.approx(sacrebleu.corpus_bleu(OUTPUTS, [REFERENCES]).score)
    assert record["chrf"] == pytest.approx(sacrebleu.corpus_chrf(OUTPUTS, [REFERENCES]).score)
    assert_rouge(record, OUTPUTS, REFERENCES)
    assert all("subwords:joined" in record[key] for key in record if key.endswith("signature"))
    assert not warnings


def test_masked_digits_are_no_wordpieces(score):
    references = ["rower wins ##th title in ##kg class", "hits of the ##s sell #.# million"]
    outputs = ["row@@ er wins ##th title", "hits of the ##s"]
    assert "subwords" not in score(references, references)[0]["signature"]
    record, _ = score(outputs, references)
    assert_rouge(record, ["rower wins ##th title", "hits of the ##s"], references)


@pytest.mark.parametrize("layout", ["<t> {} </t>", "<s>{}</s>", "<SENT> {} </SENT>", "<line> {} </line>"])
@pytest.mark.parametrize("backend", ["native", "pyrouge"])
def test_sentence_tags_are_stripped(score, layout, backend):
    texts = [[" ".join(map(layout.format, sentences))] for sentences in (SUMMARY, REORDERED)]
    script_or_skip()
    record, warnings = score(*texts, "--strip_tags", "--backend", backend)
    assert_rouge(record, [" ".join(SUMMARY)], [" ".join(REORDERED)])
    assert ("tags:stripped" in record["signature"], warnings) == (True, "")


@pytest.mark.parametrize("separator", ["</t>", "</t> <t>"])
def test_a_tag_can_part_the_sentences(score, separator):
    texts = [[" ".join(map("<t> {} </t>".format, sentences))] for sentences in (SUMMARY, REORDERED)]
    record, warnings = score(*texts, "--sentence_separator", separator)
    assert_rouge(record, ["\n".join(SUMMARY)], ["\n".join(REORDERED)])
    assert not warnings


@pytest.mark.parametrize(
    "layout",
    [
        *("<pad> {}</s>", "[CLS] {} [SEP]", "{}<|endoftext|>", "<s> {} </s>", "{}[en_XX]"),
        *("</s> eng_Latn {}", "en_XX {}", "__en__ {}", ">>eng<< {}", "{}<end_of_turn>"),
    ],
)
def test_special_tokens_count_in_no_metric(score, layout):
    plain = [f"<unk> {line}." for line in OUTPUTS]
    record, _ = score(list(map(layout.format, plain)), REFERENCES, "--bleu")
    assert_rouge(record, plain, REFERENCES)
    assert record["bleu"] == pytest.approx(sacrebleu.corpus_bleu(plain, [REFERENCES]).score)
    assert "tags:special" in record["signature"]


@pytest.mark.parametrize("flags", [[], ["--strip_tags"]])
def test_capitals_in_brackets_are_text(score, flags):
    record, _ = score(["<s> [WHO] warns towns </s>"], ["[FAO] warns towns"], *flags)
    assert record["rouge1"] == pytest.approx(200 / 3)


@pytest.mark.parametrize("flags", [["--backend", "pyrouge"], ["--protocol", "files2rouge"]])
def test_other_tools_get_the_texts_as_they_are(score, flags):
    script_or_skip()
    record, _ = score(["[CLS] or@@ chards bloom [SEP]", "rain"], ["orchards bloom", ""], *flags)
    # files2rouge's figure is an estimate of the mean.
    assert (record["rouge1_precision"], record["lines"]) == (pytest.approx(100 / 5 / 2, abs=1), 2)


@pytest.mark.parametrize("mark", ["<n>", "<q>", " [X_SEP] ", "\\n", " </s> ", "<br />", " ||| ", " <stop> "])
def test_a_mark_between_sentences_can_be_named(score, mark):
    texts = [mark.join(SUMMARY)], [mark.join(REORDERED)]
    record, warnings = score(*texts, "--sentence_separator", mark.strip(), "--bleu")
    assert_rouge(record, ["\n".join(SUMMARY)], ["\n".join(REORDERED)])
    expected = sacrebleu.corpus_bleu([" ".join(SUMMARY)], [[" ".join(REORDERED)]])
    assert (record["bleu"], warnings) == (pytest.approx(expected.score), "")


def test_a_known_mark_between_sentences_is_no_word(score):
    record, _ = score(["<n>".join(SUMMARY)], ["<q>".join(REORDERED)])
    assert_rouge(record, [" ".join(SUMMARY)], [" ".join(REORDERED)])


@pytest.mark.parametrize(
    "lines",
    [
        ["<unk> wins . <unk> loses [UNK]"],
        ["see <url> or ask [NAME] about it [sic]"],
        ["## Heading", "@@ -1 +1 @@", "a < b and c > d"],
        ["close it with </p> .", "a List<T> has __len__ and get_Name", "set it to en_US"],
        ["count = @@count + 1", "sales ▁ ▂ ▃ rose", "tagged ##1"],
    ],
)
def test_what_only_resembles_markup_stays(score, lines):
    outputs = [f"{line} again" for line in lines]
    record, warnings = score(outputs, lines, "--chrf")
    assert record["chrf"] == pytest.approx(sacrebleu.corpus_chrf(outputs, [lines]).score)
    assert ("tags" in record["signature"], "subwords" in record["signature"], warnings) == (False, False, "")


def test_compare_finds_the_one_member_in_pieces(command, tmp_path):
    whole = {f"whole{number}": [f"{line} {number}" for line in OUTPUTS] for number in range(60)}
    files = write_systems(tmp_path, **whole, cut=in_pieces(OUTPUTS, "##"))
    arguments = "compare", *files, "--ref", write(tmp_path / "ref", REFERENCES), "--method", "MajVote"
    record = json.loads(command(*arguments, "--json").out)["rows"][60]
    assert_rouge(record, OUTPUTS, REFERENCES)
    assert record["length"] == 6.5
