#!/usr/bin/env bash
# Trains, decodes and times on a GPU, against the CPU and the stock command. Needs no data.
#   scripts/gpu_check.sh [--device N]
# If the folder WHEELS (default: wheels in the checkout) is there, as scripts/gpu_wheels.sh fills it,
# nothing is installed or fetched: the check runs on those wheels and the torch of PYTHON (default: python3).
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
export PYTHONPATH=$PROJECT${PYTHONPATH:+:$PYTHONPATH} PYTHONSAFEPATH=1

if [ -z "${WHEELS:-}" ] && [ ! -d "$PROJECT/wheels" ]; then
    source "$PROJECT/scripts/paper.sh"
    # The command's own Python need not be the first on PATH.
    PATH=$(dirname "$(realpath "$(command -v onmt_postens)")"):$PATH
    exec python3 -m tests.gpu "$@"
fi

python=${PYTHON:-python3}
wheels=("${WHEELS:-$PROJECT/wheels}"/*.whl)
if [ ! -f "${wheels[0]}" ]; then
    echo "error: found no ${wheels[0]}; fill that folder with scripts/gpu_wheels.sh" >&2
    exit 1
fi
unpacked=$(mktemp -d)
trap 'rm -rf "$unpacked"' EXIT
for wheel in "${wheels[@]}"; do
    "$python" -m zipfile --extract "$wheel" "$unpacked"
done
# OpenNMT-py and sacrebleu import these large libraries for features that the check does not use.
mkdir -p "$unpacked/lxml"
touch "$unpacked"/{spacy,fasttext,lxml/__init__,lxml/etree}.py
PYTHONPATH=$PYTHONPATH:$unpacked "$python" -m tests.gpu "$@"
