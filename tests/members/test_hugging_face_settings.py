"""Flags against a model's stored settings, and its languages, on tiny models with random weights."""

import json
import shutil

import pytest
import torch

from onmt_postens import Ensemble, PostEnsembleError
from tests.helpers import random_lines, read_json_lines, require_extra, write

pytestmark = pytest.mark.slow

LINES = random_lines(4, seed=2)
CAP = 9
FLAGS = ["--post_ensemble", "-beam_size", 2, "-max_length", CAP, "-max_length_ratio", 0, "--workers", 1]


@pytest.fixture(scope="module")
def pieces(tmp_path_factory):
    require_extra("hf", "transformers")
    import sentencepiece

    folder = tmp_path_factory.mktemp("pieces")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(random_lines(300)),
        model_prefix=folder / "pieces",
        vocab_size=20,
        minloglevel=2,
    )
    return folder / "pieces.model"


@pytest.fixture
def tiny(pieces, tmp_path):
    """`tiny(FAMILY, stored=..., liked=[TOKEN...])` saves tmp_path/tiny; gives it and its tokenizer."""
    import transformers

    def from_pieces(family):
        shutil.copy(pieces, pieces.with_name("sentencepiece.bpe.model"))
        return getattr(transformers, f"{family}Tokenizer").from_pretrained(pieces.parent)

    def build(family=None, stored=None, liked=(), **saving):
        if not family:  # One language pair.
            tokenizer = from_pieces("XLMRoberta")
        elif family == "M2M100":
            words = [
                "<s>",
                "<pad>",
                "</s>",
                "<unk>",
                *(line.split()[0] for line in pieces.with_suffix(".vocab").read_text().splitlines()[3:]),
            ]
            vocab = write(tmp_path / "vocab.json", [json.dumps({word: at for at, word in enumerate(words)})])
            tokenizer = transformers.M2M100Tokenizer(str(vocab), str(pieces))
        else:
            tokenizer = from_pieces(family)
        sizes = dict.fromkeys(
            ["encoder_layers", "decoder_layers", "encoder_attention_heads", "decoder_attention_heads"], 1
        )
        sizes |= dict.fromkeys(["d_model", "encoder_ffn_dim", "decoder_ffn_dim"], 16)
        words = len(tokenizer) + 110  # M2M100 does not count its languages.
        config = transformers.MBartConfig(
            vocab_size=words, decoder_start_token_id=2, forced_eos_token_id=None, init_std=0.4, **sizes
        )
        torch.manual_seed(0)
        network = transformers.MBartForConditionalGeneration(config).eval()
        network.final_logits_bias[0, [0, 1, *range(20, words)]] = -8
        for rank, token in enumerate(liked):
            network.final_logits_bias[0, token] = 90 - 20 * rank
        network.generation_config.update(_from_model_config=False, **(stored or {}))
        network.save_pretrained(tmp_path / "tiny", **saving)
        tokenizer.save_pretrained(tmp_path / "tiny")
        return network, transformers.AutoTokenizer.from_pretrained(tmp_path / "tiny")

    return build


@pytest.fixture
def ours(translate, tmp_path):
    def decode(*flags, keys=""):
        members = write(tmp_path / "m.yaml", [f"- {{hf: tiny, {keys}}}"])
        saving = ["--candidates_dir", tmp_path / "saved", "--details", tmp_path / "d"]
        translate([], *FLAGS, "--members", members, *saving, *flags, lines=LINES)
        return [line["candidates"][0] for line in read_json_lines(tmp_path / "d")]

    return decode


def assert_as_generate(found, network, tokenizer, **options):
    """The text, and the score that the library's own search gave it."""
    for candidate, line in zip(found, LINES, strict=True):
        inputs = tokenizer(line, return_tensors="pt")
        result = network.generate(
            **inputs,
            num_beams=2,
            max_new_tokens=CAP,
            output_scores=True,
            return_dict_in_generate=True,
            **options,
        )
        assert (
            candidate["text"] == tokenizer.decode(result.sequences[0, 1:], skip_special_tokens=True).strip()
        )
        assert candidate["search_score"] == pytest.approx(float(result.sequences_scores[0]), abs=1e-3)


def test_banning_unk_adds_to_the_stored_bans(tiny, ours):
    network, tokenizer = tiny(stored={"suppress_tokens": [7]}, liked=[3, 7, 9])
    assert_as_generate(ours("-ban_unk_token"), network, tokenizer, suppress_tokens=[3, 7])


@pytest.mark.parametrize(
    ("stored", "liked", "flag", "options"),
    [
        ({"no_repeat_ngram_size": 1}, [9], ("block_ngram_repeat", 0), {"no_repeat_ngram_size": 0}),
        ({"min_new_tokens": 2}, [2, 9], ("min_length", 6), {"min_new_tokens": 6}),
        ({"min_new_tokens": 4}, [2, 9], ("min_length", 0), {"min_new_tokens": 0}),
    ],
)
def test_a_flag_that_is_given_wins_over_the_stored_setting(tiny, ours, stored, liked, flag, options):
    network, tokenizer = tiny(stored=stored, liked=liked)
    unflagged, flagged = ours(), ours(f"-{flag[0]}", flag[1])
    assert_as_generate(unflagged, network, tokenizer)
    assert_as_generate(flagged, network, tokenizer, **options)
    assert ours(keys="{}: {}".format(*flag)) == flagged != unflagged


def test_forced_tokens_cost_nothing(tiny, ours):
    network, tokenizer = tiny(stored={"forced_bos_token_id": 0, "forced_eos_token_id": 2}, liked=[9])
    found = ours()
    assert_as_generate(found, network, tokenizer)
    assert {each["finish_reason"] for each in found} == {"length"}  # The end mark was not the model's choice.


@pytest.mark.parametrize(
    ("family", "source", "target", "option"),
    [
        ("Nllb", "deu_Latn", "fra_Latn", "forced_bos_token_id"),
        ("M2M100", "de", "fr", "forced_bos_token_id"),
        ("MBart50", "de_DE", "fr_XX", "forced_bos_token_id"),
        ("MBart", "de_DE", "fr_XX", "decoder_start_token_id"),
    ],
)
def test_a_multilingual_model_takes_its_languages(
    tiny, ours, translate, tmp_path, family, source, target, option
):
    network, tokenizer = tiny(family)
    for keys in ("", f"src_lang: {source}", f"tgt_lang: {target}"):
        with pytest.raises(PostEnsembleError, match="give `src_lang:` and `tgt_lang:`"):
            Ensemble(members=write(tmp_path / "m.yaml", [f"- {{hf: tiny, {keys}}}"]))
    found = ours(keys=f"src_lang: {source}, tgt_lang: {target}")
    assert "_lang" not in translate.result.err
    tokenizer.src_lang = source
    token = tokenizer.get_lang_id(target) if family == "M2M100" else tokenizer.convert_tokens_to_ids(target)
    assert_as_generate(found, network, tokenizer, **{option: token})
    with pytest.raises(
        PostEnsembleError, match="tgt_lang: .* has no language 'french'; its codes are such as"
    ):
        Ensemble(
            members=write(tmp_path / "m.yaml", [f"- {{hf: tiny, src_lang: {source}, tgt_lang: french}}"])
        )


def test_pickled_weights_that_torch_cannot_read_are_named_before_decoding(
    tiny, command, tmp_path, monkeypatch
):
    tiny(safe_serialization=False)
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.5.1"))
    code = write(tmp_path / "first.py", ["def first():", "    raise SystemExit('decoding began')"])
    members = write(tmp_path / "m.yaml", [f"- python: {code}:first", "- hf: tiny"])
    result = command(
        "translate", *FLAGS, "--members", members, "-src", write(tmp_path / "in", LINES), "-output", "-"
    )
    assert "has only pytorch_model.bin, which needs torch 2.10" in result.err
