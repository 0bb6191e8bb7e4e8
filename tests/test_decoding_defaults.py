"""With no flags, an output is whole and has no <unk>, and a source that a model would misread is refused."""

import shutil

import pytest

from onmt_postens import Ensemble, PostEnsembleError
from tests.ctranslate2_models import converted
from tests.helpers import PAPER_FLAGS, SOURCES, assert_refused, read_json_lines, request, write
from tests.models import TRANSFORMER, edited, stock
from tests.servers import serving

HOSTS_OWN = ["--no_replace_unk", "-max_length_ratio", 1.25, "-transforms", "none"]
KINDS = ["ours", "host", "fast", "folder", "EnsSum"]


@pytest.fixture(scope="module")
def kinds(model, tmp_path_factory):
    """By engine: an entry of a members file."""
    transformer = model(1, **TRANSFORMER)
    return {
        "ours": {"model": str(model())},
        "host": {"model": str(model()), "engine": "host"},
        "fast": {"model": str(transformer), "speed": "fast"},
        "folder": {"model": str(converted(transformer, tmp_path_factory.mktemp("ct2") / "folder"))},
        "EnsSum": {"model": [str(model(1)), str(model(2))], "runtime_ensemble": "EnsSum"},
    }


@pytest.fixture
def candidates(kinds, tmp_path):
    def call(kind, lines=SOURCES, keys=None, **options):
        members = write(tmp_path / "m.yaml", [str([kinds[kind] | (keys or {})])])
        with Ensemble(members=members, workers=1, **options) as ensemble:
            return [each for (each,) in ensemble.candidates(lines)]

    return call


@pytest.fixture
def attempt(command, tmp_path):
    def call(models, lines, *flags):
        files = ["-src", write(tmp_path / "in", lines), "-output", tmp_path / "out"]
        return command("translate", "-model", *models, *files, *flags)

    return call


@pytest.mark.parametrize("kind", KINDS)
def test_only_a_given_limit_cuts_an_output_and_it_is_marked(candidates, kind):
    (whole,) = candidates(kind, ["w1 w2"], min_length=12)
    (cut,) = candidates(kind, ["w1 w2"], min_length=12, max_length_ratio=1.25)
    assert len(whole.text.split()) >= 12
    assert (len(cut.text.split()), cut.finish_reason) == (7, "length")
    found = candidates(kind, max_length=6, beam_size=1, length_penalty="none")
    found += candidates(kind, max_length=30)
    assert [each.finish_reason for each in found] == [
        "length" if len(each.text.split()) == each.length else None for each in found
    ]
    assert {each.finish_reason for each in found} == {"length", None}


def test_cut_outputs_are_counted_in_one_line(trio, translate, tmp_path):
    translate(trio, "--post_ensemble", "-max_length", 5, "--details", tmp_path / "d", "--workers", 1)
    found = [each for line in read_json_lines(tmp_path / "d") for each in line["candidates"]]
    cut = [each for each in found if len(each["text"].split()) == 5]
    assert [each for each in found if each.get("finish_reason") == "length"] == cut
    (said,) = [line for line in translate.result.err.splitlines() if "cut off" in line]
    assert f"{len(cut)} of {16 * len({each['member'] for each in cut})} answers were" in said


@pytest.mark.parametrize("kind", KINDS)
def test_an_unknown_word_is_copied_unless_that_is_turned_off(candidates, kind):
    lines, options = [" ".join(["Oslo"] * 9)], {"min_length": 5, "max_length": 9}
    (plain,) = candidates(kind, lines, no_replace_unk=True, **options)
    assert "<unk>" in plain.text
    assert candidates(kind, lines, {"replace_unk": False}, **options) == [plain]
    assert candidates(kind, lines, **options)[0].text == plain.text.replace("<unk>", "Oslo")


@pytest.mark.parametrize("rare", [[], ["-beta", "0"]], ids=["our parser", "the host's parser"])
def test_a_config_or_a_flag_turns_copying_off_and_the_flag_wins(model, translate, tmp_path, rare):
    def copies(config, *flags):
        flags = ["-config", write(tmp_path / "c.yaml", [config]), "-min_length", 5, *flags, *rare]
        return "<unk>" not in translate(model(), *flags, lines=["Oslo " * 9])[0]

    assert not copies("replace_unk: false") and not copies("no_replace_unk: true")
    assert not copies("replace_unk: true", "--no_replace_unk")
    assert copies("no_replace_unk: false") and copies("no_replace_unk: true", "-replace_unk")


def test_a_model_without_attention_decodes_as_in_the_host(model, translate, tmp_path):
    path = model(global_attention="none")
    assert translate(path, "-max_length", 6) == stock(tmp_path, [path], "-max_length", 6)


def test_three_flags_give_the_hosts_text(trio, translate, tmp_path):
    def store_tokeniser(content):
        arguments = "{'mode': 'aggressive'}"
        stored = {"src_onmttok_kwargs": arguments, "tgt_onmttok_kwargs": "{'mode': 'space'}"}
        vars(content["opt"]).update(stored, transforms=["onmt_tokenize"])

    models = [edited(path, tmp_path / path.name, store_tokeniser) for path in trio]
    lines = [line.replace(" ", ", ", 1).upper() for line in SOURCES[:4]] + SOURCES
    for some in (models[:1], models):
        hosts = stock(tmp_path, some, lines=lines)
        assert (
            translate(some, *HOSTS_OWN, lines=lines) == hosts != translate(some, *HOSTS_OWN[:3], lines=lines)
        )


@pytest.mark.parametrize("kind", ["fast", "folder", "transformer"])
def test_a_source_longer_than_the_model_takes_is_refused_unless_the_entry_allows_cutting(
    candidates, kinds, kind, monkeypatch
):
    for place in ("decoder.token_member", "host.member"):
        monkeypatch.setattr(f"onmt_postens.{place}.MAX_TRANSFORMER_TOKENS", 20)
    kinds["transformer"] = {"model": kinds["fast"]["model"], "engine": "host"}
    limit = 5000 if kind == "folder" else 20
    lines, options = ["w1", " ".join(["w2"] * limit + ["w3"])], {"max_length": 2, "beam_size": 1}
    with pytest.raises(PostEnsembleError, match=f"source line 2 has {limit + 1:,} tokens"):
        candidates(kind, lines, **options)
    cut = candidates(kind, lines[1:], {"long_source": "cut"}, **options)
    assert cut == candidates(kind, [lines[1].removesuffix(" w3")], **options)


@pytest.fixture(scope="module")
def words(model):
    return model(words=(*"the roads are closed shares fell in on monday green , . 's".split(), "city"))


@pytest.mark.parametrize(
    ("lines", "cure"),
    [
        (["The Roads Are Closed", "Shares Fell In Zorblat"], "lower-case it,"),
        (["the city's roads, closed.", "shares fell, on monday."], "; split off its punctuation"),
        (["The roads are closed.", "Shares fell in Zorblat on Monday."], "lower-case it and split"),
    ],
)
def test_a_file_in_the_wrong_form_is_refused(words, attempt, translate, lines, cure):
    for flags in ([], ["--post_ensemble"], ["--runtime_ensemble", "EnsSum"]):
        assert_refused(attempt([words], lines, *flags), cure, "-transforms none")
    assert len(translate(words, "-transforms", "none", lines=lines)) == 2
    with Ensemble([words], workers=1) as ensemble:
        assert len(ensemble.translate([" ".join(lines)])) == 1


def test_a_server_marks_a_cut_text_and_refuses_only_a_line_that_is_too_long(model, translate):
    path, flags = model(1, **TRANSFORMER), ["-min_length", 9, "-max_length", 5]
    lines = [line.upper() for line in SOURCES]
    with serving("-model", path, *flags) as server:
        status, (reply,) = request(f"{server.url}/translate", [{"src": line} for line in lines])
        too_long = request(f"{server.url}/translate", [{"src": "w " * 5001}])
    assert [each["tgt"] for each in reply] == translate(path, *flags, "-transforms", "none", lines=lines)
    assert (status, {each["finish_reason"] for each in reply}) == (200, {"length"})
    assert too_long[0] == 422 and "5,001 tokens" in too_long[1]["error"]


def test_rare_names_are_no_wrong_form(words, model, translate):
    lines = ["Zorblat , Quimby , Vexley fell .", "Tarvik 's Quux closed Oslo ."]
    assert len(translate(words, lines=lines)) == 2
    cased = model(words=("The", "Monday", "green", "brown", "hill", "rose", "met"))
    assert len(translate(cased, lines=["Green met Brown", "Rose met Hill"])) == 2


def test_a_model_that_is_named_again_counts_once(trio, translate, tmp_path):
    link = tmp_path / "link.pt"
    link.symlink_to(trio[0])
    repeated = [trio[0], link, *trio, f"{trio[0].parent}/./{trio[0].name}"]
    copies = [*trio, *(shutil.copy(trio[0], tmp_path / f"copy{number}.pt") for number in range(3))]
    for flags in (["--post_ensemble", "--workers", 1], ["--runtime_ensemble", "EnsSum"]):
        assert translate(repeated, *flags) == translate(trio, *flags) != translate(copies, *flags)
    members = write(tmp_path / "m.yaml", [f"- {path}" for path in [*trio, trio[2]]])
    with Ensemble(repeated[:3], members=members, workers=1) as ensemble:
        assert ensemble.member_names == ["m1", "m2", "m3"]


def test_sources_must_match_the_lines(trio):
    with (
        Ensemble(trio, workers=1) as ensemble,
        pytest.raises(PostEnsembleError, match="1 sources for 2 lines"),
    ):
        ensemble.select(ensemble.candidates(SOURCES[:2]), SOURCES[:1])


def test_the_papers_config_serves_every_method(trio, translate):
    for flags in ([], ["--runtime_ensemble", "EnsMul"], ["--post_ensemble", "MaxLik"], ["--post_ensemble"]):
        assert len(translate(trio, *PAPER_FLAGS, *flags, "--workers", 1, lines=SOURCES[:2])) == 2
