import pytest

from onmt_postens.training.corpus import prepare_corpus
from onmt_postens.training.synthetic import write_synthetic_corpus


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    """A corpus in the public archive's layout."""
    folder = tmp_path_factory.mktemp("corpus") / "sumdata"
    write_synthetic_corpus(folder)
    return folder


@pytest.fixture(scope="session")
def prepared(synthetic):
    return prepare_corpus(synthetic, synthetic.parent / "prepared").folder
