#!/usr/bin/env bash
# The paper's Table 2. Run it again to resume; give Table 1's --out to share its models. See docs/results.md.
#   scripts/table2.sh --data DIR [--embeddings PATH] --out DIR [--dry_run]
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/paper.sh"
exec onmt_postens paper table2 --configs "$PROJECT/configs" "$@"
