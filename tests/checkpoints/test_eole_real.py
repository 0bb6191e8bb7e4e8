"""Models that Eole trains, held against `eole predict`; and the two routes for those that only it can run."""

import json
import statistics

import pytest

from tests.checkpoints import eole_models
from tests.checkpoints.eole_models import MODELS, REFUSED, SEARCHES, WRONG_IN_PREDICT, answer, read_scored
from tests.helpers import assert_refused, read, read_json_lines, write
from tests.host_defaults import like_the_host

translate = pytest.fixture(like_the_host)

pytestmark = pytest.mark.slow

SOURCES = eole_models.sentences(100, seed=1)
CASES = [
    (name, search) for name in MODELS for search in (["greedy"] if name in WRONG_IN_PREDICT else SEARCHES)
]
LENGTHS = ["-max_length", 30, "-max_length_ratio", 0]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with each model, and Eole's outputs as NAME.greedy and NAME.beam."""
    eole_models.eole_program("python")
    folder = tmp_path_factory.mktemp("eole")
    eole_models.write_corpus(folder)
    write(folder / "test.src", SOURCES)
    commands = []
    for name in MODELS | REFUSED:
        commands += eole_models.training_commands(folder, name)
    for name, search in [*CASES, ("postnorm", "beam")]:
        files = [name, "test.src", f"{name}.{search}"]
        predict = eole_models.predict_command(*files, SEARCHES[search])
        commands.append(["predict_uncached", *files] if name in WRONG_IN_PREDICT else predict)
    eole_models.run_eole(folder, commands)
    return folder


def share_of_right_words(prediction):
    pairs = zip(read_scored(prediction)[0], SOURCES, strict=True)
    return statistics.mean(word in answer(source).split() for text, source in pairs for word in text.split())


@pytest.fixture
def lines_as_eole(translate, tmp_path):
    """Counts the lines with Eole's text and score. A score shows what the text of an easy task can hide."""

    def count(folder, beam_size, sources, prediction):
        # In a post-ensemble, a model's own subword transforms apply.
        flags = ["--post_ensemble", "--details", tmp_path / "details", "-beam_size", beam_size, *LENGTHS]
        translate(folder, *flags, lines=sources)
        ours = [line["candidates"][0] for line in read_json_lines(tmp_path / "details")]
        return sum(
            each["text"] == text and each["search_score"] == pytest.approx(score, abs=1e-4, rel=1e-3)
            for each, text, score in zip(ours, *read_scored(prediction), strict=True)
        )

    return count


@pytest.mark.parametrize(("name", "search"), CASES)
def test_text_and_scores_are_those_of_eole(name, search, trained, lines_as_eole):
    prediction = trained / f"{name}.{search}"
    assert share_of_right_words(prediction) > 0.7  # By chance it would be 0.3.
    assert lines_as_eole(trained / name, SEARCHES[search], SOURCES, prediction) >= 99


def test_a_folder_from_the_repository_of_eole(shared, lines_as_eole, tmp_path):
    folder = shared / "models-other/eole-rnn"
    sources = write(tmp_path / "test.src", read(shared / "models-other/2017.src")[:20])
    eole_models.run_eole(tmp_path, [eole_models.predict_command(folder, sources, "eole.out", 4)])
    assert lines_as_eole(folder, 4, read(sources), tmp_path / "eole.out") == 20


def test_a_refused_model_is_a_member_through_its_server(trained, translate, command, tmp_path):
    files = ["-src", trained / "test.src", "-output", tmp_path / "out"]
    refusal = command("translate", "-model", trained / "postnorm", *files)
    assert_refused(refusal, "encoder_layer_style: postnorm", "`eole_server:`")

    flags = ["--post_ensemble", "-beam_size", SEARCHES["beam"], *LENGTHS, "--details", tmp_path / "details"]
    with eole_models.eole_server(trained / "postnorm", tmp_path) as url:
        members = write(tmp_path / "members.yaml", [json.dumps([{"eole_server": url}])])
        lines = translate(
            [trained / "lstm", trained / "rotary"], "--members", members, *flags, lines=["", *SOURCES]
        )
    served = [line["candidates"][2]["text"] for line in read_json_lines(tmp_path / "details")]
    assert served == ["", *read_scored(trained / "postnorm.beam")[0]]

    # The other route: selecting among the outputs of `eole predict` gives the same.
    outputs = [
        write(tmp_path / name, read_scored(trained / f"{name}.beam")[0])
        for name in ("lstm", "rotary", "postnorm")
    ]
    assert command("select", *outputs).out.splitlines() == lines[1:]
