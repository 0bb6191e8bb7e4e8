"""What the manual says that a learned selector gains. The floors are a little below its figures."""

import numpy as np
import pytest

from benchmarks import benchmark_learned as benchmark
from onmt_postens import select_many
from onmt_postens.evaluation.learning import learn
from onmt_postens.scorers.rouge import F, Rouge
from onmt_postens.selection.learned.cross_validation import mean_gain
from onmt_postens.selection.settings import SelectionSettings
from tests.helpers import PAPER_FLAGS, read

pytestmark = pytest.mark.slow


def rouge(texts, references):
    return 100 * Rouge([references]).score(texts)[:, :2, F].mean(axis=0)


def test_eight_checkpoints_from_the_validation_lines(shared, command, translate, tmp_path):
    models, corpus = sorted(shared.glob("models/*.pt")), shared / "data/sumdata"
    flags = [*PAPER_FLAGS, "--post_ensemble", "--pool_size", 5, "--workers", 1]
    sources, references = (corpus / f"train/valid.{side}.filter.txt" for side in ("article", "title"))
    details, selector = tmp_path / "valid.jsonl", tmp_path / "selector.json"
    translate(models, *flags, "--details", details, lines=read(sources))
    assert not command("learn", details, "--src", sources, "--ref", references, "--output", selector).status
    texts = translate(models, *flags, "--selector", selector, lines=read(corpus / "Giga/input.txt"))
    assert (rouge(texts, read(corpus / "Giga/task1_ref0.txt")) >= [30.0, 12.6]).all()


def test_the_strong_pool_by_halves(shared):
    """The manual's five folds have more lines to learn from, and take four times as long."""
    pool, _ = labelled = benchmark.with_references(shared / "data", "Gigaword, 7 strong")
    first, second = (benchmark.part(labelled, half) for half in np.array_split(range(len(pool.lines)), 2))
    ours = [
        each.text
        for (held, _), other in ((first, second), (second, first))
        for each in benchmark.selected(learn(*other, SelectionSettings()), held)
    ]
    plain = [each.text for each in select_many(pool.lines)]
    [(_, references)] = pool.references
    assert (rouge(ours, references) - rouge(plain, references) >= 0.3).all()


@pytest.mark.parametrize(
    "name", ["summeval", "webnlg2020-en", "wmt21-ted-en-de", "wmt23-zh-en", "wmt24-en-cs"]
)
def test_peoples_scores_by_five_folds(shared, name):
    pool, labels = labelled = benchmark.with_ratings(shared / "data/rated" / name)
    ours, best, _ = benchmark.held_out_ratings(labelled)
    assert ours.mean() > benchmark.labels_of(select_many(pool.lines), labels).mean()
    assert mean_gain(ours - best, np.arange(len(ours))).high >= 0
