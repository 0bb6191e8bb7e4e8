import json
import sys

import pytest
import sacrebleu

import onmt_postens
from tests.helpers import assert_refused, write
from tests.scorers.perl import perl_scores


@pytest.fixture
def score(command, tmp_path):
    def call(outputs, references, *flags):
        paths = [write(tmp_path / f"ref{number}", lines) for number, lines in enumerate(references)]
        result = command("score", write(tmp_path / "out", outputs), "--ref", *paths, "--json", *flags)
        return json.loads(result.out)[0], result.err

    return call


@pytest.fixture
def no_mecab(monkeypatch):
    for language in ("ja", "ko"):
        module = f"sacrebleu.tokenizers.tokenizer_{language}_mecab"
        __import__(module)
        monkeypatch.setattr(sys.modules[module], "MeCab", None)


@pytest.mark.parametrize("backend", ["native", "pyrouge"])
def test_a_blank_reference_is_a_missing_one(score, backend):
    outputs = ["snow shuts schools", "the bakery opens a second shop", "zzz"]
    first = [" \t", "the bakery opens its second shop", ""]
    second = ["snow shuts schools all over the county today", "a bakery opens a shop", "no match at all"]
    # The script is given no file for a blank reference.
    rouge = 100 * perl_scores(outputs, [first, second], "-m")[:, 0, 0].mean()
    record, warnings = score(outputs, [first, second], "--bleu", "--chrf", "--backend", backend)
    missing = [[None, first[1], None], second]
    assert record["bleu"] == pytest.approx(sacrebleu.corpus_bleu(outputs, missing).score)
    assert record["chrf"] == pytest.approx(sacrebleu.corpus_chrf(outputs, missing).score)
    assert record["rouge1_precision"] == pytest.approx(rouge, abs=0.01)
    assert all("nrefs:var" in record[key] for key in record if key.endswith("signature"))
    assert not warnings


def test_a_line_without_any_reference_is_left_out(score):
    outputs = ["the bakery opens", "snow shuts every school today"]
    references = [["", outputs[1]], [" ", outputs[1]]]
    record, said = score(outputs, references, "--bleu", "--chrf")
    assert [record[key] for key in ("rouge1", "bleu", "chrf", "lines")] == pytest.approx([100, 100, 100, 1])
    assert "Left out 1 of the 2 lines" in said


@pytest.mark.parametrize(
    ("outputs", "references", "expected"),
    [
        (["мост открыт в 2021 году", "снег идёт"], ["мост открыт в 2021 году", "снег идёт"], 100),
        (["桥梁今天开放"], ["桥梁明天开放"], 500 / 6),
        (
            ["a long and plain line of english"] * 99 + ["雪"],
            ["a long and plain line of english"] * 99 + ["雪"],
            100,
        ),
    ],
)
def test_rouge_sees_every_script(score, outputs, references, expected):
    record, warnings = score(outputs, [references])
    assert record["rouge1"] == onmt_postens.score(outputs, references)["rouge1"] == pytest.approx(expected)
    assert ("tokens:unicode" in record["signature"], warnings) == (True, "")


@pytest.mark.usefixtures("no_mecab")
@pytest.mark.parametrize(
    ("output", "reference", "tokenizer", "lacking"),
    [
        ("他用iPhone拍了很多照片。", "他用iPhone拍了许多照片。", "zh", None),
        ("東京駅で新幹線に乗った。", "東京駅で新幹線に乗りました。", "char", "ja-mecab"),
        ("기차가 서울역에 도착했다", "기차가 서울역에 도착했습니다", "char", "ko-mecab"),
        ("รถไฟมาถึงสถานีแล้ว", "รถไฟมาถึงสถานีช้า", "char", None),
        ("រថភ្លើងមកដល់ហើយ", "រថភ្លើងមកដល់យឺត", "char", None),
        ("потяг прибув на вокзал вчасно", "потяг прибув на вокзал пізно", "13a", None),
        ("the sign said 出口 above the door", "the sign said 出口 over the door", "13a", None),
    ],
)
def test_the_script_chooses_bleus_tokenizer(score, output, reference, tokenizer, lacking):
    record, warnings = score([output], [[reference]], "--bleu", "--rouge_tokens", "unicode")
    expected = sacrebleu.corpus_bleu([output], [[reference]], tokenize=tokenizer).score
    assert record["bleu"] == pytest.approx(expected)
    assert f"|tok:{tokenizer}|" in record["bleu_signature"]
    assert (lacking in warnings and "--bleu_tokenizer" in warnings) if lacking else not warnings


@pytest.mark.usefixtures("no_mecab")
def test_a_tokenizer_that_is_asked_for_is_used_or_refused(score, command, tmp_path):
    record, _ = score(["他拍了很多照片"], [["他拍了许多照片"]], "--bleu", "--bleu_tokenizer", "13a")
    assert (record["bleu"], "|tok:13a|" in record["bleu_signature"]) == (0, True)
    flags = "--ref", tmp_path / "ref0", "--bleu", "--bleu_tokenizer", "ja-mecab"
    assert_refused(command("score", tmp_path / "out", *flags), "--bleu_tokenizer ja-mecab", "sacrebleu[ja]")


@pytest.mark.parametrize("count", [3, 120])
def test_tokenized_output_draws_a_warning_only_against_raw_references(score, count):
    raw, tokenized = ["It's late, so the shop shut."] * count, ["It 's late , so the shop shut ."] * count
    assert "detokenize" in score(tokenized, [raw], "--bleu")[1]
    assert not score(tokenized, [raw], "--chrf")[1]
    assert not score(tokenized, [tokenized], "--bleu")[1]
    assert not score(tokenized, [["shop shuts in u.s."] * count], "--bleu")[1]
    assert not score(raw, [raw], "--bleu")[1]
