/* The profile's entry points, and allocation's slow path while it is on.
 *
 * Fast paths take small cells from a window without telling anyone. So when a window opens, its
 * cells are drawn for at once. If one is to be sampled, the window is cut short to end just before
 * it, and the allocation that finds the window used up is the sample. A pause that closes the
 * window first cancels that, which does no harm: every draw is independent. */
#include "api/watch.h"

#include <errno.h>
#include <string.h>

#include "collect/pacer.h"
#include "observe/output.h"

/* The windows that were cut short, as kind * JD_ABI_RUNS + class. Few are at once, and a collision
 * only loses a sample. */
enum { CUT_PLACES = 61 };
static _Thread_local unsigned short cut_windows[CUT_PLACES];

struct window {
    jd_abi_run *run;
    struct jdi_cursor *cursor;
    size_t cell_bytes;
};

static size_t cells_left(const struct window *window)
{
    return (window->run->limit - window->run->cursor) / window->cell_bytes +
           (size_t)__builtin_popcountll(window->cursor->holes);
}

/* The cells become zeroed objects that nothing refers to. */
static void waste_cells(const struct window *window, size_t count)
{
    if (window->cursor->holes) {
        for (; count > 0; count--)
            memset((void *)jdi_cursor_pop(window->cursor), 0, window->cell_bytes);
    } else {
        memset((void *)window->run->cursor, 0, count * window->cell_bytes);
        window->run->cursor += count * window->cell_bytes;
    }
}

/* Apart, so that other allocations do not need the room for a stack. */
static JDI_NOINLINE void *alloc_sample(jd_thread *thread, jd_kind kind, size_t bytes)
{
    struct jdi_profile *profile = &thread->heap->watch->profile;
    struct jdi_profile_stack stack;
    int saved = errno;
    jdi_profile_take_stack(profile, thread, &stack);
    errno = saved;
    void *object = jdi_alloc_sized(thread, kind, bytes);
    if (object)
        jdi_profile_add(profile, &stack, object, bytes);
    return object;
}

static void *alloc_small(jd_thread *thread, jd_kind kind, unsigned size_class)
{
    const struct jdi_profile *profile = &thread->heap->watch->profile;
    struct window window = {&thread->abi.runs[kind][size_class],
                            jdi_cursor_of(&thread->allocator, kind, size_class),
                            ((size_t)size_class + 1) * JDI_GRANULE};
    if (jdi_thread_polled(thread))
        jdi_safepoint(thread);
    if (cells_left(&window) > 0) /* they have been drawn for */
        return jdi_alloc_sized(thread, kind, window.cell_bytes);

    unsigned short number = (unsigned short)(kind * JD_ABI_RUNS + size_class);
    unsigned short *cut = &cut_windows[number % CUT_PLACES];
    bool sampled = *cut == number && window.cursor->span; /* a pause takes the span away */
    if (*cut == number)
        *cut = 0;
    void *object = sampled || jdi_profile_draw(profile, window.cell_bytes, 1) == 0
                       ? alloc_sample(thread, kind, window.cell_bytes)
                       : jdi_alloc_sized(thread, kind, window.cell_bytes);

    size_t left = cells_left(&window), passed = jdi_profile_draw(profile, window.cell_bytes, left);
    if (passed < left) {
        waste_cells(&window, left - passed);
        *cut = number;
    }
    return object;
}

void *jdi_alloc_profiled(jd_thread *thread, jd_kind kind, size_t bytes)
{
    if (bytes <= JD_SMALL_MAX)
        return alloc_small(thread, kind, jdi_class_of(JDI_MAX(bytes, 1)));
    if (jdi_profile_draw(&thread->heap->watch->profile, bytes, 1) == 0)
        return alloc_sample(thread, kind, bytes);
    return jdi_alloc_sized(thread, kind, bytes);
}

void jd_profile_frames(jd_heap *heap,
                       size_t (*frames)(jd_thread *thread, const char **names, size_t capacity,
                                        void *data),
                       void *data)
{
    if (!jdi_given(heap, "jd_profile_frames", "heap", true))
        return;
    struct jdi_profile *profile = &heap->watch->profile;
    pthread_mutex_lock(&profile->lock);
    profile->hook = (struct jdi_frames_hook){frames, data};
    pthread_mutex_unlock(&profile->lock);
}

struct writing {
    const char *path;
    size_t every;
    struct jdi_profile_sites sites;
};

/* NULL on failure. */
static void *write_file(void *argument)
{
    const struct writing *writing = argument;
    FILE *file = jdi_output_replace("jd_profile_write", writing->path);
    if (!file)
        return NULL;
    bool complete = jdi_profile_print(file, &writing->sites, writing->every);
    if (fclose(file) == 0 && complete)
        return argument;
    jdi_error("jd_profile_write: \"%.300s\" is incomplete: %s", writing->path,
              complete ? strerror(errno) : "the system refused memory");
    return NULL;
}

int jd_profile_write(jd_thread *thread, const char *path)
{
    if (!jdi_thread_usable(thread, "jd_profile_write", false) ||
        !jdi_given(path, "jd_profile_write", "path", false))
        return -1;
    struct jdi_profile *profile = &thread->heap->watch->profile;
    if (!profile->every)
        return jdi_error("jd_profile_write: the heap was made without the option profile=FILE.");
    struct writing writing = {.path = path, .every = profile->every};
    int status = -1;
    if (!jdi_profile_copy(profile, &writing.sites))
        jdi_error("jd_profile_write: the system refused memory.");
    else if (jd_blocking(thread, write_file, &writing))
        status = 0;
    jdi_profile_sites_free(&writing.sites);
    return status;
}
