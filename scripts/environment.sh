# Sourced by quickstart.sh and test.sh.
#   VENV    the virtual environment to make or reuse (default: .venv in the checkout)
#   PYTHON  the interpreter to make it with (default: the first of 3.11, 3.10 and 3.12 that runs)
#   TORCH   a torch requirement, such as "torch>=2.10", in place of the 2.2 that OpenNMT-py pins

PROJECT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

find_python() {
    local name
    for name in ${PYTHON:+"$PYTHON"} python3.11 python3.10 python3.12 python3; do
        # OpenNMT-py's pyonmttok has no build for Python 3.13 or later.
        if "$name" -c 'import sys; sys.exit(not (3, 10) <= sys.version_info[:2] <= (3, 12))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    echo "error: found no Python 3.10 to 3.12; install one, or name it in PYTHON" >&2
    return 1
}

# exit_if_installed FOLDER [KEY]: ends a script that, as it now reads and with this key, reached mark_installed before.
exit_if_installed() {
    install_stamp=$1/.installed
    install_key=${2:+$2 }$(cksum <"${BASH_SOURCE[1]}")
    [ "$(cat "$install_stamp" 2>/dev/null)" != "$install_key" ] || exit 0
}

mark_installed() {
    echo "$install_key" >"$install_stamp"
}

# ensure_environment [EXTRA]: installs the checkout unless that is already done, and puts it on PATH.
ensure_environment() {
    local extra=${1:-} python stamp wanted
    VENV=${VENV:-$PROJECT/.venv}
    if [ ! -x "$VENV/bin/python" ]; then
        python=$(find_python) || return 1
        "$python" -m venv "$VENV" || return 1
    fi
    VENV=$(cd "$VENV" && pwd)
    export PATH="$VENV/bin:$PATH"
    stamp=$VENV/.onmt_postens-installed${extra:+-$extra}
    wanted="$PROJECT ${TORCH:-} $(cksum <"$PROJECT/setup.cfg")"
    if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
        echo "Installing into $VENV (several GB with CUDA's libraries; this takes minutes)" >&2
        if [ -n "${TORCH:-}" ]; then
            python "$PROJECT/scripts/install_current_torch.py" --editable --torch "$TORCH" ${extra:+--extra "$extra"} || return 1
        else
            python -m pip install --quiet --editable "$PROJECT${extra:+[$extra]}" || return 1
        fi
        echo "$wanted" >"$stamp"
    fi
}
