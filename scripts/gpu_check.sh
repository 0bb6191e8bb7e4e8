#!/usr/bin/env bash
# Trains, decodes and times on a GPU, against the CPU and the stock command. Needs no data.
#   scripts/gpu_check.sh [--device N]
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/paper.sh"
t5=$PROJECT/tests/compatibility/eac4b42/models/t5
exec onmt_postens paper gpu_check --configs "$PROJECT/configs" --t5 "$t5" "$@"
