#!/usr/bin/env bash
# The paper's Table 1. Run it again to resume. See docs/results.md.
#   scripts/table1.sh --data DIR [--models DIR] [--embeddings PATH] --out DIR [--dry_run]
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/paper.sh"
exec onmt_postens paper table1 --configs "$PROJECT/configs" "$@"
