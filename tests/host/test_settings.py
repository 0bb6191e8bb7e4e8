"""Settings and sources that would give other text than the user expects: mended, warned of, or refused."""

import os
import re
from pathlib import Path

import pytest
import torch

from onmt_postens.cli import translate_flags
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.ensemble import Ensemble
from onmt_postens.members.lineup import separate_members
from onmt_postens.runtime.call import RunSettings
from onmt_postens.runtime.plan import Plan
from onmt_postens.runtime.pool import Machine
from onmt_postens.selection.settings import SelectionSettings
from tests.helpers import PAPER_FLAGS, SOURCES, assert_refused, random_lines, read, read_json_lines, write
from tests.host_defaults import HOST_DEFAULTS
from tests.models import edited, forced, stock

ENGINES = pytest.mark.parametrize("engine", ["auto", "host"])
SAMPLING = ["-random_sampling_topk", -1, "-seed", 3]
NO_SUCH_GPU = 63


@pytest.fixture
def attempt(command, tmp_path):
    def call(*flags):
        source = write(tmp_path / "attempt.txt", SOURCES)
        return command("translate", "-src", source, "-output", tmp_path / "never.txt", *flags)

    return call


def test_blank_lines_do_not_count_in_the_logged_score(model, translate):
    lines = translate(model(), "-with_score", lines=["", SOURCES[0], " ", "", SOURCES[1]])
    scores = [float(lines[place].split("\t")[1]) for place in (1, 4)]
    mean, count = re.search(r"PRED SCORE: (\S+),.*SENTENCES: (\d+)", translate.result.err).groups()
    assert (float(mean), count) == (pytest.approx(sum(scores) / 2, abs=1e-4), "2")


def test_a_cold_samples_score_is_the_hosts_and_its_log_probability_is_the_models(
    model, trio, translate, tmp_path
):
    flags = ["-random_sampling_topk", 1, "-random_sampling_temp", 0.1, "-beam_size", 1, "-min_length", 2]
    flags += ["-length_penalty", "none", "-max_length_ratio", 0]
    expected = stock(tmp_path, [model()], *flags, "-with_score", lines=SOURCES[:1])[0].split("\t")
    text, score = translate(model(), *flags, "-with_score", lines=SOURCES[:1])[0].split("\t")
    assert (text, float(score)) == (expected[0], pytest.approx(float(expected[1]), abs=1e-3))
    translate(trio, *flags, "--post_ensemble", "--details", tmp_path / "details", lines=SOURCES[:1])
    first = read_json_lines(tmp_path / "details")[0]["candidates"][0]
    assert first["log_prob"] == pytest.approx(forced(trio[0], SOURCES[0], first["text"])[0], abs=1e-3)


@pytest.mark.parametrize("rare", [[], ["-beta", "0"]], ids=["our parser", "the host's parser"])
def test_a_repeated_model_flag_adds_and_the_command_line_replaces_a_config(tmp_path, rare):
    config = write(tmp_path / "config.yaml", ["model: [x.pt, y.pt]"])
    common = ["-src", "in", *rare]
    for more in ([], ["-config", str(config)]):
        flags, _ = translate_flags.parse([*more, "-model", "a.pt", "--model", "b.pt", "c.pt", *common])
        assert flags.models == ["a.pt", "b.pt", "c.pt"]
    assert translate_flags.parse(["-config", str(config), *common])[0].models == ["x.pt", "y.pt"]


def test_repeated_model_flags_give_the_hosts_ensemble(trio, translate, tmp_path):
    repeated = [each for path in trio for each in ("-model", path)]
    expected = stock(tmp_path, trio)
    assert translate([], *repeated, *HOST_DEFAULTS) == expected
    assert expected != stock(tmp_path, trio[-1:])


@ENGINES
def test_a_source_in_another_language_is_warned_of(model, translate, engine):
    translate(model(), "--engine", engine)
    assert "not in the vocabulary" not in translate.result.err
    translate(model(), "--engine", engine, lines=[line.replace("w", "x") for line in SOURCES])
    assert "not in the vocabulary" in translate.result.err


def test_the_papers_checkpoints_draw_no_warning_and_keep_their_short_list(shared, translate):
    models = sorted((shared / "models").glob("*.pt"))
    lines = read(shared / "data/sumdata/Giga/input.txt")[:40]
    translate(models, *PAPER_FLAGS, "--post_ensemble", "--speed", "fast", "--workers", 1, lines=lines)
    assert "warning" not in translate.result.err
    assert "keeps them all" not in translate.result.err


@pytest.mark.parametrize("search", [[], ["-precision", "fp16"]])
@pytest.mark.parametrize("size", [1, 2])
def test_no_blocked_ngram_comes_twice(model, translate, size, search):
    def repeats(line):
        words = line.split()
        ngrams = [tuple(words[start : start + size]) for start in range(len(words) - size + 1)]
        return len(set(ngrams)) < len(ngrams)

    flags = ["-min_length", 12, "--no_replace_unk", *search]
    lines = [f"w{word} " * 9 for word in range(16)]
    assert any(map(repeats, translate(model(), *flags, lines=lines)))
    assert not any(map(repeats, translate(model(), *flags, "-block_ngram_repeat", size, lines=lines)))


@pytest.mark.parametrize(
    ("idle", "cure"),
    [
        (["-random_sampling_temp", 0.5], ["-random_sampling_topk", 5, "-beam_size", 1]),
        (["-phrase_table", "TABLE", "--no_replace_unk"], ["-replace_unk"]),
        (["-ignore_when_blocking", "w1"], ["-block_ngram_repeat", 2]),
        (["-src_prefix", "w1"], ["-transforms", "prefix"]),
    ],
)
def test_a_flag_that_does_nothing_alone_names_the_one_it_needs(model, translate, tmp_path, idle, cure):
    idle = [write(tmp_path / "table", ["w1|||X"]) if each == "TABLE" else each for each in idle]
    translate(model(), *idle)
    assert f"{idle[0]} does nothing without {cure[0]}" in translate.result.err
    translate(model(), *idle, *cure)
    assert "does nothing" not in translate.result.err


def test_sampling_with_a_beam_is_warned_of(model, translate):
    translate(model(), *SAMPLING)
    assert "the likeliest of 5 samples" in translate.result.err


@pytest.mark.parametrize("pool_size", [2, 8])
def test_a_pool_of_samples_follows_the_models_distribution(model, translate, tmp_path, pool_size):
    """The likeliest word comes as often as its probability says; the best of five would come far more."""
    source, details = SOURCES[0], tmp_path / "details"
    flags = ["--post_ensemble", "MajVote", "--pool_size", pool_size, "--details", details, "-max_length", 1]
    # The model reads all these alike, but their samples differ.
    lines = [f"{source} unknown{number}" for number in range(1600 // pool_size)]
    translate(model(), *SAMPLING, *flags, lines=lines)
    assert "likeliest" not in translate.result.err
    drawn = [each for line in read_json_lines(details) for each in line["candidates"]]
    assert len(drawn) == 1600
    likeliest = max(drawn, key=lambda each: each["log_prob"])
    share = sum(each["text"] == likeliest["text"] for each in drawn) / len(drawn)
    assert share == pytest.approx(float(torch.tensor(likeliest["log_prob"]).exp()), abs=0.04)


def test_no_word_comes_twice_through_a_copy(model, translate):
    for line in translate(model(), "-block_ngram_repeat", 1, "-min_length", 6, "-replace_unk"):
        assert len(set(line.split())) == len(line.split())


@pytest.mark.parametrize("flags", ["-replace_unk", "-ban_unk_token", "-replace_unk -block_ngram_repeat 1"])
def test_a_prefix_is_written_as_given(model, translate, tmp_path, flags):
    prefixes = ["w3 Oslo w3", "Lima", ""]
    given = ["-tgt", write(tmp_path / "prefix", prefixes), "-tgt_file_prefix"]
    found = translate(model(), *given, *flags.split(), lines=SOURCES[:3])
    assert all(map(str.startswith, found, prefixes))
    assert found[2] == translate(model(), *flags.split(), lines=SOURCES[:3])[2]


def test_a_selection_error_gives_the_line_of_the_file(trio, command, tmp_path):
    code = ["def mine(lines, sources):", "    return [[1 / (source != 'w2')] * 3 for source in sources]"]
    flags = ["--post_ensemble", "--utility", f"{write(tmp_path / 'mine.py', code)}:mine", "--workers", 1]
    files = ["-src", write(tmp_path / "in", [*[""] * 1203, "w2", "w1"]), "-output", tmp_path / "out"]
    assert_refused(command("translate", "-model", *trio, *files, *flags), "line 1204")


def test_a_copied_tab_makes_no_third_column(model, translate):
    lines = ["qq1\tqq2 " * 4]
    flags = ["-replace_unk", "-min_length", 4]
    assert "\t" in translate(model(), *flags, lines=lines)[0]
    assert translate(model(), *flags, "-with_score", lines=lines)[0].count("\t") == 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-beam_size", 10**8], "-beam_size"),
        (["-n_best", 10**8], "-n_best"),
        (["-random_sampling_topk", 5, "-random_sampling_temp", "nan"], "-random_sampling_temp"),
        (["-random_sampling_topk", 5, "-random_sampling_temp", -1], "-random_sampling_temp"),
        (["-random_sampling_topp", "inf"], "-random_sampling_topp"),
        (["-random_sampling_topk", 500], "only 44 words"),
        (["-transforms", "fuzzymatch"], "-tm_path"),
        (["-transforms", "inlinetags"], "-tags_dictionary_path"),
    ],
)
def test_an_absurd_setting_is_refused_by_name(model, attempt, flags, cause):
    assert_refused(attempt("-model", model(), *flags), cause)


def test_too_many_candidates_are_refused_before_any_member_loads(trio, attempt, monkeypatch):
    monkeypatch.delattr("onmt_postens.members.checkpoint.spec.CheckpointSpec.load")
    result = attempt("-model", *trio, "--post_ensemble", "--pool_size", 1400, "-beam_size", 1400)
    assert_refused(result, "4,200 candidates", "4,096")


def test_a_missing_gpu_costs_its_worker_and_no_member(trio, translate, attempt):
    expected = translate(trio, "--post_ensemble", "--workers", 1)
    flags = ["--post_ensemble", "--devices", "cpu", NO_SUCH_GPU]
    assert translate(trio, *flags, "--min_members", 1) == expected
    assert "Carrying on with the other devices" in translate.result.err
    assert "chose among 3 members" in translate.result.err
    assert_refused(attempt("-model", *trio, *flags), f"cuda:{NO_SUCH_GPU}")


def test_selection_does_not_need_the_clusters_gpu(trio, monkeypatch):
    """Selection alone runs, so the cluster is never asked for."""
    monkeypatch.setattr("onmt_postens.selection.fusion.veto.MARGIN", -99)
    run = RunSettings(Machine((f"cuda:{NO_SUCH_GPU}",), ray="auto"))
    plan = Plan(separate_members(trio, DecodeSettings()), SelectionSettings(fuse=True), run)
    sources = random_lines(200, seed=4)
    with (
        Ensemble(trio, min_length=5, replace_unk=False, workers=1) as local,
        Ensemble.from_plan(plan) as driver,
    ):
        assert any(each.vetoed for each in driver.select(local.candidates(sources), sources))


@ENGINES
def test_a_diverged_checkpoint_in_a_runtime_ensemble_is_named(trio, attempt, tmp_path, engine):
    path = edited(
        trio[1], tmp_path / "lost.pt", lambda content: content["generator"]["bias"].fill_(torch.nan)
    )
    result = attempt("-model", trio[0], path, "--runtime_ensemble", "EnsMul", "--engine", engine)
    assert_refused(result, path, "NaN")


def test_a_lora_adapter_is_named_before_any_member_loads(trio, attempt, tmp_path, monkeypatch):
    def keep_adapter(content):
        content["model"] = {"decoder.attn.linear_in.lora_A": torch.zeros(2, 16)}

    path = edited(trio[2], tmp_path / "adapter.pt", keep_adapter)
    monkeypatch.delattr("onmt_postens.members.checkpoint.spec.CheckpointSpec.load")
    assert_refused(attempt("-model", *trio[:2], path, "--post_ensemble"), path, "LoRA")


def test_the_hosts_own_processes_can_read_a_checkpoint(model, attempt, monkeypatch):
    loaded = []

    def host_translate(options):
        loaded.append(os.environ.get("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"))
        torch.load(options.models[0])
        write(Path(options.output), [])

    monkeypatch.setattr("onmt_postens.host.tensor_parallel.translate", host_translate)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    result = attempt("-model", model(), "-world_size", 2, "-gpu_ranks", 0, 1)
    assert (result.status, loaded) == (0, ["1"])


def test_a_member_that_writes_nothing_is_named(trio, translate, tmp_path):
    def end_at_once(content):
        content["generator"]["bias"][content["vocab"]["tgt"].index("</s>")] = 60

    mute = edited(trio[0], tmp_path / "mute.pt", end_at_once)
    translate([*trio, mute], "--post_ensemble", "--workers", 1)
    assert "mute: empty on every line" in translate.result.err
