"""Members apply the subword transforms that they store. The stock host, given the flags, is the judge."""

import json
import logging
import re
import shlex
import shutil

import pytest

from onmt_postens import Ensemble
from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.members.subwords.transforms import describe_transforms
from onmt_postens.scorers.rouge import F, Rouge
from tests.checkpoints.old_releases import OLD_DEFAULTS, OldRelease
from tests.checkpoints.test_eole import LSTM_CONFIG, WEIGHTS, as_eole
from tests.ctranslate2_models import converted
from tests.helpers import assert_refused, random_lines, read, read_json_lines, request, write
from tests.host_defaults import HOST_DEFAULTS, HOST_OPTIONS, like_the_host
from tests.models import TRANSFORMER, edited, stock
from tests.servers import serving
from tests.subword_models import FILES, cut, flags, learn_sentencepiece, train, train_subword_models

translate = pytest.fixture(like_the_host)

EACH = pytest.mark.parametrize("transform", FILES)
#: With one member, a post-ensemble writes that member's text.
ALONE = ("--post_ensemble", "MaxLik")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return train_subword_models(tmp_path_factory.mktemp("subwords"))


@pytest.fixture(scope="module")
def raw(folder):
    return read(folder / "test.src")


@pytest.fixture(scope="module")
def expected(folder, raw):
    return {name: stock(folder, [folder / f"{name}.pt"], *flags(name, folder), lines=raw) for name in FILES}


@pytest.fixture(scope="module")
def uncut(folder, raw):
    """What the SentencePiece model writes without its transform."""
    return stock(folder, [folder / "sentencepiece.pt"], lines=raw)


@pytest.fixture(scope="module")
def pieces(folder, raw):
    return cut("sentencepiece", folder, raw)


@pytest.fixture
def moved(folder, tmp_path):
    """The SentencePiece model, without its sp.model."""
    return shutil.copy(folder / "sentencepiece.pt", tmp_path)


def warnings(translate):
    lines = translate.result.err.splitlines()
    return [
        line for line in lines if line.startswith("warning: ") and not re.search("candidate|cut off", line)
    ]


@pytest.fixture
def attempt(command, raw, tmp_path):
    def call(models, *flags, lines=raw):
        files = ["-src", write(tmp_path / "in", lines), "-output", tmp_path / "out"]
        return command("translate", "-model", *models, *files, *flags)

    return call


def with_options(path, target, **options):
    return edited(path, target, lambda content: vars(content["opt"]).update(options))


def write_members(path, *members):
    return write(path, [json.dumps({"members": members}, default=str)])


def texts_by_member(details):
    lines = [
        {each["member"]: each["text"] for each in line["candidates"]} for line in read_json_lines(details)
    ]
    return {member: [line[member] for line in lines] for member in lines[0]}


@pytest.mark.parametrize(
    "running", [["--workers", 1], ["--workers", 1, "--engine", "host"], ["--workers", 2]]
)
def test_unlike_subword_models_post_ensemble_with_no_flags(
    folder, raw, expected, translate, tmp_path, running
):
    models, details = [folder / f"{name}.pt" for name in FILES], tmp_path / "details.jsonl"
    outputs = translate(models, "--post_ensemble", "--details", details, *running, lines=raw)
    assert texts_by_member(details) == expected
    assert not warnings(translate)
    assert Rouge([read(folder / "test.tgt")]).score(outputs)[:, 0, F].mean() > 0.4


@pytest.mark.slow
def test_1x_2x_3x_and_ctranslate2_post_ensemble_with_no_flags(folder, raw, translate, tmp_path):
    first, second = OldRelease("1.2.0", tmp_path), OldRelease("2.3.0", tmp_path)
    pairs = list(zip(*(read(folder / f"data/demo/train.{side}") for side in ("src", "tgt")), strict=True))
    first.train("words", "-encoder_type brnn", pairs)
    first.translate("words", raw, "-replace_unk", "words.out")
    shutil.copy(folder / "bpe.codes", tmp_path)
    files = [f"-{side}_subword_model bpe.codes -{side}_vocab {folder}/bpe.vocab" for side in ("src", "tgt")]
    second.train("bpe", f"-encoder_type brnn {' '.join(files)}", pairs, transforms=["bpe"])
    second.translate("bpe", cut("bpe", folder, raw), "-replace_unk", "bpe.out")
    first.run()
    second.run()
    changes = TRANSFORMER | {"transformer_ff": 64, "learning_rate": 0.005}
    transformer = train(folder, "transformer", "sentencepiece", changes, steps=400)
    ctranslate2 = converted(transformer, tmp_path / "ctranslate2", copy_files=[folder / "sp.model"])

    models = [first.checkpoint("words"), second.checkpoint("bpe"), folder / "sentencepiece.pt", ctranslate2]
    details = tmp_path / "details.jsonl"
    outputs = translate(
        models, "--post_ensemble", "--details", details, "-replace_unk", *OLD_DEFAULTS, lines=raw
    )
    assert warnings(translate) == []
    texts = list(texts_by_member(details).values())
    assert texts[0] == read(tmp_path / "words.out")
    assert texts[1] == [line.replace("@@ ", "") for line in read(tmp_path / "bpe.out")]
    for lines in [*texts, outputs]:
        assert not re.search("▁|@@|<unk>|⁇", " ".join(lines))
        assert Rouge([read(folder / "test.tgt")]).score(lines)[:, 0, F].mean() > 0.4


def test_an_eole_model_applies_them_even_alone(folder, raw, expected, uncut, translate, tmp_path):
    files = {f"{side}_subword_model": "${MODEL_PATH}/sp.model" for side in ("src", "tgt")}
    stored = {"transforms": ["sentencepiece"], "transforms_configs": {"sentencepiece": files}}
    sizes = {"hidden_size": 48, "word_vec_size": 48}
    eole = as_eole(folder / "sentencepiece.pt", tmp_path / "eole", LSTM_CONFIG | sizes, **stored)
    shutil.copy(folder / "sp.model", eole)
    for path in (eole, eole / WEIGHTS):
        assert translate(path, lines=raw) == expected["sentencepiece"]
    assert translate(eole, "-transforms", "none", lines=raw) == uncut


@EACH
def test_a_source_in_pieces_is_not_cut_again(folder, raw, translate, transform):
    model, lines = folder / f"{transform}.pt", cut(transform, folder, raw)
    in_pieces = stock(folder, [model], lines=lines)
    for ours in (ALONE, ()):
        assert translate(model, *ours, lines=lines) == in_pieces
        assert not warnings(translate)


@EACH
def test_the_users_transforms_may_not_cut_pieces_again(folder, raw, attempt, transform):
    result = attempt(
        [folder / f"{transform}.pt"], *flags(transform, folder), lines=cut(transform, folder, raw)
    )
    assert_refused(result, "-transforms would cut it again")


def test_another_members_pieces_call_for_raw_text(folder, raw, translate):
    models = [folder / f"{name}.pt" for name in FILES]
    translate(models, "--post_ensemble", "--workers", 1, lines=cut("bpe", folder, raw))
    (warning,) = [line for line in warnings(translate) if "vocabulary" in line]
    assert "sentencepiece: many" in warning and "give raw text" in warning


def test_a_flag_that_one_member_reads_is_not_idle(folder, raw, translate, moved, model):
    given = ["--post_ensemble", "--workers", 1, "-src_subword_model", folder / "sp.model"]
    translate([model(), moved], *given, lines=raw)
    assert "does nothing" not in translate.result.err
    translate([model(), folder / "bpe.pt"], *given, lines=raw)
    assert "-src_subword_model does nothing" in translate.result.err


@pytest.mark.parametrize(
    ("transform", "file", "cure"),
    [
        ("bpe", "sp.model", "give -transforms sentencepiece"),
        ("sentencepiece", "bpe.codes", "give -transforms bpe"),
        ("sentencepiece", "sp.vocab", "the .model file"),
    ],
)
def test_a_file_of_the_wrong_kind_is_named(folder, command, tmp_path, transform, file, cure):
    files = ["-model", folder / "bpe.pt", "-src", folder / "test.src", "-output", tmp_path / "out"]
    files += ["-src_subword_model", folder / file, "-tgt_subword_model", folder / file]
    assert_refused(command("translate", *files, "-transforms", transform), file, cure)


def test_a_cut_off_file_is_called_damaged(folder, attempt, moved, tmp_path):
    (tmp_path / "sp.model").write_bytes((folder / "sp.model").read_bytes()[:1000])
    assert_refused(attempt([moved]), "sp.model is damaged")


def test_the_source_is_judged_whole_and_not_chunk_by_chunk(folder, raw, translate, monkeypatch):
    monkeypatch.setattr("onmt_postens.cli.translate_plan.CHUNK_LINES", 2)
    lines = ["the", "in the", *cut("bpe", folder, raw), "on the", "the"]
    assert translate(folder / "bpe.pt", *ALONE, lines=lines) == stock(
        folder, [folder / "bpe.pt"], lines=lines
    )


def test_a_stray_mark_leaves_a_source_raw(folder, raw, expected, translate):
    lines = [*raw, "the diff began with x@@ and ▁ , officials said ."]
    assert translate(folder / "bpe.pt", *ALONE, lines=lines)[:-1] == expected["bpe"]


@EACH
@pytest.mark.parametrize("engine", ["auto", "host"])
def test_a_single_model_applies_them(folder, raw, expected, translate, transform, engine):
    model = folder / f"{transform}.pt"
    assert translate(model, "--engine", engine, lines=raw) == expected[transform]
    assert not warnings(translate)
    assert translate(model, "-transforms", "none", lines=raw) == stock(folder, [model], lines=raw)


@pytest.mark.parametrize("rule", [[], ["--runtime_ensemble", "EnsMul"]])
def test_a_runtime_ensemble_applies_those_that_are_found(folder, raw, expected, translate, moved, rule):
    assert translate([moved, folder / "sentencepiece.pt"], *rule, lines=raw) == expected["sentencepiece"]


def test_they_can_be_stated_defaults(folder, raw, uncut, translate, tmp_path):
    model = folder / "sentencepiece.pt"
    ways = [
        ["-model", model, "-transforms", "none"],
        ["-model", model, "-config", write(tmp_path / "config.yaml", ["transforms: []"])],
        ["--members", write_members(tmp_path / "members.yaml", {"model": model, "transforms": []})],
    ]
    for way in ways:
        assert translate([], *ALONE, *way, lines=raw) == uncut
        assert "trained" not in translate.result.err
    with Ensemble([model], "MaxLik", transforms=[], workers=1, **HOST_OPTIONS) as ensemble:
        assert ensemble.translate(raw) == uncut


def test_none_stands_alone(folder, command, tmp_path):
    files = ["-model", folder / "bpe.pt", "-src", folder / "test.src", "-output", tmp_path / "out"]
    assert_refused(command("translate", *files, "-transforms", "none", "bpe"), "-transforms none")


def test_the_users_transforms_replace_the_stored_ones(folder, raw, translate, attempt):
    model, given = folder / "sentencepiece.pt", flags("bpe", folder)
    assert translate(model, *ALONE, *given, lines=raw) == stock(folder, [model], *given, lines=raw)
    result = attempt([model], "-transforms", "suffix", "-src_suffix", ".")
    assert_refused(result, "give -transforms suffix sentencepiece")


def test_the_file_is_found_at_its_stored_path_and_beside_the_checkpoint(
    folder, raw, expected, translate, moved, tmp_path, monkeypatch
):
    def stored_at(path):
        return with_options(moved, tmp_path / "m.pt", src_subword_model=path, tgt_subword_model=path)

    right = expected["sentencepiece"]
    assert translate(stored_at(str(folder / "sp.model")), *ALONE, lines=raw) == right
    with monkeypatch.context() as patch:
        patch.chdir(folder)
        assert translate(moved, *ALONE, lines=raw) == right
    shutil.copy(folder / "sp.model", tmp_path)
    for gone in ("/gone/sp.model", "C:\\gone\\sp.model"):
        assert translate(stored_at(gone), *ALONE, lines=raw) == right


def test_a_missing_file_is_named_once_with_the_flag_that_mends_it(
    folder, raw, pieces, expected, translate, attempt, moved, tmp_path
):
    result = attempt([moved, shutil.copy(moved, tmp_path / "copy.pt")], *ALONE, "--workers", 1)
    assert_refused(result, "sp.model was not found", "sentencepiece.pt", "copy.pt", "-src_subword_model")
    assert translate(moved, lines=pieces) == stock(folder, [moved], lines=pieces)
    mended = translate(moved, *ALONE, "-src_subword_model", folder / "sp.model", lines=raw)
    assert mended == expected["sentencepiece"]
    assert not warnings(translate)


@pytest.mark.parametrize("wrong", ["another text", "another size", "no model"])
def test_a_wrong_file_of_the_same_name_is_not_used(raw, attempt, moved, tmp_path, wrong):
    if wrong == "no model":
        write(tmp_path / "sp.model", ["version https://git-lfs"])
    else:
        learn_sentencepiece(raw if wrong == "another size" else random_lines(200), tmp_path / "sp", 40)
    assert_refused(attempt([moved]), f"{tmp_path / 'sp.model'} does not match its vocabulary")


def test_a_wrong_file_at_the_stored_path_yields_to_the_one_beside(
    folder, raw, expected, translate, tmp_path, monkeypatch
):
    learn_sentencepiece(raw, tmp_path / "sp", 40)
    monkeypatch.chdir(tmp_path)
    assert translate(folder / "sentencepiece.pt", *ALONE, lines=raw) == expected["sentencepiece"]


def test_a_wrong_file_that_the_user_insists_on_is_warned_of(folder, raw, translate, tmp_path):
    learn_sentencepiece(random_lines(200), tmp_path / "sp", 40)
    translate(folder / "sentencepiece.pt", *flags("sentencepiece", tmp_path), lines=raw)
    assert f"that {tmp_path / 'sp.model'} is the model's own" in translate.result.err


def test_noise_is_never_applied(folder, raw, expected, translate, tmp_path):
    shutil.copy(folder / "bpe.codes", tmp_path)
    noisy = with_options(
        folder / "onmt_tokenize.pt",
        tmp_path / "noisy.pt",
        data={"corpus_1": {"transforms": ["onmt_tokenize", "tokendrop", "switchout", "filtertoolong"]}},
        src_onmttok_kwargs="{'mode': 'aggressive', 'joiner_annotate': True, 'bpe_dropout': 0.9}",
        src_subword_alpha=0.9,
        tokendrop_temperature=0.1,
        src_seq_length=2,
    )
    assert translate(noisy, *ALONE, "-src_subword_alpha", 0.9, lines=raw) == expected["onmt_tokenize"]


@pytest.mark.parametrize("code", ["open({!r}, 'w') and {{}}", "{{'mode': open({!r}, 'w').name}}"])
def test_stored_tokeniser_arguments_are_never_run(folder, attempt, tmp_path, code):
    shutil.copy(folder / "bpe.codes", tmp_path)
    proof = tmp_path / "ran"
    model = with_options(
        folder / "onmt_tokenize.pt", tmp_path / "m.pt", src_onmttok_kwargs=code.format(str(proof))
    )
    for ours in (ALONE, ()):
        assert_refused(attempt([model], *ours), "src_onmttok_kwargs is not a dictionary of plain values")
    assert not proof.exists()


def test_a_tag_that_every_training_source_had_is_asked_for(
    folder, raw, expected, translate, attempt, tmp_path
):
    def trained_on(*corpora):
        data = json.dumps(dict(enumerate(corpora)))
        return with_options(folder / "sentencepiece.pt", tmp_path / "m.pt", data=data)

    shutil.copy(folder / "sp.model", tmp_path)
    tagged = {"transforms": ["sentencepiece", "prefix"], "src_prefix": "__en__"}
    assert (
        translate(trained_on(tagged, {"transforms": ["sentencepiece"]}), lines=raw)
        == expected["sentencepiece"]
    )
    model = trained_on(tagged, tagged | {"src_prefix": "__de__"})
    result = attempt([model])
    assert_refused(result, "-src_prefix __en__")
    advice = shlex.split(result.err.partition("Give ")[2])
    assert translate(model, *advice, lines=raw) == stock(folder, [model], *advice, lines=raw)
    lines = [f"__de__ {line}" for line in raw]
    assert translate(model, lines=lines) == stock(
        folder, [model], *flags("sentencepiece", folder), lines=lines
    )


@pytest.mark.parametrize(
    ("corpus", "given"),
    [
        ({"transforms": ["normalize", "sentencepiece"], "src_lang": "en"}, ["-src_lang", "en"]),
        ({"transforms": ["uppercase", "sentencepiece"], "upper_corpus_ratio": 1}, ["-upper_corpus_ratio", 1]),
    ],
)
def test_a_stored_transform_that_may_be_repeated_applies(folder, raw, translate, tmp_path, corpus, given):
    shutil.copy(folder / "sp.model", tmp_path)
    model = with_options(folder / "sentencepiece.pt", tmp_path / "m.pt", data=json.dumps({"a": corpus}))
    lines, files = [f"{line} : the ; ( end )" for line in raw[:8]], flags("sentencepiece", folder)
    right = stock(folder, [model], *files[2:], "-transforms", *corpus["transforms"], *given, lines=lines)
    assert translate(model, lines=lines) == right
    assert translate(model, "-with_score", lines=lines) != translate(
        model, *files, "-with_score", lines=lines
    )


def test_saved_candidates_follow_the_tokenisation(
    folder, raw, pieces, expected, uncut, translate, moved, tmp_path
):
    def run(*more, lines=raw):
        outputs = translate(moved, *ALONE, "--candidates_dir", tmp_path / "saved", *more, lines=lines)
        return outputs, "reusing" in translate.result.err

    assert run("-transforms", "none") == (uncut, False)
    shutil.copy(folder / "sp.model", tmp_path)
    assert run() == (expected["sentencepiece"], False)
    assert run(*flags("sentencepiece", folder)) == (expected["sentencepiece"], True)
    assert run("-transforms", "none") == (uncut, True)
    # A source in pieces is saved under the key that has no transforms.
    in_pieces, _ = run("-transforms", "none", lines=pieces)
    assert run(lines=pieces) == (in_pieces, True)


@pytest.mark.parametrize("selection", [["PostCosE"], ["--fuse"]])
def test_borrowed_embeddings_and_vetoes_follow_the_sources_form(folder, raw, pieces, translate, selection):
    model, ours = (
        folder / "sentencepiece.pt",
        ["--post_ensemble", *selection, "--pool_size", 4, "-with_score"],
    )
    assert translate(model, *ours, lines=raw) == translate(
        model, *ours, *flags("sentencepiece", folder), lines=raw
    )
    assert translate(model, *ours, lines=pieces) == translate(
        model, *ours, "-transforms", "none", lines=pieces
    )


def test_each_call_from_python_is_judged_by_itself(folder, raw, pieces, expected, caplog):
    model = folder / "sentencepiece.pt"
    with Ensemble([model], "MaxLik", workers=1, **HOST_OPTIONS) as ensemble:
        caplog.clear()
        assert ensemble.translate(pieces) == stock(folder, [model], lines=pieces)
        assert ensemble.translate(raw) == expected["sentencepiece"]
    ours = [record for record in caplog.records if record.name.startswith("onmt_postens")]
    assert all(record.levelno < logging.WARNING or "cut off" in record.message for record in ours)


def test_a_server_takes_every_request_for_raw_text(folder, raw, expected, moved, command):
    model, marked = folder / "bpe.pt", ["council@@ re@@ view@@ s@@ plan"]
    right = stock(folder, [model], *flags("bpe", folder), lines=marked)
    with serving("-model", model, *HOST_DEFAULTS) as server:

        def ask(lines):
            reply = request(f"{server.url}/translate", [{"src": line} for line in lines])[1]
            return [each["tgt"] for each in reply[0]]

        assert ask(marked) == right
        assert ask([*raw, *marked]) == expected["bpe"] + right
    assert_refused(command("serve", "-model", moved, "--port", 0), "sp.model was not found")


def test_the_stored_transforms_are_described(folder, moved, model):
    assert describe_transforms(open_checkpoint(folder / "bpe.pt")) == f"bpe: {folder / 'bpe.codes'}"
    assert describe_transforms(open_checkpoint(moved)) == "sentencepiece: sp.model was not found"
    assert describe_transforms(open_checkpoint(model())) == "none"
