# Sourced by the scripts here and in vm/: goes to the top of the checkout and names the build folder.
# shellcheck shell=bash

DBMBPF_BUILD=$(realpath -m "${DBMBPF_BUILD:-$(dirname "${BASH_SOURCE[0]}")/../build}")
export DBMBPF_BUILD
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

build_project() {
    [[ -f $DBMBPF_BUILD/CMakeCache.txt ]] || cmake -G Ninja -S . -B "$DBMBPF_BUILD"
    cmake --build "$DBMBPF_BUILD" --parallel "$(nproc)"
}

# Debian's modules belong to Debian's Python, which need not be the first on PATH.
PYTEST=(/usr/bin/python3 -m pytest -q)
NO_TEST_SELECTED=5
RESULTS=$DBMBPF_BUILD/results

start_results() {
    export DBMBPF_PROGRAM_CACHE=$DBMBPF_BUILD/programs
    rm -rf "$RESULTS" "$DBMBPF_PROGRAM_CACHE"
    mkdir -p "$RESULTS"
}

# usage: part NAME COMMAND...
# The command writes NAME.xml in $RESULTS. Its status is kept for tools/sum-results, so the other parts still run.
part() {
    local name=$1 status=0 start=$SECONDS
    shift
    printf '\n== %s\n' "$name"
    "$@" || status=$?
    echo "$status $((SECONDS - start))" >"$RESULTS/$name.status"
}

test_in_vms() {
    # The limit for each test, even scaled, is well below the guest's: one hang must not hide the other results.
    local tests=("${PYTEST[@]}" --timeout 60 "$@" -m "kernel or whole_system")
    local kernels=${DBMBPF_KERNELS-6.1 6.12}
    [[ $kernels ]] || return 0
    # Emulation is too slow for compiling. A program that fails to build here fails its test in the guest.
    "${tests[@]}" --build-only --numprocesses "$(nproc)" >"$RESULTS/programs.log" ||
        (($? != NO_TEST_SELECTED)) || return 0
    # An emulated guest uses one processor, so the guests run side by side. Their output is shown afterwards.
    local guests=()
    printf '\nBooting Linux %s; the output goes to %s\n' "${kernels// / and }" "$RESULTS/linux-*.log"
    for kernel in $kernels; do
        ((${#guests[@]} < $(nproc))) || wait "${guests[-$(nproc)]}"
        part "linux-$kernel" env DBMBPF_TIME_SCALE=5 \
            vm/run --kernel "$kernel" --timeout "${DBMBPF_VM_SECONDS:-900}" --share "$RESULTS" -- \
            "${tests[@]}" --junitxml "$RESULTS/linux-$kernel.xml" >"$RESULTS/linux-$kernel.log" 2>&1 &
        guests+=($!)
    done
    wait "${guests[@]}"
    for kernel in $kernels; do
        cat "$RESULTS/linux-$kernel.log"
    done
}
