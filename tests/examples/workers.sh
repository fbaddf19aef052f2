#!/bin/sh
# Runs the example of the worker subsystem, which checks its own marks.
# shellcheck disable=SC2317 # check calls the tests
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/examples/tap.sh
. "$here/tap.sh"

marks() {
    echo "marked 524288 of 1048576 cells" >expected
    run_built examples/workers/mark
    prints expected
}

check "examples/workers/mark marks the reachable half" marks
plan
