#!/usr/bin/env bash
# The paper's Figures 2 and 3, and section 4.3's check. Give Table 1's --out to share its models.
#   scripts/figures.sh --data DIR [--models DIR] [--embeddings PATH] --out DIR [--dry_run]
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/paper.sh"
exec onmt_postens paper figures --configs "$PROJECT/configs" "$@"
