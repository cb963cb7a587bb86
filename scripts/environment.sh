# Sourced by the other scripts. Sets `root`, and defines `use_python [GROUP]`, which installs the
# pinned Python packages and our bindings into .venv, and puts that first on the PATH.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
export ORT_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_TELEMETRY=1

use_python() {
    local venv=$root/.venv
    mkdir -p "$venv"
    (
        flock 9
        cd "$root"
        install_packages "$venv" "${1:-}"
        install_bindings "$venv"
    ) 9>"$venv/setup.lock" >&2
    export PATH=$venv/python/bin:$PATH PYTHONPATH=$root/models
}

# After `use_python`. Spares a Rust program the ONNX Runtime that `origami demo` installs.
use_onnx_runtime() {
    ORT_DYLIB_PATH=${ORT_DYLIB_PATH:-$(python -P -c \
        'from origami_models.export.bundle import runtime_library; print(runtime_library())')}
    export ORT_DYLIB_PATH
}

install_packages() {
    local venv=$1 group=$2 wanted
    local stamp=$venv/installed-${group:-base} uv=$venv/uv/bin/uv
    wanted=$(cat pyproject.toml models/constraints.txt | sha256sum)
    [[ -f $stamp && $(<"$stamp") == "$wanted" ]] && return

    [[ -d $venv/python ]] || echo "installing Python packages into $venv (about 6 GB, once)"
    if [[ ! -x $uv ]]; then
        python3 -m venv "$venv/uv"
        "$venv/uv/bin/pip" install --quiet --constraint models/constraints.txt uv
    fi
    if [[ ! -x $venv/python/bin/python ]]; then
        # uv downloads an interpreter if it finds none, but it cannot see behind pyenv's shims.
        local pyenv=("${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.12*/bin)
        PATH=$PATH:${pyenv[0]} "$uv" venv --quiet --clear --no-project --python 3.12 "$venv/python"
    fi
    UV_HTTP_TIMEOUT=600 "$uv" pip install --quiet --python "$venv/python" --compile-bytecode \
        --constraint models/constraints.txt --requirements pyproject.toml ${group:+--group "$group"}
    echo "$wanted" >"$stamp"
}

install_bindings() {
    cargo build --quiet --release --locked --package origami-bindings
    install --compare "$target/release/liborigami_bindings.so" \
        "$1/python/lib/python3.12/site-packages/origami_bindings.abi3.so"
}

# Installs those of the named Debian packages that are missing.
need_packages() {
    local package missing=() sudo=()
    for package in "$@"; do
        [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>&1) == installed ]] ||
            missing+=("$package")
    done
    [[ ${#missing[@]} -gt 0 ]] || return 0
    [[ $EUID -eq 0 ]] || sudo=(sudo)
    echo "installing ${missing[*]}" >&2
    "${sudo[@]}" apt-get update -qq >&2
    "${sudo[@]}" apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2
}

refuse() {
    echo "error: $1" >&2
    exit 2
}
