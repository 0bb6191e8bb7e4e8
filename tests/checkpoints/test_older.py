"""Each older layout, on files built to its description and on the one real file of 2017."""

import collections
import functools
import pickle

import numpy as np
import pytest
import torch

from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.errors import InputError
from tests.checkpoints.old_layouts import LAYOUTS, mid_2017, release_0, release_1, save
from tests.checkpoints.test_reader import MakesFolder
from tests.helpers import SOURCES, assert_refused, read, write
from tests.host_defaults import like_the_host
from tests.models import TRANSFORMER, stock

translate = pytest.fixture(like_the_host)

EACH_LAYOUT = pytest.mark.parametrize("layout", LAYOUTS)
EACH_ENGINE = pytest.mark.parametrize("engine", ["auto", "host"])
OLD_TRANSFORMER = TRANSFORMER | {"add_qkvbias": True, "add_ffnbias": True}


@pytest.fixture
def attempt(command, tmp_path):
    files = ["-src", write(tmp_path / "in", SOURCES), "-output", tmp_path / "out"]
    return lambda *models: command("translate", *files, "-model", *models)


@EACH_ENGINE
def test_a_real_checkpoint_of_2017_gives_its_known_output(shared, translate, engine):
    folder = shared / "models-other"
    flags = ["-beam_size", 10, "-length_penalty", "none", "--engine", engine]
    ours = translate(folder / "2017-08-bilstm.pt", *flags, lines=read(folder / "2017.src"))
    assert ours == read(folder / "2017.tgt")
    assert len(ours) == 198


@EACH_LAYOUT
@EACH_ENGINE
def test_an_older_layout_writes_what_the_host_writes_with_those_weights(
    model, translate, tmp_path, layout, engine
):
    today = model(layers=2)
    old = save(LAYOUTS[layout](today), tmp_path / "old.pt", zipped=layout == "2.x")
    assert translate(old, "--engine", engine) == stock(tmp_path, [today])
    assert ("the LSTM decoder" in translate.result.err) == (engine == "auto")
    assert open_checkpoint(old).release == f"OpenNMT-py {layout}"


@pytest.mark.parametrize("rule", ["EnsSum", "EnsMul"])
def test_releases_with_one_vocabulary_search_together(trio, translate, tmp_path, rule):
    layouts = zip(["0.x", "1.x", "2.x"], trio, strict=True)
    old = [save(LAYOUTS[layout](today), tmp_path / f"{layout}.pt") for layout, today in layouts]
    assert translate(old, "--runtime_ensemble", rule) == translate(trio, "--runtime_ensemble", rule)


@EACH_ENGINE
def test_a_model_trained_in_lower_case_reads_any_case_and_copies_the_users(
    model, translate, tmp_path, engine
):
    old = save(mid_2017(model(), lower=True), tmp_path / "old.pt")
    lines = [line.replace("w", "W").replace("qq", "Qq") for line in SOURCES]
    expected = [line.replace("qq", "Qq") for line in translate(model(), "-replace_unk")]
    ours = translate(old, "--engine", engine, "-replace_unk", lines=lines)
    assert [line.replace("W", "w") for line in ours] == expected
    assert "Qq" in " ".join(ours)


@EACH_ENGINE
def test_the_stored_truncation_and_any_white_space_count_as_they_did(model, translate, tmp_path, engine):
    old = save(release_1(model(), truncate=4), tmp_path / "old.pt")
    flags = ["-max_length_ratio", 0, "-max_length", 12]
    expected = stock(tmp_path, [model()], *flags, lines=[" ".join(line.split()[:4]) for line in SOURCES])
    spaced = [line.replace(" ", " \t\N{NO-BREAK SPACE}") for line in SOURCES]
    assert translate(old, "--engine", engine, *flags, lines=spaced) == expected


@EACH_ENGINE
def test_of_a_special_word_that_is_listed_twice_the_id_in_use_counts(model, translate, tmp_path, engine):
    old = save(release_0(model(), repeats=["<blank>", "<s>", "</s>"]), tmp_path / "old.pt")
    assert translate(old, "--engine", engine) == stock(tmp_path, [model()])


def test_the_early_layer_norm_is_carried_over(model, tmp_path):
    content, name = release_0(model(**OLD_TRANSFORMER)), "encoder.layer_norm"
    torch.manual_seed(0)
    gain, shift, states = torch.randn(16), torch.randn(16), torch.randn(5, 16)
    del content["model"][f"{name}.weight"], content["model"][f"{name}.bias"]
    content["model"] |= {f"{name}.a_2": gain, f"{name}.b_2": shift}
    weights = open_checkpoint(save(content, tmp_path / "old.pt")).weights()
    ours = torch.layer_norm(states, [16], *(torch.tensor(weights[f"{name}.{n}"]) for n in ("weight", "bias")))
    theirs = gain * (states - states.mean(-1, keepdim=True)) / (states.std(-1, keepdim=True) + 1e-6) + shift
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_a_transformer_of_0x_with_its_stored_masks(model, translate, tmp_path):
    today = model(**OLD_TRANSFORMER)
    content = release_0(today)
    content["model"]["decoder.transformer_layers.0.mask"] = torch.ones(1, 9, 9, dtype=torch.uint8).triu(1)
    assert translate(save(content, tmp_path / "old.pt")) == stock(tmp_path, [today])


def test_a_copying_transformer_of_0x_stored_an_attention_that_it_never_used(model, translate, tmp_path):
    today = model(**OLD_TRANSFORMER, copy_attn=True)
    content = release_0(today)
    content["model"]["decoder.copy_attn.linear_in.weight"] = torch.ones(16, 16)
    assert translate(save(content, tmp_path / "old.pt")) == translate(today)


def test_average_attention_had_its_feed_forward_layer_before_it_had_the_option(model, translate, tmp_path):
    today = model(**OLD_TRANSFORMER | {"self_attn_type": "average"}, aan_useffn=True)
    content = release_0(today)
    del content["opt"].aan_useffn
    assert translate(save(content, tmp_path / "old.pt")) == translate(today)


def test_an_lstm_whose_softmax_has_its_name_of_2018_gets_our_decoder(model, translate, tmp_path):
    content = release_0(model())
    content["opt"].generator_function = "log_softmax"
    assert translate(save(content, tmp_path / "old.pt")) == stock(tmp_path, [model()])
    assert "the LSTM decoder" in translate.result.err


def test_alignments_average_all_heads_where_1_0_named_no_number(model, translate, tmp_path):
    today = model(**OLD_TRANSFORMER, alignment_layer=0)
    content = release_1(today)
    content["opt"].alignment_heads = None
    assert translate(save(content, tmp_path / "old.pt"), "-report_align") == translate(today, "-report_align")


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("model_type", "audio"),
        ("encoder_type", "ggnn"),
        ("decoder_type", "cnn"),
        ("rnn_type", "SRU"),
        ("generator_function", "sparsemax"),
        ("bridge", True),
    ],
)
def test_what_cannot_be_carried_over_is_refused_by_name(model, attempt, tmp_path, option, value):
    content = release_1(model(encoder_type="rnn"))
    setattr(content["opt"], option, value)
    assert_refused(attempt(save(content, tmp_path / "old.pt")), "old.pt", "1.x", option, "select")


def test_the_position_encoding_of_2017_is_refused(model, attempt, tmp_path):
    content = release_0(model(position_encoding=True))
    content["model"] = {name: weight for name, weight in content["model"].items() if ".pe." not in name}
    assert_refused(attempt(save(content, tmp_path / "old.pt")), "position_encoding")


def test_models_that_read_their_source_differently_cannot_search_together(model, attempt, tmp_path):
    pair = [save(release_1(model(), cut), tmp_path / f"{cut}.pt") for cut in (None, 4)]
    assert_refused(attempt(*pair), "-src_seq_length_trunc", "--post_ensemble")


def test_world_size_points_to_convert(model, attempt, tmp_path):
    old = save(release_1(model()), tmp_path / "old.pt")
    assert_refused(attempt(old, "-world_size", 2, "-gpu_ranks", 0, 1), "-world_size", "convert")


def test_the_hosts_loader_never_gets_torchs_older_container(model, attempt, translate, tmp_path):
    """Its header is pickles too, and the host's loader would build whatever they name."""
    path = save(torch.load(model(), weights_only=False), tmp_path / "stream.pt")
    with path.open("rb") as file:
        magic, version, system = (pickle.load(file) for _ in range(3))
        header = [magic, version, system | {"extra": functools.partial(list)}]
        path.write_bytes(b"".join(pickle.dumps(part, 2) for part in header) + file.read())
    assert_refused(attempt(path, "-world_size", 2, "-gpu_ranks", 0, 1), "-world_size", "convert")
    assert translate(path) == translate(model())


@EACH_LAYOUT
@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("place", ["optim", "opt", "vocabulary"])
def test_an_older_checkpoint_cannot_run_code(model, attempt, tmp_path, layout, zipped, place):
    content, mark = LAYOUTS[layout](model()), tmp_path / "ran"
    if place == "optim":
        content["optim"] = MakesFolder(mark)
    else:
        holder = content["opt"] if place == "opt" else dict(content.get("vocab") or content["dicts"])["src"]
        holder.extra = MakesFolder(mark)
    assert_refused(attempt(save(content, tmp_path / "old.pt", zipped)), "old.pt", "would call", "mkdir")
    assert not mark.exists()


def test_a_stand_in_for_a_stored_function_calls_nothing(model, tmp_path):
    class CallsPartial:
        def __reduce__(self):
            return functools.partial, (list, [1])

    content = release_1(model())
    content["opt"].log_file = CallsPartial()
    assert "log_file" not in open_checkpoint(save(content, tmp_path / "old.pt")).options


def test_str_and_int_are_known_by_the_names_that_torch_pickles_them_under(model, tmp_path):
    content = release_1(model())
    _, field = content["vocab"]["src"].fields[0]
    field.tokenize, field.vocab.freqs = str.split, collections.defaultdict(int)
    assert open_checkpoint(save(content, tmp_path / "old.pt")).release == "OpenNMT-py 1.x"


@EACH_LAYOUT
@pytest.mark.parametrize("zipped", [False, True])
def test_a_file_that_is_cut_off_anywhere_is_named(model, tmp_path, layout, zipped):
    path = save(LAYOUTS[layout](model()), tmp_path / "old.pt", zipped)
    whole = path.read_bytes()
    for size in [*range(40, len(whole), len(whole) // 30), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"old\.pt: the checkpoint is cut off"):
            open_checkpoint(path)
