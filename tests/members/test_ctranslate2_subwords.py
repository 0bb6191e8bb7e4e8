"""Folders as their makers lay them out, held against their own tokenisers around CTranslate2 itself."""

import io
import json
import random
import shutil

import pyonmttok
import pytest
import sentencepiece
import torch
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

from onmt_postens import Ensemble, PostEnsembleError
from onmt_postens.members.ctranslate2.description import describe_folder
from tests.ctranslate2_models import DIRECT_FLAGS, converted, directly, reconfigured
from tests.helpers import assert_refused, read, read_json_lines, require_extra, write
from tests.host_defaults import like_the_host
from tests.models import TRANSFORMER, write_checkpoint

translate = pytest.fixture(like_the_host)


def sentences(count, seed, syllables="ka lo mi ne su ta"):
    generator = random.Random(seed)
    words = [
        "".join(generator.choices(syllables.split(), k=generator.randint(1, 3))) for _ in range(4 * count)
    ]
    return ["{} {}, {} {}.".format(*words[at : at + 4]) for at in range(0, len(words), 4)]


CORPUS, LINES = sentences(200, 0), sentences(8, 1)
OTHER_LANGUAGE = sentences(200, 2, "by dr fu gh pw vx")


def train_sentencepiece(path, corpus=CORPUS, size=28):
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(corpus), model_writer=file, vocab_size=size, minloglevel=2, num_threads=1
        )
    return sentencepiece.SentencePieceProcessor(model_file=str(path))


def train_bpe(path):
    with path.open("w") as file:
        learn_bpe(io.StringIO("\n".join(CORPUS)), file, 15)
    with path.open() as file:
        return BPE(file)


def folder_for(cut, folder):
    """A model whose vocabulary is what `cut` makes of the corpus."""
    words = sorted({piece for line in CORPUS + LINES for piece in cut(line)})
    folder.parent.mkdir(exist_ok=True)
    return converted(write_checkpoint(folder.parent / "model.pt", 1, words, **TRANSFORMER), folder)


def expected(folder, cut, join, lines=LINES, prefix=()):
    return [join(tokens[len(prefix) :]) for tokens, _ in directly(folder, list(map(cut, lines)), prefix)]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("pieces")
    pieces = train_sentencepiece(root / "pieces")
    folder = folder_for(pieces.encode_as_pieces, root / "bare")
    return folder, root / "pieces", pieces


@pytest.fixture
def bare(made, tmp_path):
    return shutil.copytree(made[0], tmp_path / "package/model")


@pytest.fixture
def right(made):
    folder, _, pieces = made
    return expected(folder, pieces.encode_as_pieces, pieces.decode_pieces)


@pytest.mark.parametrize("name", ["spm.model", "source.spm", "../sentencepiece.model"])
def test_a_sentencepiece_model_applies_unasked(translate, made, bare, right, name):
    shutil.copy(made[1], bare / name)
    train_sentencepiece(bare / "another.model", OTHER_LANGUAGE)
    assert translate(bare, *DIRECT_FLAGS, lines=LINES) == right
    assert describe_folder(bare).subword_kind == "sentencepiece"


def test_an_argos_package_is_taken_by_its_own_folder(translate, made, bare, right, tmp_path):
    shutil.copy(made[1], bare.parent / "sentencepiece.model")
    write(bare.parent / "metadata.json", ['{"from_code": "en", "to_code": "de"}'])
    flags = ["--post_ensemble", "--workers", 1, "--details", tmp_path / "d.jsonl"]
    assert translate([bare.parent, bare], *flags, *DIRECT_FLAGS, lines=LINES) == right
    names = [each["member"] for each in read_json_lines(tmp_path / "d.jsonl")[0]["candidates"]]
    assert names == ["package"]


def test_opus_has_a_model_for_each_side_and_an_end_mark(translate, made, tmp_path):
    folder = reconfigured(made[0], tmp_path / "opus", add_source_eos=True)
    shutil.copy(made[1], folder / "source.spm")
    train_sentencepiece(folder / "target.spm", OTHER_LANGUAGE)
    pieces = made[2]
    assert translate(folder, *DIRECT_FLAGS, lines=LINES) == expected(
        folder, pieces.encode_as_pieces, pieces.decode
    )


def test_a_vocabulary_that_joins_two_models_finds_the_sources_or_asks(translate, command, made, tmp_path):
    pieces, other = made[2], train_sentencepiece(tmp_path / "other", OTHER_LANGUAGE, 40)
    targets = other.encode_as_pieces(" ".join(OTHER_LANGUAGE))
    folder = folder_for(lambda line: pieces.encode_as_pieces(line) + targets, tmp_path / "made/model")
    shutil.copy(made[1], folder / "sentencepiece.model")
    right = [score for _, score in directly(folder, list(map(pieces.encode_as_pieces, LINES)), ())]
    assert scored(translate, folder) == pytest.approx(right, abs=1e-4)
    shutil.copy(tmp_path / "other", folder / "de.spm")
    assert_refused(attempt(command, folder), "de.spm and", "alike")


def test_a_source_in_pieces_or_transforms_none_turns_them_off(translate, made, bare, right, tmp_path):
    shutil.copy(made[1], bare / "spm.model")
    flags = [*DIRECT_FLAGS, "--candidates_dir", tmp_path / "saved"]
    in_pieces = [" ".join(made[2].encode_as_pieces(line)) for line in LINES]
    assert translate(bare, *flags, lines=LINES) == right
    assert translate(bare, *flags, lines=in_pieces) == expected(bare, str.split, " ".join, in_pieces)
    assert translate(bare, *flags, "-transforms", "none", lines=LINES) == expected(bare, str.split, " ".join)


def attempt(command, folder):
    source = write(folder.parent / "source.txt", LINES)
    return command("translate", "-model", folder, "-src", source, "-output", folder.parent / "out")


def test_a_missing_subword_model_is_asked_for(translate, command, made, bare, right):
    assert_refused(attempt(command, bare), "was not found", "-src_subword_model")
    flags = ["-src_subword_model", made[1], "-tgt_subword_model", made[1]]
    assert translate(bare, *DIRECT_FLAGS, *flags, lines=LINES) == right
    assert "subword" not in translate.result.err


@pytest.mark.parametrize("still_loads", [False, True])
def test_a_cut_off_subword_model_is_named(command, made, bare, still_loads):
    assert "its subword model was not found" in command("inspect", bare).out
    content, end = made[1].read_bytes(), 0
    for _piece in range(24):
        end += 2 + content[end + 1]
    (bare / "source.spm").write_bytes(content[: end if still_loads else end + 3])
    assert_refused(attempt(command, bare), "source.spm is damaged")
    assert "source.spm is damaged" in command("inspect", bare).out


def test_two_subword_models_that_fit_alike_leave_the_choice_to_the_user(
    command, translate, made, bare, right
):
    shutil.copy(made[1], bare / "a.model")
    train_sentencepiece(bare / "b.model", CORPUS, 27)
    arguments = ["-model", bare, "-src", __file__, "-output", bare / "out"]
    assert_refused(command("translate", *arguments), "a.model", "b.model", "-src_subword_model")
    flags = ["-src_subword_model", bare / "a.model", "-tgt_subword_model", bare / "a.model"]
    assert translate(bare, *DIRECT_FLAGS, *flags, lines=LINES) == right


def test_bpe_codes_apply_unasked(translate, command, tmp_path):
    codes = train_bpe(tmp_path / "bpe.codes")

    def cut(line):
        return codes.segment(line).split()

    folder = folder_for(cut, tmp_path / "made/model")
    shutil.copy(tmp_path / "bpe.codes", folder)
    right = expected(folder, cut, lambda tokens: " ".join(tokens).replace("@@ ", ""))
    assert [line.removesuffix("@@") for line in translate(folder, *DIRECT_FLAGS, lines=LINES)] == [
        line.removesuffix("@@") for line in right
    ]
    write(folder / "bpe.codes", read(folder / "bpe.codes")[:8])
    assert_refused(attempt(command, folder), "may be cut off")


def test_an_argos_package_with_bpe_is_tokenised_by_moses(translate, tmp_path):
    from sacremoses import MosesDetokenizer, MosesTokenizer

    codes = train_bpe(tmp_path / "bpe.model")

    def cut(line):
        return codes.segment_tokens(MosesTokenizer("en").tokenize(line))

    def join(tokens):
        return MosesDetokenizer("de").detokenize(" ".join(tokens).replace("@@ ", "").split())

    folder = folder_for(cut, tmp_path / "model")
    write(tmp_path / "metadata.json", ['{"from_code": "en", "to_code": "de"}'])
    ours = translate(tmp_path, *DIRECT_FLAGS, lines=LINES)
    assert [line.removesuffix("@@") for line in ours] == [
        line.removesuffix("@@") for line in expected(folder, cut, join)
    ]


def test_opennmts_tokenizer_is_known_by_its_joiners(translate, tmp_path):
    train_bpe(tmp_path / "codes")
    tokenizer = pyonmttok.Tokenizer(
        "aggressive", joiner_annotate=True, bpe_model_path=str(tmp_path / "codes")
    )
    folder = folder_for(tokenizer, tmp_path / "made/model")
    shutil.copy(tmp_path / "codes", folder)
    assert translate(folder, *DIRECT_FLAGS, lines=LINES) == expected(folder, tokenizer, tokenizer.detokenize)


def from_transformers(family, root):
    """A random model through CTranslate2's converter, and the tokeniser that belongs to it."""
    require_extra("hf", "transformers")
    import tokenizers
    import transformers
    from ctranslate2.converters import TransformersConverter

    spm, saved = root / "made.spm", root / "saved"
    saved.mkdir()
    pieces = train_sentencepiece(spm)
    words = [pieces.id_to_piece(number) for number in range(3, pieces.get_piece_size())]

    def vocabulary(*tokens):
        return str(write(root / "vocab.json", [json.dumps({token: at for at, token in enumerate(tokens)})]))

    if family == "Marian":
        file = vocabulary("</s>", "<unk>", ">>deu<<", ">>nld<<", *words, "<pad>")
        tokenizer, files = (
            transformers.MarianTokenizer(str(spm), str(spm), file),
            ["source.spm", "target.spm"],
        )
    elif family == "M2M100":
        file = vocabulary("<s>", "<pad>", "</s>", "<unk>", *words)
        tags = list(transformers.M2M100Tokenizer(file, str(spm)).lang_token_to_id)
        tokenizer = transformers.M2M100Tokenizer(
            file, str(spm), additional_special_tokens=tags, num_madeup_words=0
        )
        files = ["sentencepiece.bpe.model"]
    elif family == "Bart":
        trained = tokenizers.ByteLevelBPETokenizer()
        trained.train_from_iterator(
            CORPUS, 290, special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"], show_progress=False
        )
        tokenizer, files = transformers.BartTokenizerFast(*trained.save_model(str(root))), ["tokenizer.json"]
    else:
        tokenizer = getattr(transformers, f"{family}Tokenizer")(str(spm), bos_token="<s>")
        files = ["sentencepiece.bpe.model"]
    network = {"Nllb": "M2M100", "MBart50": "MBart"}.get(family, family)
    layers = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    config = getattr(transformers, f"{network}Config")(
        vocab_size=len(tokenizer.get_vocab()),
        d_model=16,
        init_std=0.5,
        max_position_embeddings=64,
        pad_token_id=tokenizer.pad_token_id,
        eos_token_id=tokenizer.eos_token_id,
        decoder_start_token_id=tokenizer.pad_token_id if family == "Marian" else tokenizer.eos_token_id,
        tokenizer_class=type(tokenizer).__name__,
        normalize_before=network in ("M2M100", "MBart"),
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in layers.items()},
    )
    torch.manual_seed(0)
    transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(saved)
    tokenizer.save_pretrained(saved)
    TransformersConverter(str(saved), copy_files=files).convert(str(root / "folder"))
    return root / "folder", tokenizer


def scored(translate, folder, *flags, lines=LINES):
    return [
        float(line.split("\t")[1])
        for line in translate(folder, *DIRECT_FLAGS, "-with_score", *flags, lines=lines)
    ]


def direct_scores(folder, tokenizer, lines, prefix=()):
    sources = [tokenizer.convert_ids_to_tokens(tokenizer.encode(line)) for line in lines]
    return pytest.approx([score for _, score in directly(folder, sources, prefix)], abs=1e-4)


@pytest.mark.slow
def test_marian_gets_its_end_mark_and_the_language_that_is_asked_for(translate, command, tmp_path):
    folder, tokenizer = from_transformers("Marian", tmp_path)
    tagged = [f">>nld<< {line}" for line in LINES]
    right = direct_scores(folder, tokenizer, tagged)
    assert scored(translate, folder, "-tgt_lang", "nld") == right
    assert scored(translate, folder, "-tgt_lang", "deu", lines=tagged) == right
    in_pieces = [" ".join([*tokenizer.tokenize(line), "</s>"]) for line in tagged]
    assert scored(translate, folder, lines=in_pieces) == right
    assert_refused(attempt(command, folder), "source line 1 names no language", "-tgt_lang")
    members = write(tmp_path / "m.yaml", ['- {model: folder, prompt: ">>nld<< {src}"}'])
    assert translate([], "--post_ensemble", "--members", members, *DIRECT_FLAGS, lines=LINES) == translate(
        folder, *DIRECT_FLAGS, lines=tagged
    )
    files = ["-src", write(tmp_path / "in", [" ".join(LINES * 3)]), "-output", tmp_path / "out"]
    assert_refused(command("translate", "-model", folder, *files, "-tgt_lang", "nld"), "the model takes 62")

    saved = write(tmp_path / "m.yaml", ["- {hf: saved, max_length: 3}"])
    with Ensemble(members=saved, workers=1) as ensemble:
        assert len(ensemble.translate(tagged)) == len(tagged)
        with pytest.raises(PostEnsembleError, match="source line 2 names no language"):
            ensemble.translate([tagged[0], LINES[0]])


@pytest.mark.slow
@pytest.mark.parametrize(
    "family, source, target, tag",
    [
        ("Nllb", "fra_Latn", "deu_Latn", "deu_Latn"),
        ("M2M100", "fr", "de", "__de__"),
        ("MBart50", "fr_XX", "de_DE", "de_DE"),
        ("MBart", "fr_XX", "de_DE", "de_DE"),
    ],
)
def test_a_multilingual_model_needs_and_gets_its_languages(
    translate, command, tmp_path, family, source, target, tag
):
    folder, tokenizer = from_transformers(family, tmp_path)
    tokenizer.src_lang = source
    flags = ["-src_lang", source, "-tgt_lang", target]
    if family == "MBart":  # Its tag is the decoder's start, which takes none of the output's length.
        flags += ["-max_length", 13]
    assert scored(translate, folder, *flags) == direct_scores(folder, tokenizer, LINES, [tag])
    assert "does nothing" not in translate.result.err
    arguments = ["translate", "-model", folder, "-src", __file__, "-output", tmp_path / "out"]
    assert_refused(command(*arguments), folder, "-src_lang and -tgt_lang")
    assert_refused(command(*arguments, "-src_lang", source, "-tgt_lang", "german"), "no language 'german'")


@pytest.mark.slow
def test_bart_is_cut_by_its_tokenizer_json_and_takes_a_prompt(translate, command, tmp_path):
    folder, tokenizer = from_transformers("Bart", tmp_path)
    assert scored(translate, folder) == direct_scores(folder, tokenizer, LINES)

    def cut(line):
        return tokenizer.convert_ids_to_tokens(tokenizer.encode(f"kalo: {line}"))

    def join(tokens):
        return tokenizer.decode(tokenizer.convert_tokens_to_ids(tokens), skip_special_tokens=True)

    members = write(tmp_path / "m.yaml", ['- {model: folder, prompt: "kalo: {src}"}'])
    ours = translate([], "--post_ensemble", "--members", members, *DIRECT_FLAGS, lines=LINES)
    assert [line.split() for line in ours] == [line.split() for line in expected(folder, cut, join)]
    (folder / "tokenizer.json").unlink()
    assert_refused(attempt(command, folder), "its tokenizer.json was not found")
