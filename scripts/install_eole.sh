#!/usr/bin/env bash
# Builds the environment in which the tests run Eole, whose torch and numpy cannot share ours.
#   ONMT_POSTENS_EOLE  where to build it; the tests read it too (default: .venv-eole in the checkout)
#   PYTHON             the interpreter to make it with; Eole needs 3.11 or later
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
folder=${ONMT_POSTENS_EOLE:-$PROJECT/.venv-eole}
exit_if_installed "$folder"

python=$(find_python)
"$python" -m venv "$folder"
# Only what Eole imports to train, predict and serve: its full list takes several GB.
"$folder/bin/pip" install --quiet --no-compile torch==2.13.0 "numpy>=2" aiohttp configargparse fastapi \
    huggingface_hub pillow protobuf pydantic pyonmttok pyyaml regex requests rich sacrebleu safetensors \
    "sentencepiece<=0.2.2" six subword-nmt tokenizers uvicorn
"$folder/bin/pip" install --quiet --no-compile --no-deps eole==0.6.4
mark_installed
