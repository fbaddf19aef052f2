#!/bin/sh
# The command line, errors and limits of jackdaw-scheme, and what only a collector can do for it.
# shellcheck disable=SC2317 # check calls the tests
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/examples/tap.sh
. "$here/tap.sh"

# gives PROGRAM OUTPUT. In a program, printf's escapes stand for their bytes.
gives() {
    printf '%b' "$1" >p.scm
    printf '%s' "$2" >expected
    scheme p.scm
    prints expected
}

ends() {
    [ "$status" = "$1" ] && grep -qF -- "$2" err
}

# fails PROGRAM MESSAGE
fails() {
    printf '%b' "$1" >p.scm
    scheme p.scm
    ends 1 "$2"
}

with() {
    export JACKDAW_OPTIONS="$1"
    shift
    "$@"
}

refuses() {
    expected_status=$1 message=$2
    shift 2
    scheme "$@"
    ends "$expected_status" "$message"
}

answers() {
    scheme "$1"
    [ "$status" = 0 ] && grep -q "$2" out
}

exits() {
    echo "(display 1) (exit $1) (display 2)" >p.scm
    scheme p.scm
    [ "$status" = "$2" ] && [ "$(cat out)" = 1 ]
}

# An error ends the process without running finalizers, so the statistics count those that wait.
finalizes_few() {
    with stats=stats,workers=0 fails '(for-each close-port (map open-input-file (map (const "p.scm") (iota 100))))
        (do ((i 0 (+ i 1))) ((= i 300) (error "the end")) (make-vector 20000 0))' "the end" &&
        grep -qE '"finalizers_queued": *[0-9]\b' stats
}

few_files() {
    # shellcheck disable=SC3045 # dash and bash both have it
    ulimit -n 64 && "$@"
}

# A FIFO that is open for writing too never ends.
ends_beside_reader() {
    mkfifo fifo && exec 3<>fifo && echo >&3 && gives '(define in (open-input-file "fifo"))
        (define read-one #f)
        (call-with-new-thread (lambda () (read-char in) (set! read-one #t) (read-char in)))
        (do () (read-one)) (gc) (display 1)' 1
}

repeat() {
    head -c "$2" /dev/zero | tr '\0' "$1"
}

check "--help" answers --help '^Usage: jackdaw-scheme FILE'
check "--version" answers --version '^jackdaw-scheme [0-9]'
check "no file" refuses 2 "expected one FILE"
check "an unknown option" refuses 2 "unknown option --fast" --fast
check "a missing file" refuses 1 "cannot open none.scm: No such file" none.scm
check "a directory" refuses 1 "Is a directory" .
check "a bad collector option" with wrokers=1 fails "" "wrokers"
check "an empty file" gives "" ""
check "a BOM and CRLF" gives '\0357\0273\0277; c\r\n(write "a\r\nb")\r\n' '"a\nb"'
check "exit with a number" exits 3 3
check "exit with false" exits "#f" 1
check "exit" exits "" 0
check "a full disk behind a port that was left open" \
    fails '(define p (open-output-file "/dev/full")) (display 1 p)' "No space left"
check "the end does not wait for a thread that reads" ends_beside_reader

check "an open list" fails '1\r\n(define (f)\r\n  (g)\r\n' "p.scm: line 2: syntax error: the list"
check "an open string" fails '\n\n"a\n\n' "line 3: syntax error: the string"
check "a stray bracket" fails '(list)\n)' "line 2: syntax error: unexpected closing"
check "a misplaced dot" fails "'(1 . 2\n3)" "line 2: syntax error: a dot"
check "a bad if" fails '(define (f)\n  1\n  (if)\n  2)' "line 3: syntax error in (if)"
check "a bad let" fails '(list\n(let ((x))\nx))' "line 2: syntax error in (let ((x)) x)"
check "a bad define" fails '(define (f)\n(define)\n1)' "line 2: syntax error in (define)"
check "a repeated parameter" fails '(lambda (a a) a)' "line 1: syntax error: a name is bound twice"
check "bytes that are not UTF-8" fails '\n"\0377"' "line 2: cannot read: the text is not UTF-8"
check "a decimal fraction" fails '1.5' "only integers are supported, not 1.5"
check "an unbound variable" fails '(list\n(f 1)\n)' "line 2: unbound variable: f"
check "a variable before its definition" fails '(letrec ((a b) (b 1)) a)' "unbound variable: b"
check "a wrong type" fails '(define (f x)\n(car x))\n(f 5)' "line 2: car: expected pair, got 5"
check "a wrong count" fails '(define (f x) x) (f)' "wrong number of arguments (0) to #<procedure f>"
check "a call of a number" fails '(5)' "not a procedure: 5"
check "a bad index" fails '(vector-ref (vector 1) -1)' "vector-ref: out of range: -1"
check "division by zero" fails '(modulo 1 0)' "division by zero"
check "error" fails '(error "100%s bad:" "x" 1)' 'line 1: 100%s bad: "x" 1'
check "an error in a thread" fails '(join-thread (call-with-new-thread (lambda () (car 1))))' "car:"
for sum in '(+ 4611686018427387903 1)' '(- -4611686018427387904)' '(* 4294967296 4294967296)' \
    '(expt 2 62)' '(quotient -4611686018427387904 -1)' '(ash 1 64)' 4611686018427387904; do
    check "overflow in $sum" fails "$sum" "integer overflow"
done

nest='(define (nest n) (do ((i 0 (+ i 1)) (x 0 (list x))) ((= i n) x)))'
ring='(define (ring) (let ((x (list 1 2))) (set-cdr! (cdr x) x) x))'
check "reading at the limit" gives "(display (length '$(repeat '(' 9990)$(repeat ')' 9990)))" 1
check "reading past the limit" fails "$(repeat '(' 20000)" "read: nested more than 10000 levels"
check "quotes past the limit" fails "$(repeat "'" 20000)" "read: nested more than 10000 levels"
check "compiling past the limit" fails "(and $(repeat 1 11000 | sed 's/1/1 /g'))" "nested more than"
check "printing at the limit" gives "$nest (display (string-length (object->string (nest 10000))))" 20001
check "printing past the limit" fails "$nest (display (nest 10001))" "print: nested more than 10000"
check "equal? at the limit" gives "$nest (display (equal? (nest 10000) (nest 10000)))" "#t"
check "equal? past the limit" fails "$nest (equal? (nest 10001) (nest 10001))" "equal?: nested more"
check "printing a ring" fails "$ring (display (ring))" "the list is circular"
check "the length of a ring" fails "$ring (length (ring))" "length: expected list, got (1 2 1 2"
check "comparing rings" gives "$ring (display (equal? (ring) (ring)))" "#t"
check "deep recursion" gives \
    '(define (f n) (if (= n 0) 0 (+ 1 (f (- n 1))))) (display (f 100000))' 100000
if [ "${TEST_SCALE:-}" = small ]; then
    skip "endless recursion" "it takes gigabytes under a sanitizer"
else
    check "endless recursion" fails '(define (f) (+ 1 (f))) (f)' "more than 2000000 calls deep"
fi
check "tail calls take no room" with max-heap=8M gives '(define (f n)
    (cond ((= n 0) n) (else (and 1 (or #f (when 1 (let ((n (- n 1))) (apply f (list n)))))))))
    (display (f 300000))' 0
check "exhausted memory" with max-heap=8M fails '(do ((x 0 (cons x x))) (#f))' "out of memory"
check "a vector past max-heap" with max-heap=8M fails '(make-vector 100000000 0)' "out of memory"

check "a value does not keep its own key" with verify gives '(define t (make-weak-key-hash-table))
    (do ((i 0 (+ i 1))) ((= i 1000)) (let ((key (list i))) (hashq-set! t key (vector key))))
    (gc) (display (< (hash-count (const #t) t) 10))' "#t"
check "symbols that nothing refers to die" with max-heap=8M gives '(define tail (make-string 500 #\\x))
    (do ((i 0 (+ i 1))) ((= i 10000) (display i))
      (string->symbol (string-append (number->string i) tail)))' 10000
check "closing a port cancels its finalizer" finalizes_few
check "finalizers flush and close dropped ports" gives '(define names (map number->string (iota 20)))
    (for-each (lambda (name) (write 1 (open-output-file name))) names) (gc)
    (display (> (count (lambda (name) (eqv? 1 (call-with-input-file name read))) names) 15))' "#t"
check "dropped ports never use up the descriptors" few_files gives \
    '(do ((i 0 (+ i 1))) ((= i 500) (display i)) (open-input-file "p.scm"))' 500
check "a closed port" fails '(define p (open-input-file "p.scm")) (close-port p) (read p)' "is closed"
plan
