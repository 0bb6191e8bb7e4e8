#!/usr/bin/env bash
# Fetches bert-score and unbabel-comet for the tests, which lend them our torch and transformers.
# They stay out of our environment, since COMET's pins would change the versions that all other tests run on.
#   ONMT_POSTENS_METRICS  where to put them; the tests read it too (default: .venv-metrics in the checkout)
#   VENV                  our environment, with the hf extra (default: .venv in the checkout)
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
folder=${ONMT_POSTENS_METRICS:-$PROJECT/.venv-metrics}
exit_if_installed "$folder"

"${VENV:-$PROJECT/.venv}/bin/pip" install --quiet --no-compile --no-deps --upgrade --target "$folder" \
    bert-score==0.3.13 unbabel-comet==2.2.7 entmax jsonargparse==3.13.1 lightning-utilities \
    "pytorch-lightning<2.7" "setuptools<81" "torchmetrics<0.11"
mark_installed
