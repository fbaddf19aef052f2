# shellcheck shell=sh
# Reporting in TAP, for scripts. Gives them a folder, $scratch, that is removed at the end.
set -u
export LC_ALL=C
scratch=$(mktemp -d) || exit 1
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM
count=0 failures=0

# check DESCRIPTION COMMAND...: runs the command under `set -e`, and shows its output if it fails.
# It must not stand in a condition or before && or ||, where the shell ignores `set -e`.
check() {
    description=$1 count=$((count + 1))
    shift
    (
        set -e
        "$@"
    ) >"$scratch/output" 2>&1
    # shellcheck disable=SC2181 # as above
    if [ $? -eq 0 ]; then
        echo "ok $count - $description"
    else
        echo "not ok $count - $description"
        tail -n 150 "$scratch/output" | sed 's/^/# /'
        failures=$((failures + 1))
    fi
}

# Fails, and shows the lines, if the pattern occurs in the files or in standard input.
absent() {
    status=0
    grep "$@" || status=$?
    [ $status -eq 1 ]
}

finish() {
    echo "1..$count"
    [ "$failures" -eq 0 ]
}
