"""`train --src --tgt` and `distill`. The text is synthetic."""

import json
import random
import re
import shlex
import shutil
import unicodedata
from types import SimpleNamespace

import pytest
import sacrebleu
import sentencepiece
import torch
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens import Ensemble
from onmt_postens.checkpoints.mark import MARK_OPTION, Mark
from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.cli import translate_flags
from onmt_postens.cli.main import run
from onmt_postens.host.training import checkpoint_bytes
from onmt_postens.members.subwords import with_marked_decoding
from onmt_postens.runtime.pool import Machine
from onmt_postens.search.settings import DecodeSettings
from onmt_postens.training.designs import DESIGNS, fitting_design
from onmt_postens.training.pairs import Split, split_pairs
from onmt_postens.training.raw_corpus import (
    CorpusSize,
    prepare_raw_corpus,
    prepared_from,
    refuse_foreign_files,
)
from onmt_postens.training.raw_training import RawRecipe
from onmt_postens.training.subword_model import learn_subword_model
from tests.helpers import assert_refused, read, read_json_lines, write
from tests.models import stock
from tests.pages import arguments

WORDS = {"cat": "Katze", "door": "Tür", "big": "groß", "yes,": "是，", "rain": "дождь", "UNK": "<unk>"}
MEMBER = "Random/seed01.pt"


def invented_pairs(count, seed=0):
    generator = random.Random(seed)
    lines = (generator.choices(list(WORDS), k=generator.randint(2, 5)) for _ in range(count))
    return [(" ".join(words), " ".join(map(WORDS.get, words))) for words in lines]


def pair_flags(folder, pairs, prefix=""):
    sources, targets = zip(*pairs, strict=True)
    files = write(folder / f"{prefix}src", sources), write(folder / f"{prefix}tgt", targets)
    return [f"--{prefix}src", files[0], f"--{prefix}tgt", files[1]]


@pytest.fixture(scope="module")
def cutter():
    lines = [text for pair in invented_pairs(200) for text in pair]
    return sentencepiece.SentencePieceProcessor(model_proto=learn_subword_model([*lines, "… ½ ＡＢ ﬁ"]))


@given(st.lists(st.sampled_from([*WORDS.values(), "…", "½", "ＡＢ", "ﬁ", "<s>", "new", "🙂"])), st.data())
def test_subwords_give_the_text_back_as_it_was_written(cutter, words, data):
    space = data.draw(st.sampled_from([" ", "  ", "\t", "\xa0", "\u3000"]))
    form = data.draw(st.sampled_from(["NFC", "NFD"]))
    pieces = cutter.encode_as_pieces(unicodedata.normalize(form, space.join(words)))
    assert cutter.decode_pieces(pieces) == " ".join(words)
    assert " ".join(pieces).split() == pieces and "<unk>" not in pieces


def test_no_validation_source_is_trained_on():
    pairs = invented_pairs(3000)
    for valid in (None, pairs[:50]):
        split = split_pairs(pairs, valid)
        held = {source for source, _ in split.valid}
        assert held and sorted(split.train) == sorted(pair for pair in pairs if pair[0] not in held)


def test_the_host_takes_every_design_and_long_targets_are_not_capped(tmp_path):
    pairs = [(source, f"{target} " * 9) for source, target in invented_pairs(100)]
    corpus = prepare_raw_corpus(Split(pairs[10:], pairs[:10]), tmp_path)
    sizes = [
        checkpoint_bytes(RawRecipe(corpus, name, 2, Machine()).recipe().options, name) for name in DESIGNS
    ]
    assert sizes == sorted(sizes)
    cut = zip(read(tmp_path / "train.pieces.src"), read(tmp_path / "train.pieces.tgt"), strict=True)
    ratio = corpus.mark.decoding["max_length_ratio"]
    assert all(len(target.split()) < ratio * len(source.split()) for source, target in cut)
    large = CorpusSize(4_000_000, 10**8, 10**8, 32_000)
    assert [fitting_design(large, on_gpu) for on_gpu in (False, True)] == ["lstm-256", "transformer-512"]


@pytest.mark.parametrize(
    ("change", "causes"),
    [
        (lambda sources, targets: (sources, targets[:-1]), ["60", "59"]),
        (lambda sources, targets: (sources, [""] * 60), ["no line with text on both sides"]),
        (lambda sources, targets: (sources, sources), ["the same text"]),
        (lambda sources, targets: (sources[:9], targets[:9]), ["at least 20"]),
        (lambda sources, targets: ([f"{line} " * 300 for line in sources], targets), ["over 512 subwords"]),
        (
            lambda sources, targets: ([line.replace("oo", "o@@ o") for line in sources], targets),
            ["src", "@@"],
        ),
        (lambda sources, targets: (sources, [f"▁{line}" for line in targets]), ["tgt", "raw text"]),
    ],
)
def test_bad_pairs_are_refused_before_anything_is_written(command, tmp_path, change, causes):
    sources, targets = change(*zip(*invented_pairs(60), strict=True))
    files = ["--src", write(tmp_path / "src", sources), "--tgt", write(tmp_path / "tgt", targets)]
    assert_refused(command("train", *files, "--out", tmp_path / "out"), *causes)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("train --src a", "--tgt"),
        ("train --src a --tgt b -config c", "either it or -config"),
        ("train --src a --tgt b --valid_src a", "both --valid_src and --valid_tgt"),
        ("distill --src a", "-model"),
        ("distill -model a.pt --src a -output b", "-output has no effect"),
        ("distill -model a.pt --src a", "a student needs at least"),
    ],
)
def test_flags_that_cannot_be_meant(command, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a", ["one"]), write(tmp_path / "b", ["eins"])
    assert_refused(command(*words.split(), "--out", "out"), cause)


@pytest.mark.parametrize(
    ("words", "own"),
    [
        ("train --tgt tgt", "data/valid.src"),
        ("train --tgt tgt", "Random/seed01.pt"),
        ("distill -model a.pt", "data/vocab"),
        ("distill -model a.pt", "student.pt"),
        ("distill -model a.pt", "runs/seed01/run.json"),
    ],
)
def test_files_that_were_in_the_folder_survive(command, tmp_path, monkeypatch, words, own):
    monkeypatch.chdir(tmp_path)
    pair_flags(tmp_path, invented_pairs(60))
    (tmp_path / own).parent.mkdir(parents=True, exist_ok=True)
    write(tmp_path / own, ["mine"])
    assert_refused(command(*words.split(), "--src", "src", "--out", "."), "another --out")
    assert read(tmp_path / own) == ["mine"]


def test_a_preparation_that_was_cut_short_is_done_again(tmp_path, monkeypatch):
    split = split_pairs(invented_pairs(200), None)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("onmt_postens.training.raw_corpus.write_vocabulary", lambda *_: 1 / 0)
        prepare_raw_corpus(split, tmp_path / "data")
    refuse_foreign_files(tmp_path, "Random")
    assert prepared_from(split, tmp_path / "data") is None
    assert prepare_raw_corpus(split, tmp_path / "data") == prepared_from(split, tmp_path / "data")


@pytest.mark.parametrize("host_flags", [[], ["-beta", "0.1"]])
def test_a_flag_overrides_the_mark_even_at_the_hosts_default(host_flags):
    marked = {"min_length": 1, "max_length": 400, "ban_unk_token": True}
    checkpoint = SimpleNamespace(mark=Mark("subwords.model", marked | {"max_length_ratio": 3.0}))
    assert with_marked_decoding(DecodeSettings(), checkpoint).max_length_ratio == 0

    def decoding(settings):
        return {name: getattr(with_marked_decoding(settings, checkpoint), name) for name in marked}

    assert decoding(translate_flags.parse(host_flags)[1]) == marked
    for name in marked:
        given = {name: getattr(DecodeSettings, name)}
        assert decoding(DecodeSettings().updated(given)) == marked | given
        if name != "ban_unk_token":  # No flag turns it off.
            assert (
                decoding(translate_flags.parse([*host_flags, f"-{name}", str(given[name])])[1])
                == marked | given
            )


@pytest.mark.slow
def test_a_dry_run_warns_and_plans_and_writes_nothing(command, tmp_path):
    files = pair_flags(tmp_path, [("", "no source"), *invented_pairs(60)])
    result = command("train", *files, "--members", 3, "--out", tmp_path / "out", "--dry_run")
    assert "3 of 3 runs are left" in result.out and not (tmp_path / "out").exists()
    for said in ("empty side, on line 1", "very few", "bi-LSTM", "Expect"):
        assert said in result.err


@pytest.mark.slow
def test_learn_is_not_suggested_for_lines_too_few_to_learn_from(command, tmp_path):
    flags = [*pair_flags(tmp_path, invented_pairs(60)), "--members", 2, "--epochs", 1, "--devices", "cpu"]
    printed = command("train", *flags, "--out", tmp_path / "out").out
    assert "--post_ensemble" in printed and "onmt_postens learn" not in printed


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The arguments of a finished `train`, whose last is its folder."""
    folder = tmp_path_factory.mktemp("raw")
    flags = ["train", *pair_flags(folder, invented_pairs(5000)), "--members", 2, "--epochs", 3]
    flags += ["--devices", "cpu", "--out", folder / "my models"]
    assert run(list(map(str, flags))) == 0
    return flags


@pytest.mark.slow
def test_the_printed_command_turns_raw_text_into_raw_text(command, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out = trained[-1]
    again = command(*trained)
    assert again.status == 0 and "training (log" not in again.err
    shutil.copy(out / "data/valid.src", "input.txt")
    translate, learn = (line for line in again.out.splitlines() if line.startswith("  onmt_"))
    assert command(*arguments(translate)).status == 0
    assert command(*arguments(learn)).status == 0

    best, targets = read(tmp_path / "best.txt"), read(out / "data/valid.tgt")
    assert sum(map(str.__eq__, best, targets)) > len(targets) / 2
    assert best == [line["text"] for line in read_json_lines(out / "Random/valid.jsonl")]
    (row,) = (line.split() for line in again.out.splitlines() if line.startswith("PostCosB"))
    assert row[1] == f"{sacrebleu.corpus_chrf(best, [targets]).score:.2f}"
    assert_refused(command(*trained, *pair_flags(tmp_path, invented_pairs(99))), "other text")
    assert_refused(command(*trained, "--epochs", 5), "--epochs was 3, and is now 5")
    assert_refused(command(*trained, "--epochs", 5, "--preset", "lstm-256"), "hidden_size was 128")


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["-replace_unk"]])
def test_a_literal_unk_is_not_blamed_on_a_missing_flag(command, trained, tmp_path, flags):
    files = ["-src", write(tmp_path / "in", ["UNK UNK UNK"] * 4), "-output", tmp_path / "out"]
    result = command("translate", *files, "-model", trained[-1] / MEMBER, *flags)
    assert "no token for a word" in result.err and "-replace_unk" not in result.err


@pytest.mark.slow
def test_the_stock_command_decodes_a_converted_member_as_advised(command, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    advice = command("convert", trained[-1] / MEMBER, "--output", "new.pt").err
    shutil.copy(trained[-1] / "Random" / re.search(r"keep (\S+) beside", advice)[1], tmp_path)
    flags = shlex.split(re.search("need: (.*)", advice)[1])
    assert "-ban_unk_token" in flags and "-max_length_ratio" in flags
    assert stock(tmp_path, ["new.pt"], *flags, lines=["big door"]) == ["groß Tür"]


@pytest.mark.slow
def test_a_marked_checkpoint_cuts_its_own_text_everywhere(command, trained, tmp_path):
    shutil.copytree(trained[-1] / "Random", tmp_path / "moved")
    models, source = sorted((tmp_path / "moved").glob("*.pt")), write(tmp_path / "in", ["big door", "", "🙂"])

    def translated(*flags):
        result = command("translate", "-src", source, "-output", tmp_path / "out", "-model", *flags)
        assert result.status == 0, result.err
        return read(tmp_path / "out")

    alone = translated(models[0])
    assert alone[:2] == ["groß Tür", ""] and alone[2] and "▁" not in alone[2]
    assert translated(models[0], "--engine", "host") == alone
    assert translated(*models, "--runtime_ensemble", "EnsSum")[0] == "groß Tür"
    assert translated(models[0], "-max_length", 1)[0] == "groß"
    with Ensemble(models[:1]) as ensemble:
        assert ensemble.translate(["big door"]) == ["groß Tür"]

    (subwords,) = (tmp_path / "moved").glob("*.model")
    assert str(subwords) in command("inspect", models[0]).out
    subwords.unlink()
    assert_refused(command("translate", "-src", source, "-model", models[0]), subwords.name, "beside")
    saved = torch.load(models[0], weights_only=False)
    getattr(saved["opt"], MARK_OPTION)["version"] = 2
    torch.save(saved, models[0])
    assert_refused(command("translate", "-src", source, "-model", models[0]), "later release")


@pytest.mark.slow
def test_a_student_learns_from_the_teacher_alone_and_a_second_run_repeats_nothing(command, tmp_path):
    teacher = f"def load(): return lambda lines: [' '.join(map({WORDS}.get, line.split())) for line in lines]"
    write(tmp_path / "teacher.py", [teacher, "def outvoted(): return lambda lines: ['no'] * len(lines)"])
    members = {"a": "outvoted", "b": "load", "c": "load"}
    write(
        tmp_path / "members.yaml",
        [f"- {{python: 'teacher.py:{members[name]}', name: {name}}}" for name in members],
    )
    source = write(tmp_path / "unlabelled", (source for source, _ in invented_pairs(20_000)))
    flags = ["distill", "--members", tmp_path / "members.yaml", "--src", source, "--out", tmp_path / "out"]
    flags += ["--epochs", 3, "--devices", "cpu", "--workers", 1]
    first = command(*flags)
    scores = {line.split()[0]: float(line.split()[1]) for line in first.out.splitlines()[1:4]}
    assert scores["Teacher"] == scores["b"] == 100 and scores["Student"] > 80
    assert "teacher's own outputs" in first.out and "no" not in read(tmp_path / "out/data/valid.tgt")

    student = shlex.split(first.out.splitlines()[-1])[2]
    assert open_checkpoint(student).mark
    again = command(*flags)
    assert again.out == first.out and "training (log" not in again.err
    assert json.loads((tmp_path / "out/data/pairs.json").read_text())["version"] == 1
