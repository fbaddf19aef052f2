# shellcheck shell=sh
# What the tests of the examples share. They start in the build directory, and work in a new one.
set -u
unset JACKDAW_OPTIONS
build=$(pwd)
work=$(mktemp -d) || exit 1
trap 'rm -rf "$work"' EXIT
cd "$work" || exit 1
tests=0

# run PROGRAM ARGUMENT...: fills the files out and err, and sets status.
run() {
    # shellcheck disable=SC2086 # the emulator may have arguments
    timeout 300 ${EMULATOR:-} "$@" >out 2>err </dev/null
    status=$?
}

# built PROGRAM: its file. For Windows, libtool may leave a wrapper in the program's place.
built() {
    for file in "$build/$(dirname "$1")/.libs/${1##*/}.exe" "$build/$1.exe" "$build/$1"; do
        [ -f "$file" ] && break
    done
    echo "$file"
}

run_built() {
    file=$(built "$1")
    shift
    run "$file" "$@"
}

scheme() {
    run_built jackdaw-scheme "$@"
}

# check NAME COMMAND...: one test, which passes if the command does.
check() {
    tests=$((tests + 1)) name=$1 status=none
    shift
    : >out 2>err
    if ("$@" || { echo "# status $status" && false; }); then
        echo "ok $tests - $name"
    else
        head -n 30 out err | cut -c -300 | sed 's/^/# /'
        echo "not ok $tests - $name"
    fi
}

skip() {
    tests=$((tests + 1))
    echo "ok $tests - $1 # SKIP $2"
}

plan() {
    echo "1..$tests"
}

# prints FILE: the latest run succeeded, quietly, with that output.
prints() {
    [ "$status" = 0 ] && [ ! -s err ] && diff "$1" out >err
}
