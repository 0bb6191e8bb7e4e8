# Sourced by the scripts that reproduce the paper.
# They run the onmt_postens on PATH. Without one, or with VENV set, they install as quickstart.sh does.

source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
if [ -n "${VENV:-}" ] || ! command -v onmt_postens >/dev/null; then
    ensure_environment
fi
