#!/usr/bin/env bash
# Builds the environment in which the tests run `transformers serve`. It borrows torch and transformers from ours,
# and holds only what the server adds, so that the other tests show that the product needs none of that.
#   ONMT_POSTENS_TRANSFORMERS_SERVER  where to build it; the tests read it too (default: .venv-transformers-server)
#   VENV                              our environment, with the hf and serve extras (default: .venv in the checkout)
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
folder=${ONMT_POSTENS_TRANSFORMERS_SERVER:-$PROJECT/.venv-transformers-server}
ours=${VENV:-$PROJECT/.venv}
exit_if_installed "$folder" "$ours"

if ! "$ours/bin/python" -c 'import fastapi, transformers' 2>/dev/null; then
    echo "error: $ours lacks the hf and serve extras; install them, or name another environment in VENV" >&2
    exit 1
fi
packages() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }
"$ours/bin/python" -m venv "$folder"
packages "$ours" >"$(packages "$folder")/ours.pth"
"$folder/bin/pip" install --quiet --no-compile "openai<4"
# Later releases would bring a torch of their own.
"$folder/bin/pip" install --quiet --no-compile --no-deps accelerate==1.10.1
mark_installed
