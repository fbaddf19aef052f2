/* A walk from every root but one thread's stack, and then a look at that stack.
 *
 * A word that a frame will never read again cannot be told from a reference in use, so what is
 * found gets a warning only. It is also freed at once, which makes any use of it an error that
 * the verifier or a sanitizer can report. */
#include "inspect/leaving.h"

#include "collect/cycle.h"
#include "collect/pause.h"
#include "inspect/walk.h"
#include "mutator/thread.h"

enum { MOST_WARNINGS = 32 };

struct check {
    struct jdi_walk walk;
    jd_thread *thread;
    struct jdi_stacks stacks; /* as the program left them, without the pause's frames */
    const void *slot;         /* the outermost that holds an only reference */
    size_t object;
};

static void follow(jd_tracer *tracer, const void *slot, uintptr_t address, enum jdi_edge edge)
{
    (void)slot;
    struct jdi_walk *walk = (struct jdi_walk *)tracer;
    size_t object = jdi_space_find(tracer->space, address);
    if (edge != JDI_WEAK_EDGE && jdi_walk_is_kept(walk, object))
        jdi_walk_add(walk, object);
}

static void note_unseen(jd_tracer *tracer, const void *slot, uintptr_t address, enum jdi_edge edge)
{
    (void)edge;
    struct check *check = (struct check *)tracer;
    size_t object = jdi_space_find(tracer->space, address);
    if (jdi_walk_is_kept(&check->walk, object) && jdi_walk_add(&check->walk, object)) {
        check->slot = slot;
        check->object = object;
    }
}

static void inspect(jd_heap *heap, void *argument)
{
    struct check *check = argument;
    struct jdi_walk *walk = &check->walk;
    uint64_t start = jdi_now();
    if (jdi_walk_begin(walk, heap, heap->pause->marked, follow))
        jdi_walk_roots(heap, &walk->tracer, check->thread);
    while (jdi_walk_next(walk))
        jdi_scan_object(&walk->tracer, walk->holder);
    walk->tracer.visit = note_unseen;
    if (walk->complete)
        jdi_stacks_trace(&check->stacks, jd_trace_range, &walk->tracer);
    jdi_walk_end(walk);
    heap->pause->verify_ns += jdi_now() - start;
}

static bool is_first_from(const void *caller)
{
    static AO_t warned[MOST_WARNINGS];
    for (size_t i = 0; i < MOST_WARNINGS && AO_load(&warned[i]) != (AO_t)caller; i++)
        if (AO_compare_and_swap(&warned[i], 0, (AO_t)caller))
            return true;
    return false;
}

struct leaving {
    jd_thread *thread;
    const void *caller;
};

static void check_recorded(void *argument)
{
    const struct leaving *leaving = argument;
    jd_thread *thread = leaving->thread;
    const struct jdi_space *space = thread->space;
    struct check check = {.thread = thread, .stacks = thread->stacks};
    check.stacks.current = &check.stacks.own;
    jdi_pause(thread, (struct jdi_pause_request){.cause = "verify",
                                                 .forced = true,
                                                 .automatic = true,
                                                 .inspect = inspect,
                                                 .argument = &check});
    if (!check.slot)
        return;
    if (is_first_from(leaving->caller))
        jdi_warn(
            "verify: jd_leave (called from %p): the stack word at %p holds the only reference "
            "to the %.60s object %p, which is now freed. If it is used after jd_enter, keep it "
            "in a handle or a root, or use jd_blocking.",
            leaving->caller, check.slot,
            space->kinds.of[jdi_block_at(space, check.object).kind].name,
            (void *)(space->start + check.object));
    char *high = thread->stacks.own.high;
    thread->stacks.own.high = NULL;
    jdi_cycle_run_automatic(thread, "verify");
    thread->stacks.own.high = high;
}

void jdi_verify_leaving(jd_thread *thread, const void *caller)
{
    struct leaving leaving = {thread, caller};
    if (jdi_pause_can_verify(thread->heap))
        jdi_stacks_record(&thread->stacks, check_recorded, &leaving);
}
