#!/usr/bin/env bash
# Fetches what scripts/gpu_check.sh needs on a machine that has torch and scipy, but no network.
#   scripts/gpu_wheels.sh [THAT_MACHINES_PYTHON_VERSION]    (default: 3.12)
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"

download() {
    "${PYTHON:-python3}" -m pip download --quiet --only-binary :all: --python-version "$version" \
        --dest "${WHEELS:-$PROJECT/wheels}" "$@"
}
version=${1:-3.12}
# Their requirements would bring another torch and numpy.
download --no-deps OpenNMT-py==3.5.1 ctranslate2 pyonmttok sacrebleu
download configargparse platformdirs psutil pyahocorasick pydantic pyyaml rapidfuzz regex six \
    "tabulate[widechars]" tqdm portalocker colorama
