#!/bin/sh
# Compiles and runs the C in docs/embedding.md, and the first C block of README.md.
#
# In the guide, a block that opens with a comment "NAME.c: ..." starts that program, and later C
# blocks continue it. The text block that follows is what the program prints; 0x... is any address.
# Programs named broken-*.c break a rule. They must abort.
# shellcheck disable=SC2317 # check calls the tests
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/examples/tap.sh
. "$here/tap.sh"

top=$here/../..
awk '/^```/ && sort { sort = ""; next }
     /^```/ { sort = substr($0, 4); first = 1; next }
     sort == "c" && first && match($0, /^\/\* [a-z-]+\.[ch]:/) { file = substr($0, 4, RLENGTH - 4) }
     sort == "c" { print >file }
     sort == "text" { print >(file ".expected") }
     { first = 0 }' "$top/docs/embedding.md"

compiles() {
    "$build/tests/examples/compile" -Wall -Wextra -Werror -o "${1%.c}" "$1" >out 2>err
}

works() {
    export JACKDAW_OPTIONS="$2"
    run "./${1%.c}"
    prints "$1.expected"
}

is_caught() {
    # shellcheck disable=SC3045 # dash and bash both have it
    ulimit -c 0
    run "./${1%.c}" 2>/dev/null
    [ "$status" = 134 ] && [ "$(grep '^jackdaw' err | sed 's/0x[0-9a-f]*/0x.../g')" = \
        "$(paste -s -d ' ' "$1.expected")" ]
}

readme_works() {
    awk '/^```/ && inside { exit } inside { print } /^```c$/ { inside = 1 }' "$top/README.md" >readme.c
    compiles readme.c && run ./readme && [ "$status" = 0 ]
}

for program in *.c; do
    check "$program compiles" compiles "$program"
    case $program in
    broken-*) check "verify says of $program what the guide quotes" is_caught "$program" ;;
    *)
        check "$program prints what the guide says" works "$program" workers=2
        check "$program passes verify" works "$program" stress,verify
        ;;
    esac
done
if [ -f "$top/README.md" ]; then
    check "the README's program compiles and runs" readme_works
else
    skip "the README's program compiles and runs" "there is no README.md"
fi
plan
