/* The random mutator's back end on <jackdaw.h>. */
#include <inttypes.h>
#include <jackdaw.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "backend.h"
#include "coroutine.h"
#include "guarantees.h"

#define MUST(condition) ((condition) ? (void)0 : fail("%s: %s", #condition, jd_last_error()))

static jd_heap *heap;
static jd_kind kinds[SHAPES], owner_kind;
static size_t first_limit;
static atomic_bool limit_in_use; /* by a thread that changes it, or relies on it */
static jd_handle *weak_set;
static _Atomic(jd_thread *) spare;      /* left, for whoever enters next */
static atomic_size_t unrecorded_stores; /* made while the barrier was off */
static _Thread_local jd_thread *self;

static void trace_slots(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)data;
    for (size_t i = 1; i < bytes / sizeof(uintptr_t); i++)
        jd_trace_slot(tracer, (uintptr_t *)object + i);
}

/* Plain loads, so ThreadSanitizer sees if this ever runs beside the program. */
static void trace_scrambled(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)data;
    for (size_t i = 1; i < bytes / sizeof(uintptr_t); i++)
        jd_trace(tracer, (void *)-((uintptr_t *)object)[i]);
}

/* Memory from malloc, which an object of `owner_kind` points to. */
struct outside {
    void *slot;
};

static void trace_outside(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)bytes;
    (void)data;
    const struct outside *outside = __atomic_load_n((void **)object, __ATOMIC_ACQUIRE);
    if (outside)
        jd_trace_slot(tracer, &outside->slot);
}

static size_t current_limit(void)
{
    jd_stats stats;
    jd_heap_stats(heap, &stats, sizeof stats);
    return stats.max_heap_bytes;
}

static void start(const char *options)
{
    MUST(heap = jd_heap_create(options));
    first_limit = current_limit();
    jd_tags low = jd_low_tags(3, 1 << 2 | 1 << 6), boxed = jd_nan_tags(NAN_PREFIX);
    kinds[DATA] = JD_DATA;
    kinds[CONSERVATIVE] = JD_CONSERVATIVE;
    kinds[REFS] = JD_REFS;
    MUST(kinds[BITMAP] = jd_kind_bitmap(heap, "bitmap", 6, BITMAP_WORDS));
    MUST(kinds[LOW_TAGS] = jd_kind_tagged(heap, "low tags", &low, 1));
    MUST(kinds[NAN_BOXED] = jd_kind_tagged(heap, "NaN-boxed", &boxed, 0));
    MUST(kinds[MIXED] = jd_kind_mixed(heap, "mixed", &boxed, MIXED_WORDS, 6));
    MUST(kinds[TRACED] = jd_kind_traced(heap, "traced", &low, trace_slots, NULL, 0));
    MUST(kinds[SCRAMBLED] =
             jd_kind_traced(heap, "scrambled", NULL, trace_scrambled, NULL, JD_TRACE_IN_PAUSES));
    MUST(owner_kind = jd_kind_traced(heap, "owner", NULL, trace_outside, NULL, 0));

    jd_thread *thread = jd_thread_attach(heap);
    MUST(thread && (weak_set = jd_handle_new(thread, jd_weak_set_new(thread))));
    MUST(jd_leave(thread) == 0);
    spare = thread;
}

static void finish(void)
{
    jd_stats stats;
    jd_heap_stats(heap, &stats, sizeof stats);
    printf(" pauses=%" PRIu64 " cycles=%" PRIu64 " unrecorded=%zu", stats.pauses, stats.cycles,
           (size_t)unrecorded_stores);
    jd_thread_detach(spare);
    jd_heap_destroy(heap);
}

static void attach(void)
{
    MUST(self = jd_thread_attach(heap));
}

static void detach(void)
{
    jd_thread_detach(self);
}

/* Under `verify` that runs a cycle, since the actors keep wild words on their stacks. */
static void leave(void)
{
    expect_cycle();
    MUST(jd_leave(self) == 0);
}

static void enter(void)
{
    self = atomic_exchange(&spare, self);
    MUST(jd_enter(self) == 0);
}

static void poll(void)
{
    jd_safepoint(self);
}

static void blocking(void *(*call)(void *), void *argument)
{
    jd_blocking(self, call, argument);
}

static void unblocked(void *(*call)(void *), void *argument)
{
    jd_unblocked(self, call, argument);
}

static void collect(void)
{
    expect_cycle();
    jd_collect(self);
}

static void hint(void)
{
    expect_cycle();
    jd_collect_hint(heap);
}

static void *alloc(enum shape shape, size_t bytes)
{
    size_t cycles = before_request(heap, bytes);
    void *object = jd_alloc(self, kinds[shape], bytes);
    if (!object)
        after_refusal(heap, bytes, cycles);
    return object;
}

static void *grow(void *object, size_t bytes)
{
    size_t cycles = before_request(heap, bytes);
    void *grown = jd_grow(self, object, bytes);
    if (!grown)
        after_refusal(heap, bytes, cycles);
    return grown;
}

static void overreach(void)
{
    if (atomic_exchange(&limit_in_use, true))
        return;
    MUST(!alloc(DATA, current_limit()));
    limit_in_use = false;
}

/* Only a small heap goes without collections for a while, so that the others keep their bound. */
static void configure(uint64_t dice)
{
    if (atomic_exchange(&limit_in_use, true))
        return;
    unsigned workers = dice % 4, pause_goal = 20 << dice / 4 % 8, min_heap = dice / 32 % 2 * 4;
    size_t limit = dice / 64 % 2 ? first_limit : first_limit / 8 * 7;
    bool stressed = dice / 128 % 8 == 0, manual = dice / 1024 % 8 == 0 && first_limit < 16 << 20;
    char options[160];
    snprintf(options, sizeof options,
             "workers=%u,pause-goal=%uus,min-heap=%uM,max-heap=%" PRIu64
             ",stress-every=%d,auto-collect=%s",
             workers, pause_goal, min_heap, (uint64_t)limit, stressed ? 100 : 0,
             manual ? "off" : "on");
    if (manual)
        expect_growth();
    MUST(jd_heap_configure(heap, options) == 0 && current_limit() == limit);
    limit_in_use = false;
}

static bool exists(const void *object, size_t bytes)
{
    return jd_base(self, (const char *)object + bytes - 1) == object &&
           jd_size(self, object) >= bytes;
}

static void store(uintptr_t *slot, uintptr_t word)
{
    if (((const jd_abi_thread *)(void *)self)->heap_bytes == 0)
        atomic_fetch_add_explicit(&unrecorded_stores, 1, memory_order_relaxed);
    jd_store_word(self, slot, word);
}

static bool swap(uintptr_t *slot, uintptr_t expected, uintptr_t desired)
{
    return jd_compare_and_swap(self, slot, expected, desired);
}

static void copy(uintptr_t *slots, const uintptr_t *source, size_t count)
{
    jd_copy(self, slots, source, count);
}

static void fill(uintptr_t *slots, uintptr_t word, size_t count)
{
    jd_fill(self, slots, word, count);
}

static void changed(void *object)
{
    jd_changed(self, object);
}

struct root {
    enum { HANDLE, RANGE, CALLBACK, OUTSIDE, SORTS } sort;
    jd_handle *handle; /* of the object, or of the owner of an outside slot */
    void *object;
    unsigned writes;
};

static void trace_root(jd_tracer *tracer, void *root)
{
    jd_trace(tracer, ((struct root *)root)->object);
}

/* Gives the owner other memory with the same slot, or none. */
static void move_outside(struct outside **owner, struct outside *to)
{
    struct outside *from = *owner;
    if (from && to)
        *to = *from;
    jd_store(self, owner, to);
    MUST(jd_free_outside(self, from, free) == 0);
}

static void write_outside(struct root *root, void *object)
{
    struct outside **owner = jd_handle_get(self, root->handle);
    if (root->writes++ % 2 == 0)
        move_outside(owner, zeroed(sizeof **owner));
    jd_store_outside(self, owner, &(*owner)->slot, (uintptr_t)object);
}

static struct root *root_new(unsigned sort, void *object)
{
    bool outside = sort % SORTS == OUTSIDE, has_handle = outside || sort % SORTS == HANDLE;
    void *held = outside ? jd_alloc(self, owner_kind, sizeof(void *)) : object;
    jd_handle *handle = has_handle && (held || !outside) ? jd_handle_new(self, held) : NULL;
    if (has_handle && !handle)
        return NULL;
    struct root *root = zeroed(sizeof *root);
    *root = (struct root){.sort = sort % SORTS, .handle = handle, .object = object};
    if (root->sort == OUTSIDE)
        write_outside(root, object);
    if (root->sort == RANGE)
        MUST(jd_root_add(heap, &root->object, sizeof root->object) == 0);
    if (root->sort == CALLBACK)
        MUST(jd_root_callback_add(heap, trace_root, root) == 0);
    return root;
}

static void *root_get(struct root *root)
{
    return root->sort == HANDLE ? jd_handle_get(self, root->handle) : root->object;
}

static void root_set(struct root *root, void *object)
{
    if (root->sort == HANDLE)
        jd_handle_set(self, root->handle, object);
    if (root->sort == OUTSIDE)
        write_outside(root, object);
    root->object = object;
}

static void root_free(struct root *root)
{
    if (root->sort == OUTSIDE)
        move_outside(jd_handle_get(self, root->handle), NULL);
    if (root->handle)
        jd_handle_free(self, root->handle);
    if (root->sort == RANGE)
        MUST(jd_root_remove(heap, &root->object) == 0);
    if (root->sort == CALLBACK)
        MUST(jd_root_callback_remove(heap, trace_root, root) == 0);
    free(root);
}

static void *weak_new(void *key)
{
    return jd_weak_new(self, key);
}

static void *ephemeron_new(void *key, void *value)
{
    return jd_ephemeron_new(self, key, value);
}

struct ticket {
    uint64_t hash;
    const void *key; /* which JD_DATA does not keep alive */
};

static bool is_same(const void *object, const void *key)
{
    return object == key;
}

static void *ticket_new(void *key, uint64_t unique)
{
    struct ticket *ticket = alloc(DATA, sizeof *ticket);
    if (!ticket)
        return NULL;
    *ticket = (struct ticket){unique, key};
    void *member = jd_weak_set_add(self, jd_handle_get(self, weak_set), unique, is_same, key, key);
    MUST(!member || member == key);
    return member ? ticket : NULL;
}

static void *key_of(enum shape shape, void *weak)
{
    const struct ticket *ticket = weak;
    if (shape == TICKET)
        return jd_weak_set_find(self, jd_handle_get(self, weak_set), ticket->hash, is_same,
                                ticket->key);
    return shape == WEAK ? jd_weak_get(self, weak) : jd_ephemeron_key(self, weak);
}

static void *value_of(void *ephemeron)
{
    return jd_ephemeron_value(self, ephemeron);
}

static void call_finalized(jd_thread *thread, void *object, void *data)
{
    MUST(thread == self);
    finalized(object, data);
}

static void finalize(void *object, void *data)
{
    MUST(jd_finalizer_add(self, object, call_finalized, data) == 0);
}

static bool cancel(void *object)
{
    return jd_finalizer_remove(self, object, call_finalized) == 0;
}

static void run_finalizers(void)
{
    jd_finalizers_run(self);
}

struct fiber {
    struct coroutine coroutine;
    jd_fiber *fiber;
};

static struct fiber *fiber_new(void (*run)(void *), void *argument)
{
    struct fiber *fiber = zeroed(sizeof *fiber);
    coroutine_init(&fiber->coroutine, run, argument);
    const struct coroutine_side *inside = &fiber->coroutine.inside;
    MUST(fiber->fiber = jd_fiber_new(self, (void *)inside->stack, inside->bytes));
    return fiber;
}

static void fiber_resume(struct fiber *fiber)
{
    MUST(jd_fiber_switch(self, fiber->fiber, coroutine_enter, &fiber->coroutine) == self);
}

/* It may return on another thread, where the address of `self` that it computed is wrong. */
static void fiber_yield(struct fiber *fiber)
{
    MUST(jd_fiber_switch(self, NULL, coroutine_leave, &fiber->coroutine));
}

static void fiber_free(struct fiber *fiber)
{
    jd_fiber_free(self, fiber->fiber);
    coroutine_destroy(&fiber->coroutine);
    free(fiber);
}

const struct backend backend = {
    .name = "jackdaw",
    .shapes = SHAPES,
    .exact_roots = true,
    .start = start,
    .finish = finish,
    .attach = attach,
    .detach = detach,
    .leave = leave,
    .enter = enter,
    .poll = poll,
    .blocking = blocking,
    .unblocked = unblocked,
    .collect = collect,
    .hint = hint,
    .configure = configure,
    .overreach = overreach,
    .alloc = alloc,
    .grow = grow,
    .exists = exists,
    .store = store,
    .swap = swap,
    .copy = copy,
    .fill = fill,
    .changed = changed,
    .root_new = root_new,
    .root_get = root_get,
    .root_set = root_set,
    .root_free = root_free,
    .weak_new = weak_new,
    .ephemeron_new = ephemeron_new,
    .ticket_new = ticket_new,
    .key = key_of,
    .value = value_of,
    .finalize = finalize,
    .cancel = cancel,
    .run_finalizers = run_finalizers,
    .fiber_new = fiber_new,
    .fiber_resume = fiber_resume,
    .fiber_yield = fiber_yield,
    .fiber_free = fiber_free,
};
