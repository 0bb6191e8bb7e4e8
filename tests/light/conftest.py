import os
import shutil
from importlib.util import find_spec

import pytest

from onmt_postens.installation import is_light
from tests.helpers import unavailable

# scripts/test_light.sh runs these in the light install, and scripts/test_decode_extra.sh the one with torch.
collect_ignore_glob = [] if is_light() else ["test_*.py"]
collect_ignore = [] if find_spec("torch") else ["test_decoding.py"]


@pytest.fixture(scope="session")
def full_python():
    if not (found := shutil.which(os.environ.get("ONMT_POSTENS_FULL_PYTHON", ""))):
        unavailable("needs the Python of a full install in ONMT_POSTENS_FULL_PYTHON")
    return os.path.abspath(found)
