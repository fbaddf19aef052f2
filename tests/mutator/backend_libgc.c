/* The random mutator's back end on <gc.h>: no barrier, no safepoints. It runs on whichever
 * libgc.so.1 the loader finds. */
#define GC_THREADS
#define GC_NO_THREAD_REDIRECTS /* threads register themselves, so that they can do it again */
#include <gc.h>
#include <gc/gc_mark.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend.h"

static int procedure_kind;

static struct GC_ms_entry *push_words(GC_word *object, struct GC_ms_entry *top,
                                      struct GC_ms_entry *limit, GC_word unused)
{
    (void)unused;
    for (size_t i = 0, words = GC_size(object) / sizeof *object; i < words; i++)
        top = GC_MARK_AND_PUSH((void *)object[i], top, limit, (void **)&object[i]);
    return top;
}

static void start(const char *options)
{
    const char *given = getenv("JACKDAW_OPTIONS");
    char *all;
    if (asprintf(&all, "%s,%s", options, given ? given : "") < 0 ||
        setenv("JACKDAW_OPTIONS", all, true) != 0)
        fail("no memory for the options");
    free(all);
    GC_set_handle_fork(1);
    GC_set_finalize_on_demand(1);
    GC_INIT();
    GC_set_warn_proc(GC_ignore_warn_proc);
    GC_allow_register_threads();
    procedure_kind =
        (int)GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(push_words), 0), 0, 1);
}

static void finish(void)
{
    printf(" collections=%lu", (unsigned long)GC_get_gc_no());
}

static _Thread_local bool registered_here; /* the main thread is registered for good */

static void attach(void)
{
    struct GC_stack_base base;
    if (GC_get_stack_base(&base) != GC_SUCCESS)
        fail("GC_get_stack_base failed");
    registered_here = GC_register_my_thread(&base) == GC_SUCCESS;
}

static void detach(void)
{
    if (registered_here)
        GC_unregister_my_thread();
}

static void poll(void)
{
}

static void blocking(void *(*call)(void *), void *argument)
{
    GC_do_blocking(call, argument);
}

static void unblocked(void *(*call)(void *), void *argument)
{
    GC_call_with_gc_active(call, argument);
}

static void hint(void)
{
    GC_collect_a_little();
}

/* Now and then as a program that allows no other collections, and so gets one whole pause. */
static void collect(void)
{
    static _Thread_local unsigned calls;
    GC_set_disable_automatic_collection(++calls % 4 == 0);
    GC_gcollect();
    GC_set_disable_automatic_collection(0);
}

static void *alloc(enum shape shape, size_t bytes)
{
    static _Thread_local unsigned calls;
    if (shape != DATA && registered_here && bytes <= 256 && ++calls % 8 == 0) /* not the ballast */
        return GC_generic_malloc(bytes, procedure_kind);
    return shape == DATA ? GC_malloc_atomic(bytes) : GC_malloc(bytes);
}

static bool exists(const void *object, size_t bytes)
{
    return GC_base((char *)object + bytes - 1) == object && GC_size(object) >= bytes;
}

static void store(uintptr_t *slot, uintptr_t word)
{
    *slot = word;
}

static bool swap(uintptr_t *slot, uintptr_t expected, uintptr_t desired)
{
    return __sync_bool_compare_and_swap(slot, expected, desired);
}

static void copy(uintptr_t *slots, const uintptr_t *source, size_t count)
{
    memmove(slots, source, count * sizeof *slots);
}

static void fill(uintptr_t *slots, uintptr_t word, size_t count)
{
    for (size_t i = 0; i < count; i++)
        slots[i] = word;
}

static void changed(void *object)
{
    (void)object;
}

struct root {
    void *object;
    bool uncollectable;
};

static struct root *root_new(unsigned sort, void *object)
{
    /* libgc has room for a few thousand ranges only, so they are the rarer sort. */
    bool uncollectable = sort % 4 != 1;
    struct root *root =
        uncollectable ? GC_malloc_uncollectable(sizeof *root) : zeroed(sizeof *root);
    if (!uncollectable)
        GC_add_roots(root, root + 1);
    if (root)
        *root = (struct root){object, uncollectable};
    return root;
}

static void *root_get(struct root *root)
{
    return root->object;
}

static void root_set(struct root *root, void *object)
{
    root->object = object;
}

static void root_free(struct root *root)
{
    if (root->uncollectable) {
        GC_free(root);
    } else {
        GC_remove_roots(root, root + 1);
        free(root);
    }
}

static void *weak_new(void *key)
{
    void **link = GC_malloc_atomic(sizeof *link);
    if (!link)
        return NULL;
    *link = key;
    int status = GC_general_register_disappearing_link(link, key);
    if (status == GC_DUPLICATE)
        fail("the link at %p outlived the object that held it", (void *)link);
    return status == GC_SUCCESS ? link : NULL;
}

static void *read_link(void *link)
{
    return *(void **)link;
}

static void *key_of(enum shape shape, void *weak)
{
    (void)shape;
    return GC_call_with_alloc_lock(read_link, weak);
}

static void finalize(void *object, void *data)
{
    GC_register_finalizer_no_order(object, finalized, data, NULL, NULL);
}

static void run_finalizers(void)
{
    GC_invoke_finalizers();
}

const struct backend backend = {
    .name = "libgc",
    .shapes = CONSERVATIVE + 1,
    .start = start,
    .finish = finish,
    .attach = attach,
    .detach = detach,
    .poll = poll,
    .blocking = blocking,
    .unblocked = unblocked,
    .collect = collect,
    .hint = hint,
    .alloc = alloc,
    .resize = GC_realloc,
    .free = GC_free,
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
    .key = key_of,
    .finalize = finalize,
    .run_finalizers = run_finalizers,
};
