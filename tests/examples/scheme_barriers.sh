#!/bin/sh
# Takes each write barrier out of the example Scheme in turn (see lapse.h). Under stress-every and
# verify, the program barriers.scm must then abort. A new barrier fails here until it has a case
# there.
# shellcheck disable=SC2317 # check calls the tests
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/examples/tap.sh
. "$here/tap.sh"

export JACKDAW_OPTIONS=stress-every=37,verify,workers=0
program=$here/programs/barriers.scm
grep -ao 'barrier at [[:print:]]*:[0-9][0-9]*' "$(built tests/examples/lapse)" | sort -u >barriers

all_are_listed() {
    cat "$here"/../../examples/scheme/*.[ch] | grep -oE 'jd_(store_word|fill|copy)\(' >out
    [ -s barriers ] && [ "$(wc -l <out)" = "$(wc -l <barriers)" ]
}

passes() {
    run_built tests/examples/lapse "$program"
    prints "${program%.scm}.expected"
}

is_noticed() {
    export LAPSE="$1"
    # shellcheck disable=SC3045 # dash and bash both have it
    ulimit -c 0
    run_built tests/examples/lapse "$program" 2>/dev/null
    [ "$status" != 0 ] && grep -q '^jackdaw: verify: missed object' err
}

check "each barrier in the source can be taken out" all_are_listed
check "with all of them, verify finds nothing" passes
while read -r barrier; do
    check "verify notices when ${barrier##*/} has no barrier" is_noticed "$barrier"
done <barriers
plan
