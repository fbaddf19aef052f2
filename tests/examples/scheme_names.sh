#!/bin/sh
# Profiles and snapshots of jackdaw-scheme speak of the Scheme program, not of the interpreter.
# shellcheck disable=SC2317 # check calls the tests
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/examples/tap.sh
. "$here/tap.sh"

cat >p.scm <<'END'
(define-record-type point (make-point x) point? (x point-x))
(define (make-row) (make-vector 1000 (make-point "x")))
(define (make-rows n) (let loop ((n n)) (if (= n 0) '() (cons (make-row) (loop (- n 1))))))
(define (adder n) (lambda (m) (+ n m)))
(define rows (make-rows 20))
(list (make-row) (make-row))
(define add-one (adder 1))
END

writes() {
    export JACKDAW_OPTIONS="$1"
    scheme p.scm
    prints /dev/null
}

# The stack of the first row: a primitive, its caller, and the loop that counts as its definition.
has_stack() {
    go tool pprof -traces -sample_index=alloc_space profile 2>err | sed 's/^ *[0-9.]*[kM]*B  *//' |
        tr -s ' \n' ' ' >out
    grep -qF ' make-vector make-row make-rows rows -' out
}

check "a profile is written" writes profile=profile,profile-every=1K
for procedure in make-vector make-rows "top level"; do
    check "the profile has $procedure" grep -qaF "$procedure" profile
done
if command -v go >/dev/null; then
    check "pprof shows Scheme's calls in their order" has_stack
else
    skip "pprof shows Scheme's calls in their order" "go is not installed"
fi
check "a snapshot is written" writes snapshot=snapshot
for text in "record point" "procedure make-row" "lambda in adder" "symbol rows" string port \
    current-output-port; do
    check "the snapshot names $text" grep -qF "\"$text\"" snapshot
done
plan
