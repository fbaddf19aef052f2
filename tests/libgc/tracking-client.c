/* Page tracking as a program on <gc.h> meets it. tracking.sh says what each case must print. */
#include "client.h"

#include <fcntl.h>
#include <gc/gc_mark.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HOLDERS = 200000, WORDS = 60, STEP = 1999, HEAP_KIB = HOLDERS * WORDS * 8 / 1024 };

static struct cell ***holders;

/* Stands in for the C library's, so that the collector can be told of larger pages. */
int getpagesize(void)
{
    const char *pretended = getenv("PAGE_BYTES");
    return pretended ? atoi(pretended) : (int)sysconf(_SC_PAGESIZE);
}

static void build(void)
{
    GC_disable();
    holders = GC_MALLOC(HOLDERS * sizeof *holders);
    for (size_t i = 0; i < HOLDERS; i++)
        holders[i] = GC_MALLOC(WORDS * sizeof(void *));
    GC_enable();
    GC_gcollect();
    GC_gcollect();
}

/* Young cells that only old objects refer to, spread over the whole heap. */
static NOINLINE void store(uintptr_t round)
{
    for (size_t i = 0; i < HOLDERS; i += STEP)
        holders[i][round] = cell_new(NULL, 2 + i);
}

static void churn_past_a_pause(void)
{
    for (GC_word before = GC_get_gc_no(); GC_get_gc_no() == before;)
        churn(MIB / 16);
    churn(MIB);
}

static void check(uintptr_t round)
{
    churn_past_a_pause();
    for (size_t i = 0; i < HOLDERS; i += STEP)
        CHECK(holders[i][round]->stamp == 2 + i);
}

static void clear_refs(const char *which)
{
    int file = open("/proc/self/clear_refs", O_WRONLY);
    CHECK(write(file, which, 1) == 1 && close(file) == 0);
}

static size_t referenced_kib(void)
{
    static const char key[] = "Referenced:";
    char text[4096] = "";
    int file = open("/proc/self/smaps_rollup", O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0 && strstr(text, key));
    return strtoul(strstr(text, key) + sizeof key, NULL, 10);
}

static size_t pauses, touched_kib;

static void count_touched_pages(GC_EventType event)
{
    if (event == GC_EVENT_PRE_STOP_WORLD) {
        clear_refs("1"); /* the accessed bits, and not the soft-dirty ones */
    } else if (event == GC_EVENT_POST_START_WORLD) {
        touched_kib += referenced_kib();
        pauses++;
    }
}

/* The processor's accessed bits count all that a pause touches, whatever the collector believes.
 * They have no detail within a huge page. */
static void share_beside(void (*work)(void))
{
    CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
    build();
    churn_past_a_pause();
    CHECK(GC_expand_hp(512 * MIB));
    GC_set_on_collection_event(count_touched_pages);
    for (uintptr_t round = 0; round < 4; round++) {
        if (work)
            work();
        store(round);
        check(round);
    }
    printf("%zu pauses touched %zu KiB each, with %d KiB of live objects: share %zu%%\n", pauses,
           touched_kib / pauses, HEAP_KIB, 100 * touched_kib / pauses / HEAP_KIB);
}

static void share(void)
{
    share_beside(NULL);
}

static NOINLINE void drop_huge_object(void)
{
    void *object = memset(GC_MALLOC(64 * MIB), 1, 64 * MIB);
    GC_reachable_here(object);
}

static void drop_huge_object_without_trace(void)
{
    drop_huge_object();
    GC_clear_stack(NULL);
}

static void share_beside_huge(void)
{
    share_beside(drop_huge_object_without_trace);
}

static size_t first_swapped;

/* In the pause, after its trace, as a thread that is not stopped might. */
static void swap_old_cells(GC_EventType event)
{
    for (size_t i = first_swapped; event == GC_EVENT_MARK_END && i < HOLDERS / 2; i += STEP) {
        struct cell *cell = holders[i][0];
        holders[i][0] = holders[i + HOLDERS / 2][0];
        holders[i + HOLDERS / 2][0] = cell;
    }
}

/* The swaps write to pages that their pause scans, and that nobody writes to again. */
static void written_in_pauses(void)
{
    build();
    GC_disable();
    for (size_t i = 0; i < HOLDERS; i++)
        holders[i][0] = cell_new(NULL, 2);
    GC_enable();
    GC_gcollect();
    GC_start_incremental_collection();
    GC_set_on_collection_event(swap_old_cells);
    for (; first_swapped < 200; first_swapped += 20) {
        for (size_t i = first_swapped; i < HOLDERS / 2; i += STEP)
            holders[i][1] = holders[i + HOLDERS / 2][1] = holders[i][2];
        churn_past_a_pause();
    }
    GC_set_on_collection_event(NULL);
    collect_and_churn();
    for (size_t i = 0; i < HOLDERS; i++)
        CHECK(GC_base(holders[i][0]) && holders[i][0]->stamp == 2);
}

static void shortage(void)
{
    enum { LIMIT = 256 };
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}) == 0);
    int first = dup(STDERR_FILENO), last = first;
    for (int number; (number = dup(STDERR_FILENO)) >= 0;)
        last = number;
    build();
    store(0);
    check(0);
    for (int number = first; number <= last; number++)
        close(number);
    GC_gcollect();
    store(1);
    check(1);
}

static void cleared(void)
{
    build();
    store(0);
    clear_refs("4");
    check(0);
}

static void go_on_as_process_one(void)
{
    int status;
    CHECK(unshare(CLONE_NEWPID) == 0);
    if (fork() != 0)
        _exit(wait(&status) < 0 || status != 0);
    CHECK(getpid() == 1);
}

/* Is itself process 1, and forks process 1 of a nested namespace. */
static void same_pid(void)
{
    CHECK(getpid() == 1);
    build();
    go_on_as_process_one();
    store(0);
    check(0);
}

static void small(void)
{
    churn(32 * MIB);
    GC_gcollect();
}

/* Runs a command that is killed if it calls userfaultfd or getrusage. */
static int forbid_tracking(char **command)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getrusage, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    return execv(command[0], command);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(share),    TEST(share_beside_huge), TEST(written_in_pauses),
        TEST(shortage), TEST(cleared),           TEST(same_pid),
        TEST(small)};
    if (argc > 2 && strcmp(argv[1], "forbid-tracking") == 0)
        return forbid_tracking(argv + 2);
    return run_test(tests, sizeof tests / sizeof *tests, argc, argv);
}
