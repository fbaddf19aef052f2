# shellcheck shell=sh
# The tests of page tracking, which `tracking` runs on this kernel and `in-vm` on another. The
# second has only BusyBox.

# build_tracking SOURCES FOLDER, from the top of the build tree. SOURCES is this file's folder.
build_tracking() {
    ${CC:-cc} -O2 -D_GNU_SOURCE -pthread -I"$1/../../gc" "$1/tracking-record.c" \
        .libs/libjackdaw-internal.a -o "$2/tracking-record" &&
        ${CC:-cc} -O2 -D_GNU_SOURCE -pthread -rdynamic "$1/tracking-client.c" -lgc \
            -o "$2/tracking-client"
}

# report NAME COMMAND...: one line of TAP, with the command's figures, or all it said if it failed.
count=0
report() {
    name=$1 count=$((count + 1))
    shift
    if "$@" >output 2>&1; then
        echo "ok $count - $name"
        sed -n '/ share \| operations=/s/^/# /p' output
    else
        echo "not ok $count - $name"
        tail -n 20 output | sed 's/^/# /'
    fi
}

skip() {
    count=$((count + 1))
    echo "ok $count # SKIP $1"
}

# says PATTERN COMMAND...: the command succeeds and prints that.
says() {
    pattern=$1
    shift
    timeout 120 "$@" >said 2>&1
    status=$?
    cat said
    [ $status = 0 ] && grep -Eq -- "$pattern" said
}

# run_tracking SOURCE, in the folder of the programs. SOURCE is that of the written pages.
run_tracking() {
    tracked="source of written pages: $1"
    for case in $(./tracking-record); do
        report "$case" timeout 120 ./tracking-record "$case"
    done
    report "pauses touch under a fifth of the heap" says 'share 1?[0-9]%' \
        "$JACKDAW_RUN" ./tracking-client share
    report "also beside huge objects that have died" says 'share 1?[0-9]%' \
        "$JACKDAW_RUN" ./tracking-client share_beside_huge
    if [ "$1" = userfaultfd ]; then # pagemap would give the pretence away
        report "also with pages of 64 KiB" says 'share [1-3]?[0-9]%' \
            env PAGE_BYTES=65536 "$JACKDAW_RUN" ./tracking-client share
    fi
    report "a write during a pause does not mislead the marking" says "$tracked" \
        "$JACKDAW_RUN" -o log,workers=0 ./tracking-client written_in_pauses
    report "untracked, they touch nearly all" says 'share ([89]|[1-9][0-9])[0-9]%' \
        "$JACKDAW_RUN" -o dirty-pages=off ./tracking-client share
    report "tracking starts after a shortage of descriptors" says "$tracked" \
        "$JACKDAW_RUN" -o log ./tracking-client shortage
    report "nothing is lost when someone else clears the bits" says "$tracked" \
        "$JACKDAW_RUN" -o log ./tracking-client cleared
    report "a small heap makes none of the calls of tracking" says 'mode stop-the-world,' \
        ./tracking-client forbid-tracking "$JACKDAW_RUN" --summary ./tracking-client small
    if unshare -pf true 2>/dev/null; then
        report "a child with its parent's process ID loses nothing" says "$tracked" \
            unshare -pf "$JACKDAW_RUN" -o log ./tracking-client same_pid
    else
        skip "a new PID namespace needs privileges"
    fi
}
