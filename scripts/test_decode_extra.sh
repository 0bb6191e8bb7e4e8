#!/usr/bin/env bash
# In a new environment with current torch and no OpenNMT-py: rehearses the GPU check from its wheels with
# no network, then installs the light package with its `decode` extra and tests that.
#   scripts/test_decode_extra.sh [PYTEST ARGUMENTS...]
#   PYTHON, ONMT_POSTENS_FULL_PYTHON  as for scripts/test_light.sh
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
export ONMT_POSTENS_FULL_PYTHON=${ONMT_POSTENS_FULL_PYTHON:-${VENV:-$PROJECT/.venv}/bin/python}
unset PYTHONPATH VENV
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$PROJECT"

"${PYTHON:-$(find_python)}" -m venv "$scratch/env"
export PATH=$scratch/env/bin:$PATH PYTHON=$scratch/env/bin/python
# What a GPU machine has.
pip install --quiet --no-compile torch==2.13.0 scipy "transformers>=5"
(
    export WHEELS=$scratch/wheels
    scripts/gpu_wheels.sh "$(python -c 'import sys; print(*sys.version_info[:2], sep=".")')"
    unshare --map-root-user --net scripts/gpu_check.sh --device cpu --preset demo --steps 60 | tee "$scratch/report"
)
# A library that the wheels lack would only show as more skipped cases.
if grep "skipped, it needs" "$scratch/report" | grep -v 'a GPU\|`sentence` extra'; then
    echo "error: the rehearsal skipped those cases" >&2
    exit 1
fi

pip install --quiet --no-compile "./light[decode]" "pytest>=8.2" hypothesis
pytest --override-ini pythonpath= tests/light/test_decoding.py tests/members/test_hugging_face_search.py "$@"
