import json
from pathlib import Path

import numpy as np
import pytest

from onmt_postens import select_many

FOLDER = Path(__file__).parent / "selector_1"


@pytest.mark.parametrize("family", ["member", "consensus", "words", "ranker"])
def test_a_selector_of_version_1_scores_as_it_did(family):
    recorded = json.loads((FOLDER / "recorded.json").read_text())
    selections = select_many(
        recorded["lines"], sources=recorded["sources"], selector=FOLDER / f"{family}.json"
    )
    scores = [each.scores for each in selections]
    assert scores == pytest.approx(np.array(recorded["scores"][family]), abs=1e-4)
