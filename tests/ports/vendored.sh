#!/bin/bash
# vendored.sh BUILD-FOLDER [run] COMPILER...: a workload builds with the amalgamation in one command,
# and without a warning. With `run`, it gives libgc's checksum too. Reports in TAP.
# shellcheck disable=SC2317 # check calls the functions
source=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=tests/package/tap.sh
. "$source/tests/package/tap.sh"

build=$1 run=false
shift
[[ $1 != run ]] || { run=true && shift; }

builds() {
    make -s -C "$build" amalgamation
    ln -s /usr/include/atomic_ops.h /usr/include/atomic_ops "$scratch"
    "$1" "${@:2}" -Wall -Wextra -Werror -pthread -DJACKDAW -isystem "$scratch" \
        -I"$build/amalgamation" "$build/amalgamation/jackdaw.c" "$source/bench/workloads/table.c" \
        ${VENDORED_LIBS:+"$VENDORED_LIBS"} -o "$scratch/table.exe"
}

runs() {
    # shellcheck disable=SC2086 # the emulator may have arguments
    JACKDAW_OPTIONS=verify,max-heap=32M timeout 120 ${EMULATOR:-} "$scratch/table.exe" 200000 |
        grep -w checksum=20038100000
}

check "the amalgamation builds with $*" builds "$@"
if $run; then
    check "the amalgamation runs a workload" runs
fi
finish
