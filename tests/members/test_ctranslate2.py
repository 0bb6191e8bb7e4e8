"""A CTranslate2 folder wherever -model is taken, held against CTranslate2 itself and the host."""

import itertools
import json
import shutil
from unittest import mock

import ctranslate2
import pytest

from onmt_postens import Ensemble
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.errors import InputError
from onmt_postens.members.ctranslate2.description import describe_folder
from onmt_postens.members.ctranslate2.folder import is_ctranslate2
from onmt_postens.members.ctranslate2.member import int8_overflows
from onmt_postens.members.lineup import separate_members
from tests.ctranslate2_models import DIRECT_FLAGS, converted, directly, reconfigured
from tests.helpers import (
    SOURCES,
    assert_refused,
    is_healthy,
    random_lines,
    read_json_lines,
    request,
    wait_until,
    write,
)
from tests.host_defaults import like_the_host
from tests.models import TRANSFORMER, edited, forced
from tests.servers import serving

translate = pytest.fixture(like_the_host)


@pytest.fixture(scope="module")
def checkpoint(model):
    return model(1, **TRANSFORMER)


@pytest.fixture(scope="module")
def folder(checkpoint, tmp_path_factory):
    return converted(checkpoint, tmp_path_factory.mktemp("ct2") / "en-de-1.3")


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


@pytest.fixture
def refused(command, tmp_path):
    def call(models, flags, *causes):
        source = write(tmp_path / "in", ["w1 w2"])
        result = command("translate", "-model", *models, "-src", source, "-output", tmp_path / "out", *flags)
        assert_refused(result, *causes)

    return call


def candidates(path, lines=SOURCES, **options):
    with Ensemble([path], workers=1, **options) as ensemble:
        return ensemble.candidates(lines)


def direct_lines(folder, lines=SOURCES):
    return [" ".join(tokens) for tokens, _ in directly(folder, [line.split() for line in lines])]


def test_the_real_folder_gives_its_known_output(translate, shared):
    real = shared / "models-other/ctranslate2-aren"
    assert translate(real, lines=["آ ت ز م و ن", "", "آ ت ز م و ن"]) == ["a t z m o n", "", "a t z m o n"]
    assert "warning" not in translate.result.err
    described = describe_folder(real)
    assert (described.encoder_layers, described.width, described.subword_kind) == (6, 32, None)


def test_text_and_scores_are_ctranslate2s_own(translate, folder):
    rows = [line.split("\t") for line in translate(folder, *DIRECT_FLAGS, "-with_score")]
    expected = directly(folder, [line.split() for line in SOURCES])
    assert [text.split() for text, _ in rows] == [tokens for tokens, _ in expected]
    assert [float(score) for _, score in rows] == pytest.approx([score for _, score in expected], abs=1e-4)
    assert "en-de-1.3: CTranslate2, stored as float32" in translate.result.err


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"beam_size": 1},
        {"length_penalty": "wu", "alpha": 0.6},
        {"length_penalty": "none", "pool_size": 3},
        {"max_length_ratio": 0.1},
        {"min_length": 9, "max_length_ratio": 0, "beam_size": 1},
        {"ban_unk_token": True},
        {"replace_unk": True},
        {"block_ngram_repeat": 1},
    ],
    ids=str,
)
def test_it_searches_as_the_host_does(folder, checkpoint, options):
    # A copied word would hide that two searches found different tokens.
    lines, options = random_lines(40, 5), {"replace_unk": False} | options
    ours, hosts = (
        candidates(folder, lines, **options),
        candidates(checkpoint, lines, engine="host", **options),
    )
    pairs = [pair for both in zip(ours, hosts, strict=True) for pair in zip(*both, strict=True)]
    same = [(our, host) for our, host in pairs if our.text == host.text]
    # CTranslate2 refills the place of a beam that has ended, and so now and then finds another text.
    assert len(same) >= (1 if options.get("beam_size") == 1 else 0.85) * len(pairs)
    for our, host in same:
        assert (our.length, our.rank) == (host.length, host.rank)
        assert (our.log_prob, our.search_score) == pytest.approx((host.log_prob, host.search_score), abs=1e-3)


def test_a_lines_output_does_not_depend_on_its_batch(translate, folder):
    lines = ["", *SOURCES, "  ", "</s>"]
    together = translate(folder, "-n_best", 2, lines=lines)
    assert together == translate(folder, "-n_best", 2, "-batch_size", 1, lines=lines)
    assert together[:2] + together[-4:] == [""] * 6
    assert len(together) == 2 * len(lines)


def test_replace_unk_copies_the_users_word_or_its_phrase(translate, folder, tmp_path):
    lines, flags = ["qq1 " * 8 + "qq1"], ["-min_length", 5]
    plain = translate(folder, *flags, lines=lines)[0]
    assert "<unk>" in plain
    flags.append("-replace_unk")
    assert translate(folder, *flags, lines=lines) == [plain.replace("<unk>", "qq1")]
    table = write(tmp_path / "table", ["qq1|||new"])
    assert translate(folder, *flags, "-phrase_table", table, lines=lines) == [plain.replace("<unk>", "new")]


def test_an_unknown_first_word_is_copied_by_its_own_lines_attention(translate, folder):
    lines, flags = random_lines(60, 7), ["-min_length", 3, "-max_length", 4]
    assert sum(line.startswith("<unk>") for line in translate(folder, *flags, lines=lines)) > 5
    flags.append("-replace_unk")
    assert translate(folder, *flags, lines=lines) == translate(folder, *flags, "-batch_size", 1, lines=lines)


def test_a_prefix_starts_the_output_as_with_the_host(translate, folder, checkpoint, tmp_path):
    starts = write(tmp_path / "starts", ["w3 w4", "", "w9", "Zürich"])
    flags = ["-tgt", starts, "-tgt_file_prefix", "-beam_size", 1, "-replace_unk"]
    ours = translate(folder, *flags, lines=SOURCES[:4])
    assert "not follow" not in translate.result.err
    assert ours == translate(checkpoint, *flags, lines=SOURCES[:4])
    assert ours[0].startswith("w3 w4")


def test_samples_follow_the_seed_and_carry_the_models_probability(folder, checkpoint):
    def draw(seed):
        options = {"random_sampling_topk": -1, "random_sampling_temp": 0.7, "replace_unk": False}
        return candidates(folder, SOURCES[:3], pool_size=4, seed=seed, **options)

    first = draw(1)
    assert first == draw(1) != draw(2)
    assert len({each.text for each in first[0]}) > 1
    for each in first[0]:
        assert each.sampled
        assert each.log_prob == pytest.approx(forced(checkpoint, SOURCES[0], each.text)[0], abs=1e-3)


def test_a_long_source_is_read_whole(translate, folder):
    line = " ".join(["w1"] * 1024 + ["w7"] * 1500)
    ((tokens, score),) = directly(folder, [line.split()])
    text, ours = translate(folder, *DIRECT_FLAGS, "-with_score", lines=[line])[0].split("\t")
    assert (text.split(), float(ours)) == (tokens, pytest.approx(score, abs=1e-4))


def test_it_is_a_member_beside_checkpoints_and_in_a_members_file(translate, folder, model, tmp_path):
    members = write(
        tmp_path / "m.yaml", [f"- {folder}", f"- {{model: {folder}/model.bin, name: b, max_length: 2}}"]
    )
    flags = ["--post_ensemble", "--members", members, "--details", tmp_path / "d.jsonl", "--workers", 2]
    translate([model(2)], *flags, *DIRECT_FLAGS)
    rows = [row["candidates"] for row in read_json_lines(tmp_path / "d.jsonl")]
    assert [each["member"] for each in rows[0]] == ["m2", "en-de-1.3", "b"]
    assert [row[1]["text"] for row in rows] == direct_lines(folder)
    assert max(len(row[2]["text"].split()) for row in rows) == 2


@pytest.mark.slow
def test_it_is_served(folder):
    with serving("-model", folder, *DIRECT_FLAGS, "--no_replace_unk") as server:
        wait_until(lambda: is_healthy(server.url))
        _, reply = request(f"{server.url}/translate", [{"src": line} for line in SOURCES])
    assert [each["tgt"] for each in reply[0]] == direct_lines(folder)


def test_saved_candidates_follow_its_files_and_not_its_path(translate, copy, tmp_path):
    flags = ["--candidates_dir", tmp_path / "saved", "--workers", 1]
    first = translate(copy, *flags)
    moved = copy.rename(tmp_path / "moved")
    assert translate(moved, *flags) == first
    assert "reusing" in translate.result.err
    (vocabulary,) = moved.glob("*vocabulary.json")
    vocabulary.write_text(vocabulary.read_text().replace('"w1"', '"other"'))
    assert translate(moved, *flags) != first
    assert "reusing" not in translate.result.err


def test_text_vocabularies_of_each_side_are_read(translate, folder, copy):
    (shared,) = copy.glob("shared_vocabulary.json")
    tokens = json.loads(shared.read_text())
    shared.unlink()
    write(copy / "source_vocabulary.txt", tokens)
    write(copy / "target_vocabulary.txt", [token.replace("w", "x") for token in tokens])
    assert translate(copy, *DIRECT_FLAGS) == [line.replace("w", "x") for line in direct_lines(folder)]
    assert not describe_folder(copy).shares_vocabulary


@pytest.mark.parametrize("ends", [["\r\n", "\n"], ["\r\n"] * 43 + [""], ["\n"] * 43 + ["\r\n"]])
def test_a_vocabulary_with_mixed_line_ends_is_refused(translate, refused, folder, copy, ends):
    def save(ends):
        text = "".join(token + end for token, end in zip(tokens, itertools.cycle(ends)))
        (copy / "shared_vocabulary.txt").write_bytes(text.encode())

    tokens = json.loads((copy / "shared_vocabulary.json").read_text())
    (copy / "shared_vocabulary.json").unlink()
    save(["\r\n"])
    assert translate(copy, *DIRECT_FLAGS) == direct_lines(folder)
    save(ends)
    refused([copy], [], "shared_vocabulary.txt", "line ends")


def test_source_features_are_passed_on(translate, refused, model, tmp_path):
    checkpoint = model(1, features=("A", "B"), feat_merge="sum", feat_vec_size=16, **TRANSFORMER)
    folder = converted(checkpoint, tmp_path / "features")
    lines = ["w1￨A w2￨B qq1￨A", "w1￨B w2￨A"]
    flags = ["-beam_size", 1, "-n_src_feats", 1, "-replace_unk"]
    assert translate(folder, *flags, lines=lines) == translate(checkpoint, *flags, lines=lines)
    refused([folder], [], "source line 1", "1 features")


@pytest.mark.parametrize(
    "options, compute_type",
    [({}, "default"), ({"speed": "fast"}, "auto"), ({"precision": "fp16"}, "float16")],
)
def test_the_device_the_threads_and_the_type_are_passed_on(folder, monkeypatch, options, compute_type):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    (spec,) = separate_members([folder], DecodeSettings().updated(options))
    with mock.patch.object(ctranslate2, "Translator") as translator:
        spec.load("cuda:3")
    translator.assert_called_once_with(
        str(folder), device="cuda", device_index=3, compute_type=compute_type, intra_threads=1
    )


def test_a_device_that_is_not_there_is_named(folder):
    (spec,) = separate_members([folder], DecodeSettings())
    with pytest.raises(InputError, match="cannot load .* on cuda:99"):
        spec.load("cuda:99")


def test_an_int8_folder_runs_as_it_is_stored(translate, checkpoint, tmp_path):
    small = converted(checkpoint, tmp_path / "small", "int8")
    if not int8_overflows():
        assert translate(small, *DIRECT_FLAGS) == direct_lines(small)
    assert describe_folder(small).weight_type == "int8"


def test_int8_is_not_computed_where_it_overflows(translate, checkpoint, tmp_path, monkeypatch):
    small = converted(checkpoint, tmp_path / "small", "int8")
    right = translate(small, *DIRECT_FLAGS, "-with_score", "-precision", "fp32")
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    for flags in ([], ["--speed", "fast"], ["-precision", "int8"]):
        assert translate(small, *DIRECT_FLAGS, "-with_score", *flags) == right
        assert "in float32" in translate.result.err


def test_settings_that_it_cannot_follow_are_named(translate, folder):
    flags = ["-coverage_penalty", "wu", "-beta", 0.2, "-tgt_lang", "de", "--engine", "host"]
    assert translate(folder, *DIRECT_FLAGS, *flags) == direct_lines(folder)
    for name in ("-coverage_penalty", "-beta", "-tgt_lang does nothing", "--engine host"):
        assert name in translate.result.err


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["-n_best", 6], "-beam_size"),
        (["-report_align"], "-report_align"),
        (["-tgt", __file__], "-tgt scores"),
        (["-tgt_file_prefix"], "needs -tgt"),
        (["-random_sampling_topk", 99], "only 44 words"),
        (["-world_size", 2, "-gpu_ranks", 0, 1], "-world_size"),
        (["--runtime_ensemble", "EnsSum"], "cannot join a runtime ensemble"),
    ],
)
def test_what_it_cannot_do_is_refused(refused, folder, flags, cause):
    refused([folder], flags, cause)


def test_a_runtime_ensemble_refuses_it_by_name(refused, folder, checkpoint, tmp_path):
    refused([checkpoint, folder], [], folder, "--post_ensemble")
    members = write(tmp_path / "m.yaml", [f"- {{model: [{checkpoint}, {folder}], runtime_ensemble: EnsMul}}"])
    refused([checkpoint], ["--post_ensemble", "--members", members], "member 1", folder, "runtime ensemble")
    with pytest.raises(InputError, match="CTranslate2"):
        Ensemble([checkpoint, folder], "EnsSum")


def cut(path, share):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])


def rename_spec(folder, name):
    weights = folder / "model.bin"
    stored = b"\x10\x00TransformerSpec"
    weights.write_bytes(weights.read_bytes().replace(stored, bytes([len(name) + 1, 0]) + name))


@pytest.mark.parametrize(
    "damage, cause",
    [
        (lambda folder: cut(folder / "model.bin", 0.6), "model.bin is cut off"),
        (lambda folder: cut(folder / "model.bin", 0), "model.bin is cut off"),
        (lambda folder: (folder / "model.bin").unlink(), "has no model.bin"),
        (
            lambda folder: write(folder / "model.bin", ["version https://git-lfs.github.com/spec/v1"]),
            "Git LFS",
        ),
        (lambda folder: write(folder / "model.bin", ["<html>Not found</html>"]), "model.bin is damaged"),
        (lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        (lambda folder: write(folder / "config.json", ['{"model_type": "marian"}']), "config.json has no"),
        (lambda folder: (folder / "shared_vocabulary.json").unlink(), "has no source_vocabulary"),
        (lambda folder: cut(folder / "shared_vocabulary.json", 0.5), "not valid JSON"),
        (lambda folder: write(folder / "shared_vocabulary.json", ['["<unk>"]']), "has 1 tokens"),
        (lambda folder: rename_spec(folder, b"WhisperSpec"), "Whisper"),
        (lambda folder: rename_spec(folder, b"TransformerDecoderSpec"), "generator"),
    ],
)
def test_a_damaged_or_foreign_folder_is_named(refused, copy, damage, cause):
    damage(copy)
    refused([copy], [], copy, cause)


def test_a_model_without_a_start_token_is_refused(refused, folder, tmp_path):
    refused([reconfigured(folder, tmp_path / "f", decoder_start_token=None)], [], "decoder_start_token")


def test_no_output_overwrites_its_files(refused, copy):
    refused([copy], ["-output", copy / "config.json"], "would overwrite")


def test_other_folders_and_files_are_left_to_the_checkpoint_reader(checkpoint, folder, tmp_path):
    for name in ("config.json", "vocab.json", "model.00.safetensors"):
        write(tmp_path / name, ["{}"])
    assert not is_ctranslate2(tmp_path)
    assert not is_ctranslate2(edited(checkpoint, tmp_path / "model.bin", lambda content: None))
    assert is_ctranslate2(folder / "model.bin")
