#!/bin/sh
# Each program in programs/ prints its .expected file: on jackdaw-scheme, and on Guile.
# shellcheck disable=SC2317 # check calls the tests
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/examples/tap.sh
. "$here/tap.sh"

on_jackdaw() {
    export JACKDAW_OPTIONS="$2"
    scheme "$1"
    prints "${1%.scm}.expected"
}

on_guile() {
    LC_ALL=C.UTF-8 "$guile" --no-auto-compile -s "$1" >out 2>err && diff "${1%.scm}.expected" out >err
}

settings="workers=2 workers=0 stress,verify,workers=2"
[ "${TEST_SCALE:-}" = small ] || settings="$settings stress,verify,workers=0"
guile=$(command -v guile-3.0)
for program in "$here"/programs/*.scm; do
    base=${program##*/}
    if [ -f "$build/jackdaw-scheme.exe" ] && LC_ALL=C grep -q '[^ -~]' "$program"; then
        skip "$base" "the C library of Windows has no UTF-8 locale"
        continue
    fi
    for options in $settings; do
        check "$base with $options" on_jackdaw "$program" "$options"
    done
    if [ -n "$guile" ]; then
        check "$base on Guile" on_guile "$program"
    else
        skip "$base on Guile" "guile-3.0 is not installed"
    fi
done
plan
