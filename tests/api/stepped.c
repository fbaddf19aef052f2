/* A sampling profiler at its worst, on x86-64: it walks the stack after every instruction of enough
 * stores to fill the inline barrier's list. Prints how many walks there were, and how many failed.
 */
#include <execinfo.h>
#include <jackdaw.h>
#include <signal.h>
#include <stdio.h>
#include <x86intrin.h>

enum { TRAP_FLAG = 0x100, SLOTS = 200, FRAMES = 32 };

static void *volatile caller;
static volatile sig_atomic_t walks, failures;

static void walk(int signal)
{
    (void)signal;
    void *frames[FRAMES];
    int found = 0;
    for (int i = backtrace(frames, FRAMES); i-- > 0;)
        found |= frames[i] == caller;
    walks += caller != NULL;
    failures += caller && !found;
}

static __attribute__((noinline)) void fill(jd_thread *thread, void **slots)
{
    caller = __builtin_return_address(0);
    for (int i = 0; i < SLOTS; i++)
        jd_store(thread, &slots[i], slots);
    caller = NULL;
}

static __attribute__((noinline)) void set_flags(unsigned long long flags)
{
    __writeeflags(flags);
}

int main(void)
{
    jd_thread *thread = jd_thread_attach(jd_heap_create("workers=0"));
    void **slots = jd_alloc(thread, JD_REFS, SLOTS * sizeof *slots);
    jd_collect(thread);
    walk(0); /* loads the unwinder */
    sigaction(SIGTRAP, &(struct sigaction){.sa_handler = walk}, NULL);

    set_flags(TRAP_FLAG);
    fill(thread, slots);
    set_flags(0);
    printf("%d %d\n", walks, failures);
}
