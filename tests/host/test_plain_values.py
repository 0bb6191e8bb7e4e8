"""Nothing that an option holds or names is run, by whatever route it comes."""

import json

import pytest

from onmt_postens import Ensemble
from onmt_postens.errors import InputError
from tests.helpers import SOURCES, assert_refused, write
from tests.models import edited, stock

PLAIN = {"mode": "aggressive", "joiner_annotate": True}


@pytest.fixture
def proof(tmp_path):
    yield tmp_path / "ran"
    assert not (tmp_path / "ran").exists()


def routes(model, options, folder):
    flags = [word for name, value in options.items() for word in (f"-{name}", value)]
    config = write(folder / "config.yaml", [json.dumps(options)])
    members = write(folder / "members.yaml", [json.dumps([{"model": str(model), **options}])])
    return [
        ["-model", model, *flags],
        ["-model", model, "-config", config],
        ["--members", members, "--post_ensemble", "MaxLik"],
    ]


@pytest.mark.parametrize("side", ["src", "tgt"])
@pytest.mark.parametrize("code", ["open({!r}, 'w').close() or {{}}", "{{'mode': open({!r}, 'w').name}}"])
def test_tokeniser_arguments_are_not_run(model, command, tmp_path, proof, side, code):
    name = f"{side}_onmttok_kwargs"
    options = {"transforms": "onmt_tokenize", name: code.format(str(proof))}
    files = ["-src", write(tmp_path / "in", SOURCES), "-output", tmp_path / "out"]
    for route in routes(model(), options, tmp_path):
        assert_refused(command("translate", *route, *files), name, "plain values")
        assert_refused(command("translate", *route, *files, "-world_size", 2), name)
        assert_refused(command("serve", *route), name)
    with pytest.raises(InputError, match=name):
        Ensemble([model()], "EnsSum", **options)


def test_plain_arguments_give_the_hosts_text(model, translate, tmp_path):
    lines = ["w1,w2 w3", "w4 w5-w6"]
    options = {"transforms": "onmt_tokenize", "src_onmttok_kwargs": repr(PLAIN)}
    ways = routes(model(), options, tmp_path)
    expected = stock(tmp_path, [model()], *ways[0][2:], "-ban_unk_token", "-max_length", 6, lines=lines)
    for route in ways:
        assert translate([], *route, "-ban_unk_token", "-max_length", 6, lines=lines) == expected


def test_only_an_installed_spacy_pipeline_is_loaded(model, command, tmp_path):
    options = {"transforms": "terminology", "termbase_path": str(write(tmp_path / "terms", ["a\tb"]))}
    files = ["-src", write(tmp_path / "in", SOURCES), "-output", tmp_path / "out"]
    for name in ("pytest", str(tmp_path), "blank:en.examples"):
        for route in routes(model(), options | {"src_spacy_language_model": name}, tmp_path):
            assert_refused(command("translate", *route, *files), "no installed spaCy pipeline")


def test_a_checkpoint_cannot_name_any_class_of_torch(model, command, tmp_path):
    path = edited(
        model(), tmp_path / "a.pt", lambda content: vars(content["opt"]).update(rnn_type="Identity")
    )
    files = ["-src", write(tmp_path / "in", SOURCES), "-output", tmp_path / "out"]
    assert_refused(command("translate", "-model", path, *files), "rnn_type", "Identity")
