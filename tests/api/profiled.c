/* A program for profiles.py, built for Jackdaw or, with LIBGC, for the drop-in. Two sites take
 * turns at one size and kind, which a sampler of whole windows could not tell apart. */
#include <stddef.h>

#define APART __attribute__((noinline))

enum { MIB = 1 << 20, CELL = 64, ROUNDS = 16 * MIB / CELL };

#ifdef LIBGC
void *GC_malloc(size_t bytes);
void GC_gcollect(void);
#define ALLOCATE(bytes) GC_malloc((bytes)-1) /* it adds a byte */
#define COLLECT() GC_gcollect()
#else
#include <jackdaw.h>
static jd_thread *self;
#define ALLOCATE(bytes) jd_alloc(self, JD_CONSERVATIVE, bytes)
#define COLLECT() jd_collect(self)
#endif

static void *lists[2];
static void *volatile sink;
static const char *procedure; /* the runtime's frame, or NULL for C's */

APART static void kept(void)
{
    void **cell = ALLOCATE(CELL);
    *cell = lists[0];
    lists[0] = cell;
}

APART static void dies_young(void)
{
    sink = ALLOCATE(CELL);
}

APART static void dies_old(void)
{
    void **cell = ALLOCATE(4096);
    *cell = lists[1];
    lists[1] = cell;
}

#ifndef LIBGC
static size_t frames(jd_thread *thread, const char **names, size_t capacity, void *outer)
{
    (void)thread, (void)capacity;
    names[0] = procedure;
    names[1] = outer;
    return procedure ? 2 : 0;
}
#endif

int main(void)
{
#ifndef LIBGC
    jd_heap *heap = jd_heap_create(NULL);
    self = jd_thread_attach(heap);
    jd_root_add(heap, lists, sizeof lists);
    jd_profile_frames(heap, frames, "top level");
#endif
    for (int i = 0; i < 16 * MIB / 4096; i++)
        dies_old();
    COLLECT();
    while (lists[1]) { /* unlinked, so that a stale word keeps one cell at most */
        void **cell = lists[1];
        lists[1] = *cell;
        *cell = NULL;
    }
    COLLECT();
    for (int i = 0; i < ROUNDS; i++) {
        kept();
        dies_young();
    }
    procedure = "make-list";
    for (int i = 0; i < ROUNDS; i++)
        sink = ALLOCATE(CELL);
    COLLECT();
#ifndef LIBGC
    return jd_profile_write(self, "early") != 0;
#endif
}
