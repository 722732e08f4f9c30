# Sourced by the scripts in this folder: goes to the top of the checkout and names the build folder.
# shellcheck shell=bash

DBMBPF_BUILD=$(realpath -m "${DBMBPF_BUILD:-$(dirname "${BASH_SOURCE[0]}")/../build}")
export DBMBPF_BUILD
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

build_project() {
    [[ -f $DBMBPF_BUILD/CMakeCache.txt ]] || cmake -G Ninja -S . -B "$DBMBPF_BUILD"
    cmake --build "$DBMBPF_BUILD" --parallel "$(nproc)"
}
