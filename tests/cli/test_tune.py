import json
import random

import numpy as np
import pytest

from onmt_postens import select_many
from onmt_postens.scorers.rouge import F, Rouge
from tests.helpers import WORDS, assert_refused, read, write, write_systems


def synthetic_pool(folder, count, seed, bad=4):
    """Three members are noisy copies of the reference; the `bad` ones agree on something else."""
    generator = random.Random(seed)

    def noisy(lines):
        return [
            " ".join(generator.choice(WORDS) if generator.random() < 0.3 else word for word in line)
            for line in lines
        ]

    references, decoys = ([generator.sample(WORDS, 8) for _ in range(count)] for _ in range(2))
    systems = {f"good{number}": noisy(references) for number in range(3)}
    systems |= {f"bad{number}": noisy(decoys) for number in range(bad)}
    folder.mkdir()
    return write_systems(folder, **systems), write(folder / "ref", map(" ".join, references))


@pytest.mark.parametrize(
    "flags", [[], ["--method", "PostVmfB", "--kappa", 2], ["--method", "PostChrf", "--metric", "chrf"]]
)
def test_a_bad_majority_is_outvoted_and_new_lines_gain(command, tmp_path, flags):
    files, reference = synthetic_pool(tmp_path / "labelled", 100, seed=1)
    result = command("tune", *files, "--ref", reference, "--output", tmp_path / "w.json", *flags)
    stored = json.loads((tmp_path / "w.json").read_text())
    assert (stored["version"], stored["method"]) == (1, flags[1] if flags else "PostCosB")

    files, reference = synthetic_pool(tmp_path / "new", 400, seed=2)
    rouge = Rouge([read(reference)])
    equal, weighted = (
        100 * rouge.score(command("select", *order, *options).out.splitlines())[:, :2, F].mean()
        for order, options in ((files, []), (files[::-1], ["--weights", tmp_path / "w.json"]))
    )
    assert weighted > equal + 30
    if not flags:
        assert "Members to drop: bad0, bad1, bad2, bad3." in result.out
        assert stored["tuning"]["expected_gain"] == pytest.approx(
            weighted - equal, abs=3 * stored["tuning"]["standard_error"]
        )


def test_equal_members_stay_equal(command, tmp_path):
    lightest = []
    for seed in range(5):
        files, reference = synthetic_pool(tmp_path / str(seed), 100, seed, bad=0)
        command("tune", *files, "--ref", reference, "--output", tmp_path / "w.json")
        lightest.append(min(json.loads((tmp_path / "w.json").read_text())["weights"].values()))
    assert np.median(lightest) == 1


def test_weights_for_other_members_are_refused(command, tmp_path):
    files, reference = synthetic_pool(tmp_path / "pool", 50, seed=1)
    weights = tmp_path / "w.json"
    command("tune", *files, "--ref", reference, "--output", weights)
    assert_refused(command("select", *files[1:], "--weights", weights), "good0")
    assert_refused(command("select", *files, reference, "--weights", weights), "ref")
    assert_refused(command("compare", *files[1:], "--ref", reference, "--weights", weights), "good0")
    assert (
        command("select", *files[:3], "--weights", weights).out
        == command("select", *files, "--weights", weights).out
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"version": 2, "weights": {"a": 1}}', "upgrade"),
        ('{"a": 1}', '"version"'),
        ('{"version": 1, "weights": {"a": -1}}', "0 or more"),
        ('{"version": 1, "weights": {"a": 1, "a": 2}}', "twice"),
        ('{"version": 1, "weights": {"a": 1}, "options": {"similarity": "os:system"}}', "similarity"),
    ],
)
def test_a_bad_weights_file_is_named(command, tmp_path, content, cause):
    result = command(
        "select", *write_systems(tmp_path, a=["x"]), "--weights", write(tmp_path / "w.json", [content])
    )
    assert_refused(result, "w.json", cause)


def test_too_little_to_tune_on(command, tmp_path):
    files, reference = synthetic_pool(tmp_path / "pool", 50, seed=1)
    flags = ["--ref", reference, "--output", tmp_path / "w.json"]
    assert_refused(command("tune", *files, *flags, "--lines", 19), "20 lines or more")
    assert_refused(command("tune", files[0], *flags), "from 2 to")
    assert_refused(command("tune", *files, *flags, "--method", "MaxLik"), "takes no weights")
    assert not (tmp_path / "w.json").exists()


@pytest.mark.parametrize(
    ("pools", "over", "least_gain"), [("gigaword-*", "best", 0.7), ("gigaword-strong", "equal", -0.2)]
)
def test_200_real_lines_are_enough(command, shared, tmp_path, pools, over, least_gain):
    files, reference = (
        sorted(shared.glob(f"data/pools/{pools}/*")),
        shared / "data/sumdata/Giga/task1_ref0.txt",
    )
    command("tune", *files, "--ref", reference, "--lines", 200, "--output", tmp_path / "w.json")
    rouge, systems = Rouge([read(reference)[200:]]), [read(path)[200:] for path in files]
    equal = [each.text for each in select_many(zip(*systems, strict=True))]
    weighted = command("select", *files, "--weights", tmp_path / "w.json").out.split("\n")[200:-1]
    to_beat = max(rouge.score(texts)[:, 0, F].mean() for texts in (systems if over == "best" else [equal]))
    assert 100 * (rouge.score(weighted)[:, 0, F].mean() - to_beat) >= least_gain
