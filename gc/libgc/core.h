/* What the drop-in asks of the collector, in terms of addresses and none of its structures. The
 * heap exists unless a call says that it need not. */
#ifndef JDI_DROPIN_CORE_H
#define JDI_DROPIN_CORE_H

#include <jackdaw.h>

struct jdi_options;

struct gc_outline {
    void *low, *high; /* no object will ever lie outside these */
    unsigned workers;
};

/* Creates the heap. False, with jd_last_error set, on failure. */
bool gc_core_open(struct jdi_options *options, struct gc_outline *outline);
bool gc_core_in_pause(void);

/* ---- Root ranges ---- */

/* A range that starts there already only grows. False if memory is refused. */
bool gc_core_add_range(const void *start, size_t bytes);
void gc_core_remove_ranges(const void *low, const void *high); /* all that lie within */

/* ---- Objects ---- */

struct gc_cell {
    char *start;
    size_t bytes;
    jd_kind kind;
    unsigned size_class;
};

/* The cell that covers `address`, in use or free. All 0 if none does, or there is no heap. */
struct gc_cell gc_core_cell(const void *address);

/* A byte beside each cell, which says that it holds an uncollectable object. */
unsigned char *gc_core_pin_of(const void *cell);

/* Frees its blocks now if that is safe, and otherwise leaves them to a collection. */
void gc_core_free_large(jd_thread *thread, const void *object);

/* The start of the object, young or old, that covers `address`; else NULL. */
void *gc_core_find(const void *address);

/* The bytes that a request of this size really gets; 0 if it takes whole blocks. */
size_t gc_core_cell_bytes(size_t bytes);

/* An object whose size is a multiple of a power of two, up to this one, is aligned to it. */
size_t gc_core_natural_alignment(void);

enum gc_mark {
    GC_MARK_NONE,    /* young, or free */
    GC_MARK_STALE,   /* old, and not reached by the latest cycle */
    GC_MARK_CURRENT, /* also any address outside the heap */
};
enum gc_mark gc_core_mark(const void *address);

/* May a stale object yet be reached? Otherwise it is dead. */
bool gc_core_marking(void);

struct gc_span {
    char *start;
    size_t cell_bytes, cells;
    jd_kind kind;
};

/* Moves `span`, which starts zeroed, to the next one of kind `least` or above. */
bool gc_core_next_span(struct gc_span *span, jd_kind least);

/* ---- Kinds. JD_NO_KIND when there is no room for another. ---- */

/* The words that may hold pointers, as a pattern of `words` bits that repeats. */
jd_kind gc_core_kind_by_bitmap(const char *name, uint64_t bitmap, unsigned words);

/* `trace` runs only in pauses. */
jd_kind gc_core_kind_by_function(const char *name, jd_trace_fn *trace, void *data);
bool gc_core_kind_has_function(jd_kind kind);
size_t gc_core_kinds_left(void);

/* ---- Tracing, in a pause ---- */

void gc_core_trace_word(jd_tracer *tracer, const void *slot, const void *word);
void gc_core_trace_roots(jd_tracer *tracer, const void *start, size_t bytes); /* perhaps later */
void gc_core_drain(jd_tracer *tracer);

/* Marks all that the object leads to, but the object only if that leads back to it. */
void gc_core_trace_referents(jd_tracer *tracer, const void *object, bool ignoring_self);

/* Scans the span's old objects again. A stale one keeps its young referents, and no more. */
void gc_core_trace_again(jd_tracer *tracer, const struct gc_span *span);

/* ---- Collecting. The thread is running, and past gc_enter. ---- */

/* A whole new cycle. False if collection is disabled, or `give_up` said so between two steps. */
bool gc_core_collect(jd_thread *thread, int (*give_up)(void));

/* Takes a pause that is due, or else a step of the cycle. True if a cycle is under way then. */
bool gc_core_collect_some(jd_thread *thread, bool new_cycle);
void gc_core_release_memory(jd_thread *thread);

/* With the allocation lock: one more object waits for its death to be noticed. */
void gc_core_count_finalizer(void);

/* ---- Sizes ---- */

struct gc_sizes {
    size_t resident, peak_resident, used, old, promised, limit, since_pause;
    uint64_t paused_ns;
};
struct gc_sizes gc_core_sizes(void); /* all 0 without a heap */
void gc_core_set_limit(size_t bytes);

/* No cycle starts by itself before the heap, now of `size`, has grown by about `more`. */
void gc_core_promise(size_t size, size_t more);

/* ---- Threads ---- */

struct gc_thread;

/* For a caller that is not registered: before it joins other threads, and after it has left. The
 * collector's own threads end with the program's last, or they would keep the process alive. */
void gc_core_thread_joins(void);
void gc_core_thread_has_left(void);

/* The lock keeps pauses out, and the list of threads constant. The caller is busy. */
void gc_core_lock_world(jd_thread *thread);
void gc_core_unlock_world(void);
void gc_core_stop_world(jd_thread *thread); /* these two with the lock */
void gc_core_resume_world(jd_thread *thread);

/* With that lock. NULL gives the first registered thread, and follows the last. */
struct gc_thread *gc_core_next_thread(const struct gc_thread *previous);

/* In a pause: the lowest address in use of the stack that it runs on, and that stack's bounds. */
char *gc_core_stack_top(const jd_thread *thread);
void gc_core_set_stack(jd_thread *thread, char *low, char *high);

#endif
