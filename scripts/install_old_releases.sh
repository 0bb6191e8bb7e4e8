#!/usr/bin/env bash
# Installs OpenNMT-py 1.2.0 and 2.3.0, which the tests train with. They borrow torch from the active environment.
#   ONMT_POSTENS_OLD_RELEASES  where to put them; the tests read it too (default: .venv-old-releases in the checkout)
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
folder=${ONMT_POSTENS_OLD_RELEASES:-$PROJECT/.venv-old-releases}

install() {
    local release=$1 torchtext=$2
    [ ! -d "$folder/$release/onmt" ] || return 0
    "$(find_python)" -m pip install --quiet --no-deps --target "$folder/$release" \
        "OpenNMT-py==$release" "torchtext==$torchtext" future six
}
install 1.2.0 0.4.0
install 2.3.0 0.5.0
