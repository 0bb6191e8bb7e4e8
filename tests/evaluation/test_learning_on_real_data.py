"""What the manual says that a learned selector gains. The floors are a little below its figures."""

import numpy as np
import pytest

from benchmarks import benchmark_learned as benchmark
from onmt_postens import select_many
from onmt_postens.metrics.rouge import F, Rouge
from onmt_postens.selection.learned.cross_validation import mean_gain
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


def test_the_strong_pool_by_five_folds(shared):
    labelled = benchmark.with_references(shared / "data", "Gigaword, 7 strong")
    rows, _ = benchmark.held_out_texts(labelled)
    [(_, references)] = labelled[0].references
    assert (rouge(rows["--selector"], references) - rouge(rows["PostCosB"], references) >= 0.3).all()


@pytest.mark.parametrize(
    "name", ["summeval", "webnlg2020-en", "wmt21-ted-en-de", "wmt23-zh-en", "wmt24-en-cs"]
)
def test_peoples_scores_by_five_folds(shared, name):
    pool, labels = labelled = benchmark.with_ratings(shared / "data/rated" / name)
    ours, best, _ = benchmark.held_out_ratings(labelled)
    assert ours.mean() > benchmark.labels_of(select_many(pool.lines), labels).mean()
    assert mean_gain(ours - best, np.arange(len(ours))).high >= 0
