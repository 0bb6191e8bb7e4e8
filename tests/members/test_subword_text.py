"""Our subword transforms, against the host's own."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from subword_nmt.learn_bpe import learn_bpe

from onmt_postens.decoder.member import Chunk
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.host.options import host_namespace
from onmt_postens.host.text import TextPipeline
from onmt_postens.members.subwords.text import SubwordText
from tests.helpers import random_lines, write
from tests.subword_models import cut, learn_sentencepiece

WORDS = ["Rain", "rainbow", "falls", "falling,", "snowfall", "Zürich", "(1990)", "ĊĊ"]
ODD = [
    " ",
    " ",
    " ",
    "\t",
    "\xa0",
    "</s>",
    "｟newline｠",
    "｟_mask_before_｠",
    "｟tag｠",
    "@@",
    "▁",
    "￨",
    "🙂",
    "\u200b",
]
BPE, PIECES = {"subword_model": "bpe.codes"}, {"subword_model": "sp.model"}
FEWER = {"subword_vocab": "counts", "vocab_threshold": 30}
JOINERS = {"onmttok_kwargs": "{'mode': 'aggressive', 'joiner_annotate': True, 'case_markup': True}"}
#: The transforms, and the options of each side.
CASES = {
    "none": ([], {}),
    "sentencepiece": (["sentencepiece"], PIECES),
    "bpe": (["bpe"], BPE),
    "bpe, restricted": (["bpe"], BPE | FEWER),
    "words, then bpe": (["onmt_tokenize", "bpe"], BPE | JOINERS),
    "tokeniser with bpe": (["onmt_tokenize"], BPE | FEWER | JOINERS | {"subword_type": "bpe"}),
    "tokeniser with pieces": (["onmt_tokenize"], PIECES | {"subword_type": "sentencepiece"}),
    "bytes": (["onmt_tokenize"], BPE | {"subword_type": "bpe"}),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, text = tmp_path_factory.mktemp("subwords"), random_lines(60, words=WORDS)
    learn_sentencepiece(text, folder / "sp", 36)
    with open(folder / "bpe.codes", "w", encoding="utf-8") as codes:
        learn_bpe(text, codes, 30)
    counts = Counter(" ".join(cut("bpe", folder, text[:35])).split())
    write(folder / "counts", [f"{piece} {count}" for piece, count in counts.items()])
    return folder


@pytest.mark.parametrize("case", CASES)
def test_lines_are_cut_and_joined_as_in_the_host(folder, monkeypatch, case):
    monkeypatch.chdir(folder)
    names, of_a_side = CASES[case]
    options = {f"{side}_{name}": value for name, value in of_a_side.items() for side in ("src", "tgt")}
    options |= {"transforms": names, "gpt2_pretok": case == "bytes"}
    ours, theirs = (
        SubwordText(options),
        TextPipeline(host_namespace(DecodeSettings(host_options=options)), None),
    )

    @given(st.lists(st.lists(st.sampled_from(WORDS + ODD)).map("".join), max_size=3))
    def check(lines):
        chunk = Chunk(lines, targets=lines)
        sources = theirs.sources(chunk)
        assert ours.sources(chunk) == sources
        assert {at: ours.prefixes(chunk)[at] for at in sources} == theirs.prefixes(chunk)
        for tokens in sources.values():
            assert ours.text(tokens) == theirs.text(tokens)
            assert ours.target_pieces(tokens[0]) == theirs.target_pieces(tokens[0])

    check()


def test_a_restricted_sentencepiece_model_spells_out_its_rare_pieces(folder, tmp_path):
    """The host cannot judge this with sentencepiece's later releases."""
    line = " ".join(WORDS)
    common, rare, *_ = (piece for piece in cut("sentencepiece", folder, [line])[0].split() if len(piece) > 1)
    options = {f"{side}_subword_model": folder / "sp.model" for side in ("src", "tgt")}
    options |= {"src_subword_vocab": write(tmp_path / "counts", [f"{common}\t5", f"{rare}\t4"])}
    text = SubwordText(options | {"transforms": ["sentencepiece"], "src_vocab_threshold": 5})
    pieces = text.sources(Chunk([line]))[0]
    assert {piece for piece in pieces if len(piece) > 1} == {common}
    assert text.text(pieces) == line
