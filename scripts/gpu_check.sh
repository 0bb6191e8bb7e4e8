#!/usr/bin/env bash
# Trains the paper's model briefly on a GPU, decodes there, and compares with the CPU. Needs no data.
#   scripts/gpu_check.sh [--device N]
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/paper.sh"
exec onmt_postens paper gpu_check --configs "$PROJECT/configs" "$@"
