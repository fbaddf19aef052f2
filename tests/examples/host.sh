#!/bin/sh
# Runs the example of a host with many VMs, which checks their answers.
# shellcheck disable=SC2317 # check calls the tests
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/examples/tap.sh
. "$here/tap.sh"

serves() {
    export JACKDAW_OPTIONS="$1"
    echo "1000 VMs gave 4000 right answers, and 24 scripts reached their limit" >expected
    run_built examples/host/host
    tr -d '\r' <out >lines && mv lines out
    prints expected
}

check "1,000 VMs answer, beside those that reach their limits" serves ""
check "they do so under verify" serves stress-every=10000,verify
plan
