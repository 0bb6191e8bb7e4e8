import json

import pytest
import torch
from onmt.bin import train as stock_training

from tests.checkpoints.old_layouts import LAYOUTS, mid_2017, release_0, release_1, save
from tests.checkpoints.test_older import OLD_TRANSFORMER
from tests.ctranslate2_models import converted
from tests.helpers import assert_refused, read, write
from tests.host_defaults import like_the_host
from tests.models import TRANSFORMER, stock

translate = pytest.fixture(like_the_host)


@pytest.fixture
def convert(command, tmp_path):
    def call(path):
        call.result = command("convert", path, "--output", tmp_path / "new.pt")
        assert call.result.status == 0, call.result.err
        return tmp_path / "new.pt"

    return call


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_stock_command_reads_a_converted_checkpoint(model, convert, tmp_path, layout):
    new = convert(save(LAYOUTS[layout](model()), tmp_path / "old.pt"))
    assert stock(tmp_path, [new]) == stock(tmp_path, [model()])
    assert "warning" not in convert.result.err


def test_the_real_checkpoint_of_2017_converts(shared, convert, tmp_path):
    folder = shared / "models-other"
    flags, lines = ["-beam_size", 10, "-length_penalty", "none"], read(folder / "2017.src")[:40]
    new = convert(folder / "2017-08-bilstm.pt")
    assert stock(tmp_path, [new], *flags, lines=lines) == read(folder / "2017.tgt")[:40]


def test_an_eole_folder_converts(shared, convert, translate, tmp_path):
    folder, lines = shared / "models-other/eole-rnn", read(shared / "models-other/2017.src")[:5]
    assert stock(tmp_path, [convert(folder)], lines=lines) == translate(folder, lines=lines)


@pytest.mark.parametrize("layout", ["of mid-2017", "0.x"])
def test_the_stock_trainer_goes_on_from_a_converted_checkpoint(model, convert, tmp_path, monkeypatch, layout):
    new = convert(save(LAYOUTS[layout](model()), tmp_path / "old.pt"))
    text, words = write(tmp_path / "text", ["w1 w2", "w3"] * 4), write(tmp_path / "words", ["w1\t1"])
    data = json.dumps({"corpus": {"path_src": str(text), "path_tgt": str(text)}})
    flags = ["-data", data, "-src_vocab", words, "-share_vocab", "-num_workers", 0, "-bucket_size", 8]
    flags += ["-train_from", new, "-reset_optim", "all", "-train_steps", 1, "-save_model", tmp_path / "more"]
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    stock_training.train(stock_training._get_parser().parse_args(list(map(str, flags))))
    assert (tmp_path / "more_step_1.pt").exists()


def test_an_option_that_holds_a_type_of_torchs_is_left_out(model, convert, tmp_path):
    content = release_1(model())
    content["opt"].dtype = torch.float16
    assert "dtype" not in torch.load(convert(save(content, tmp_path / "old.pt")), weights_only=False)["opt"]


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"copy_attn": True}, "cannot decode with copy attention"),
        (OLD_TRANSFORMER | {"self_attn_type": "average"}, "-self_attn_type average"),
    ],
)
def test_convert_says_what_the_stock_tools_will_stumble_on(model, convert, tmp_path, options, advice):
    convert(save(release_1(model(**options)), tmp_path / "old.pt"))
    assert advice in convert.result.err


def test_a_converted_transformer_goes_on_to_ctranslate2(model, convert, translate, tmp_path):
    today = model(**OLD_TRANSFORMER)
    folder = converted(convert(save(release_1(today), tmp_path / "old.pt")), tmp_path / "folder")
    assert translate(folder, "-beam_size", 1) == stock(tmp_path, [today], "-beam_size", 1)


@pytest.mark.parametrize(
    ("build", "loss"),
    [
        (lambda path: mid_2017(path, lower=True), "-lower"),
        (lambda path: release_1(path, truncate=4), "-src_seq_length_trunc 4"),
        (lambda path: release_0(path, repeats=["</s>"]), "lists words twice"),
    ],
)
def test_convert_says_what_the_new_format_cannot_hold(model, convert, tmp_path, build, loss):
    convert(save(build(model()), tmp_path / "old.pt"))
    assert loss in convert.result.err


def test_a_failed_conversion_loses_nothing(model, command, tmp_path):
    content, output = release_1(model(**OLD_TRANSFORMER)), write(tmp_path / "new.pt", ["earlier"])
    old = save(content, tmp_path / "old.pt")
    assert_refused(command("convert", old, "--output", old), "old.pt")
    content["opt"].rnn_type = "SRU"
    assert_refused(command("convert", save(content, old), "--output", output), "rnn_type")
    folder = converted(model(**TRANSFORMER), tmp_path / "folder")
    assert_refused(command("convert", folder, "--output", output), "CTranslate2")
    assert read(output) == ["earlier"]


def test_inspect_tells_what_each_is_and_which_can_search_together(model, command, tmp_path):
    old = [save(LAYOUTS[layout](model()), tmp_path / f"{layout}.pt") for layout in ("0.x", "2.x")]
    gru, transformer = model(rnn_type="GRU", copy_attn=True), model(**TRANSFORMER)
    paths = [old[0], gru, converted(transformer, tmp_path / "folder"), old[1], transformer]
    found = json.loads(command("inspect", *paths, "--json").out)
    assert found["runtime_ensembles"] == [list(map(str, old)), [str(gru), str(transformer)]]

    lstm, gru, folder, *_ = found["models"]
    content = torch.load(model(), weights_only=False)
    weights = [*content["model"].values(), *content["generator"].values()]
    assert lstm["parameters"] == sum(weight.numel() for weight in weights)
    assert (lstm["release"], lstm["source_words"], lstm["transforms"]) == ("OpenNMT-py 0.x", 44, "none")
    assert lstm["architecture"].startswith("bi-LSTM encoder of 1 layer, LSTM decoder of 1 layer, width 16")
    assert "LSTM decoder" in lstm["engine"]
    assert "copy attention" in gru["architecture"]
    assert "patched translator" in gru["engine"]
    assert folder["engine"] == "CTranslate2"


def test_inspect_shows_the_good_models_and_names_the_bad(model, command, tmp_path):
    result = command("inspect", write(tmp_path / "words.pt", ["some words"]), model(1), model(2))
    assert_refused(result, "words.pt")
    assert f"These can share a --runtime_ensemble: {model(1)} {model(2)}" in result.out
    assert result.out.count("OpenNMT-py 3.x") == 2
