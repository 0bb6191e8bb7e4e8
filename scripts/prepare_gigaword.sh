#!/usr/bin/env bash
# Checks and shuffles the Gigaword corpus, and builds its vocabularies. See docs/results.md.
#   scripts/prepare_gigaword.sh --data summary.tar.gz --out data/gigaword
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/paper.sh"
exec onmt_postens paper prepare "$@"
