#!/bin/sh
# Tests jackdaw-run, in TAP. JACKDAW_RUN names the launcher. A copy of it runs beside a stand-in
# libgc.so.1, so these tests need a C compiler ($CC) but no collector.
# shellcheck disable=SC2016,SC2317 # the inner shells expand their own words; check calls the tests
set -u
: "${JACKDAW_RUN:?must name the launcher}"
if [ -n "${EMULATOR-}" ]; then
    echo "1..0 # SKIP an emulated program cannot start another"
    exit 0
fi
unset JACKDAW_OPTIONS JACKDAW_FIRST_PID JACKDAW_SUMMARY LD_PRELOAD

work=$(cd "$(mktemp -d)" && pwd -P) || exit 1
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/build/.libs" "$work/stock"
cp "$JACKDAW_RUN" "$work/build/jackdaw-run"
cd "$work" || exit 1
run=$work/build/jackdaw-run

cat >library.c <<'END'
const char *which_gc(void) { return NAME; }
END
cat >program.c <<'END'
#include <stdio.h>
const char *which_gc(void);
int main(void) { return puts(which_gc()) < 0; }
END
# Prints the signal that ended a command, which a shell cannot tell from an exit status.
cat >fate.c <<'END'
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int count, char **arguments)
{
    int status = count;
    if (fork() == 0)
        _exit(execv(arguments[1], arguments + 1));
    wait(&status);
    return printf("%d\n", WIFSIGNALED(status) ? WTERMSIG(status) : 0) < 0;
}
END
# Locks a file and becomes a command; without one, succeeds if another process has that lock.
cat >locker.c <<'END'
#include <fcntl.h>
#include <unistd.h>
int main(int count, char **arguments)
{
    int refused = lockf(open("locked", O_RDWR | O_CREAT, 0600), F_TLOCK, 0);
    return count == 1 ? !refused : refused || execv(arguments[1], arguments + 1);
}
END
# Stands in for a heap: adds to the shared totals, which follow gc/observe/summary.h.
cat >heap.c <<'END'
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **arguments)
{
    struct { size_t magic, heaps, modes[3], cycles, pauses, total, longest, peak; } all;
    FILE *file = fopen(getenv("JACKDAW_SUMMARY"), "r+");
    if (count != 2 || !file || fread(&all, sizeof all, 1, file) != 1)
        return 1;
    all.heaps++, all.modes[atoi(arguments[1])] = 1, all.cycles += 2, all.pauses += 7;
    all.total += 2500000, all.longest = 1250000, all.peak = 3 << 19;
    rewind(file);
    return fwrite(&all, sizeof all, 1, file) != 1;
}
END
# sender STEPS COMMAND...: starts the command in a group of its own. Step g signals the group, p the
# process, and s stops the group and resumes the process. `sender` by itself is a program that
# counts those signals, which queue, until a higher one ends it.
cat >sender.c <<'END'
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
static int count_signals(void)
{
    sigset_t both;
    sigemptyset(&both);
    sigaddset(&both, SIGRTMIN);
    sigaddset(&both, SIGRTMIN + 1);
    sigprocmask(SIG_BLOCK, &both, NULL);
    int count = 0;
    if (write(9, "", 1) != 1)
        return 1;
    for (int number; (number = sigwaitinfo(&both, NULL)) != SIGRTMIN + 1;)
        count += number == SIGRTMIN;
    return printf("%d\n", count) < 0;
}
int main(int count, char **arguments)
{
    int ready[2], status;
    if (count == 1 || pipe(ready) != 0)
        return count_signals();
    pid_t child = fork();
    if (child == 0)
        _exit(setpgid(0, 0) || dup2(ready[1], 9) < 0 || execv(arguments[2], arguments + 2));
    if (read(ready[0], &status, 1) != 1)
        return 1;
    for (const char *way = arguments[1]; *way; way++) {
        if (*way == 's') {
            kill(-child, SIGSTOP);
            waitpid(child, &status, WUNTRACED);
            kill(child, SIGCONT);
        } else {
            kill(*way == 'g' ? -child : child, SIGRTMIN);
        }
    }
    kill(child, SIGRTMIN + 1);
    return waitpid(child, &status, 0) != child || status != 0;
}
END
compile() {
    ${CC:-cc} "$@" || { echo "Bail out! cannot compile the stand-ins" && exit 1; }
}
compile -shared -fPIC -Wl,-soname,libgc.so.1 -DNAME='"jackdaw"' library.c -o build/.libs/libgc.so.1
compile -shared -fPIC -Wl,-soname,libgc.so.1 -DNAME='"stock"' library.c -o stock/libgc.so.1
compile program.c stock/libgc.so.1 -Wl,--enable-new-dtags,-rpath,"$work/stock" -o with-runpath
compile program.c stock/libgc.so.1 -Wl,--disable-new-dtags,-rpath,"$work/stock" -o with-rpath
compile fate.c -o fate
compile locker.c -o locker
compile heap.c -o heap
compile sender.c -o sender

count=0 failed=0
check() {
    count=$((count + 1))
    if ("$@") >log 2>&1; then
        echo "ok $count - $*"
    else
        echo "not ok $count - $*"
        sed 's/^/# /' log
        failed=1
    fi
}

same() {
    [ "$1" = "$2" ] || { echo "got '$1', expected '$2'" && exit 1; }
}

# ends STATUS TEXT COMMAND...: the command has that status, and TEXT on standard error.
ends() {
    status=$1 text=$2
    shift 2
    "$@" 2>errors
    same $? "$status"
    grep -qF -- "$text" errors || same "$(cat errors)" "$text"
}

help_and_version() {
    "$run" --help >out && grep -q '^Usage: jackdaw-run' out && grep -q '^  pause-goal' out &&
        "$run" --options help | grep -q '^  max-heap' &&
        "$run" --version | grep -q '^jackdaw-run (Jackdaw) [0-9]' &&
        ends 125 'standard output' "$run" --help >/dev/full
}

misuse_starts_nothing() {
    ends 125 'name a program' "$run"
    ends 125 '--help' "$run" --bogus touch started
    ends 125 '--options: workers cannot be "256"' "$run" --options workers=256 touch started
    ends 125 'JACKDAW_OPTIONS: unknown option' env JACKDAW_OPTIONS=bogus "$run" touch started
    [ ! -e started ]
}

options_follow_the_inherited_ones() {
    same "$(JACKDAW_OPTIONS=workers=1 "$run" -o log --options=workers=2 printenv JACKDAW_OPTIONS)" \
        workers=1,log,workers=2
}

relative_files_stay_where_they_were_named() {
    same "$("$run" -o "stats=a,trace=/b,snapshot='c\",d'" printenv JACKDAW_OPTIONS)" \
        "stats=a,trace=/b,snapshot='c\",d',stats=\"$work/a\",snapshot='$work/c\",d'"
    same "$("$run" -o profile=e printenv JACKDAW_OPTIONS)" "profile=e,profile=\"$work/e\""
}

library_comes_first() {
    same "$(./with-runpath)" stock
    same "$("$run" sh -c './with-runpath; :')" jackdaw
    same "$(LD_LIBRARY_PATH=/other "$run" printenv LD_LIBRARY_PATH)" "$work/build/.libs:/other"
    same "$(LD_LIBRARY_PATH='' "$run" printenv LD_LIBRARY_PATH)" "$work/build/.libs"
}

preload_beats_an_rpath() {
    same "$("$run" ./with-rpath)" stock
    same "$("$run" --preload ./with-rpath)" jackdaw
}

works_through_a_link() {
    ln -s "$run" link && same "$(./link ./with-runpath)" jackdaw
}

unsearchable_folder_is_refused() {
    cp -R build a:b && ends 125 colon a:b/jackdaw-run true
}

# The rest run with and without --summary, which is their argument.
arguments_and_input_pass() {
    same "$("$run" "$@" printf '[%s]' --help '' 'a  b' '*' --)" '[--help][][a  b][*][--]'
    same "$(echo text | "$run" "$@" -- cat)" text
}

status_passes() {
    "$run" "$@" sh -c 'exit 42'
    same $? 42
    ends 127 'cannot run "./missing"' "$run" "$@" ./missing
    ends 126 'cannot run "./library.c"' "$run" "$@" ./library.c
    ! grep -q 'never used' errors
}

death_by_signal_passes() {
    same "$(./fate "$run" "$@" sh -c 'kill -TERM $$')" 15
    same "$(./fate "$run" "$@" sh -c 'kill -KILL $$')" 9
}

signals_reach_the_program() {
    rm -f ready && mkfifo ready
    "$run" "$@" sh -c 'sleep 60 & trap "kill $!; exit 7" USR1; echo >ready; wait' &
    read -r _ <ready
    kill -USR1 $!
    wait $!
    same $? 7
}

each_signal_arrives_once() {
    for steps in g p ggg gpgp; do
        same "$(timeout 30 ./sender "$steps" "$run" "$@" ./sender)" ${#steps}
    done
    same "$(timeout 30 ./sender spp "$run" "$@" ./sender)" 2
    # Some of these stops fall between the launcher's question to its witness and the answer.
    same "$(timeout 30 ./sender "$(seq 200 | sed s/.*/ps/ | tr -d '\n')" "$run" "$@" ./sender)" 200
}

killing_the_launcher_ends_the_program() {
    rm -f held && mkfifo held
    "$run" "$@" sh -c 'echo; exec sleep 60' >held &
    { read -r _ && kill -KILL $! && timeout 30 cat; } <held
}

# Only signals 1 to 32: glibc takes 33 for itself when a thread starts, as a sanitizer's does.
signal_state() {
    env --ignore-signal=CHLD,HUP --block-signal=USR2 "$@" grep '^Sig[BI]' /proc/self/status |
        sed 's/[0-9a-f]\{8\}//'
}

signal_state_and_descriptors_are_inherited() {
    same "$(signal_state "$run" "$@")" "$(signal_state)"
    same "$("$run" "$@" ls /proc/self/fd)" "$(ls /proc/self/fd)"
}

program_is_the_first_process() {
    JACKDAW_FIRST_PID=1 "$run" "$@" sh -c '[ "$JACKDAW_FIRST_PID" = $$ ]'
}

summary_of_an_unused_collector() {
    ends 0 'true never used the collector' "$run" --summary true
}

summary_adds_up_children_even_after_a_kill() {
    ends 137 'mode barrier and stop-the-world, heaps 2, cycles 4, pauses 14, total pause 5.00 ms,' \
        "$run" --summary sh -c './heap 0; ./heap 2; kill -KILL $$'
    grep -qF 'longest pause 1.25 ms, peak heap 1.5 MiB' errors
}

summary_names_tracking_once_a_heap_has_used_it() {
    ends 0 'mode dirty-pages, heaps 2,' "$run" --summary sh -c './heap 2; ./heap 1'
}

summary_follows_a_program_that_leaves_the_group() {
    same "$(timeout 30 ./sender gg "$run" --summary setsid ./sender)" 2
}

summary_needs_no_standard_input_or_output() {
    ends 3 'never used' "$run" --summary sh -c '! [ -e /proc/$$/fd/0 ] && exit 3' <&- >&-
}

# The program ends only once its reader has seen the pipe close.
summary_holds_no_pipe_open() {
    mkfifo ready
    timeout 30 sh -c '"$0" --summary sh -c "exec 3>&-; cat ready" 3>&1 >/dev/null |
        { cat && : >ready; }' "$run"
}

summary_keeps_the_callers_lock() {
    ./locker "$run" --summary ./locker
}

a_folder_that_no_option_can_name_is_reported() {
    mkdir "'\"" && cd "'\"" && ends 0 'both sorts of quote' "$run" -o stats=a true
}

check help_and_version
check misuse_starts_nothing
check options_follow_the_inherited_ones
check relative_files_stay_where_they_were_named
check library_comes_first
check preload_beats_an_rpath
check works_through_a_link
check unsearchable_folder_is_refused
for test in arguments_and_input_pass status_passes death_by_signal_passes \
    signals_reach_the_program each_signal_arrives_once killing_the_launcher_ends_the_program \
    signal_state_and_descriptors_are_inherited program_is_the_first_process; do
    check "$test"
    check "$test" --summary
done
check summary_of_an_unused_collector
check summary_adds_up_children_even_after_a_kill
check summary_names_tracking_once_a_heap_has_used_it
check summary_follows_a_program_that_leaves_the_group
check summary_needs_no_standard_input_or_output
check summary_holds_no_pipe_open
check summary_keeps_the_callers_lock
check a_folder_that_no_option_can_name_is_reported
echo "1..$count"
exit $failed
