/* libgc.so.1: the interface of libgc 8.2 on one Jackdaw heap.
 *
 * Its programs have no safepoints and no write barrier. So a signal stops their threads (stop.c),
 * and the kernel says which pages they wrote (pages.c). Pauses start only from their own calls.
 *
 * Locks are taken in this order: the world's, the allocation lock, the loader's. A pause holds all
 * three before it stops anyone, so no thread is ever stopped while it holds the allocation lock. */
#ifndef JDI_DROPIN_H
#define JDI_DROPIN_H

#include <signal.h>

#include "api/api.h"

/* An exported name. Programs may get copies of the variables, so these are never bound locally. */
#define GC_EXPORT __attribute__((visibility("default")))
#define GC_ALIAS(name, original)                                                                   \
    extern __typeof__(original)(name) __attribute__((alias(#original), visibility("default")))

enum { GC_SUCCESS, GC_DUPLICATE, GC_NO_MEMORY, GC_UNIMPLEMENTED, GC_NOT_FOUND };

typedef void *gc_call_fn(void *);
typedef void gc_hook_fn(void);
typedef void *gc_oom_fn(size_t);
typedef void gc_warn_fn(char *, unsigned long);
typedef void gc_event_fn(int);
typedef void gc_resize_fn(unsigned long);

/* settings.c. Programs assign these at any time, so they are read at each use. */
extern GC_EXPORT int GC_all_interior_pointers, GC_dont_gc, GC_finalize_on_demand, GC_no_dls,
    GC_parallel;
extern GC_EXPORT unsigned long GC_gc_no, GC_non_gc_bytes;
extern GC_EXPORT char *GC_stackbottom;
extern GC_EXPORT void *GC_least_plausible_heap_addr, *GC_greatest_plausible_heap_addr;
extern GC_EXPORT gc_oom_fn *GC_oom_fn;
extern GC_EXPORT gc_hook_fn *GC_finalizer_notifier, *GC_push_other_roots;
extern GC_EXPORT gc_resize_fn *GC_on_heap_resize;

struct gc_settings {
    gc_hook_fn *start_callback;
    gc_warn_fn *warn_proc;
    gc_event_fn *on_collection_event;
    int suspend_signal, force_unmap_on_gcollect, disable_automatic_collection;
    unsigned markers;       /* 0: as many as CPUs */
    unsigned long max_heap; /* 0: no limit of the program's */
};
extern struct gc_settings gc_settings;

/* init.c. The heap is NULL until the first call that needs it. */
extern jd_heap *gc_heap;
extern jd_kind gc_uncollectable_kind, gc_uncollectable_data_kind;
GC_EXPORT void GC_init(void);
GC_EXPORT void GC_alloc_lock(void); /* recursive */
GC_EXPORT void GC_alloc_unlock(void);
GC_EXPORT size_t GC_get_heap_size(void);

/* What this layer keeps for a registered thread. A pause may read it all, and clears `freed`. */
enum { GC_FREED_KINDS = JDI_FIRST_CUSTOM_KIND + 2 }; /* up to the uncollectable ones */
struct gc_thread {
    jd_thread *thread;
    volatile sig_atomic_t busy;      /* the stop signal must wait until it leaves our code */
    volatile sig_atomic_t attention; /* it has something to do when it does */
    AO_t inside;                     /* atomic; it is past gc_enter, which a fork waits out */
    char *finalizing;                /* the frame that runs finalizers, or NULL */
    unsigned long patience, lapse;   /* it counts for so many pauses, which is until this one */
    char *stack_low, *stack_high;    /* its own stack */
    char *bottom;    /* the base of another that it runs on, if the program says so */
    bool primordial; /* then GC_stackbottom says it */
    void *freed[GC_FREED_KINDS][JDI_CLASSES]; /* GC_free's lists */
};
extern _Thread_local struct gc_thread *gc_self __attribute__((tls_model("initial-exec")));

/* threads.c */
extern void *gc_starts; /* a root: the records of joinable threads */
struct gc_thread *gc_register(void *bottom);
struct gc_thread *gc_own_thread(void); /* registers the caller if need be */
void gc_threads_init(void);
void gc_threads_prepare(void); /* in a pause */

/* stop.c */
void gc_stop_init(void);
void gc_attend(struct gc_thread *self, bool finalizers);
void gc_hold_for_fork(void);
GC_EXPORT void *GC_call_with_gc_active(gc_call_fn *call, void *argument);

/* Around calls into the collector. The caller is registered, and not in GC_do_blocking. */
void gc_enter(struct gc_thread *self);
void gc_leave(struct gc_thread *self);

/* Runs `call` between the two, for any caller, and then the finalizers that are due. */
void *gc_in_collector(gc_call_fn *call, void *argument);

/* Around a few instructions that no pause may interrupt. */
static inline void gc_begin_busy(struct gc_thread *self)
{
    self->busy = true;
    AO_compiler_barrier();
}

static inline void gc_end_busy(struct gc_thread *self, bool finalizers)
{
    AO_compiler_barrier();
    self->busy = false;
    if (JDI_UNLIKELY(self->attention))
        gc_attend(self, finalizers);
}

/* alloc.c */
void *gc_alloc(jd_kind kind, size_t bytes);
void gc_alloc_many(jd_kind kind, size_t bytes, void **list);
GC_EXPORT void *GC_malloc(size_t bytes);

/* objects.c */
extern unsigned char *gc_pins; /* a byte for each granule: an uncollectable object starts here */
GC_EXPORT void *GC_base(void *pointer);
GC_EXPORT void GC_free(void *object);
void gc_trace_pinned(jd_tracer *tracer, size_t block);

/* In a pause that has ended the marking. False outside the heap. */
bool gc_is_dead(uintptr_t address);

/* kinds.c */
void gc_trace_by_procedure(jd_tracer *tracer, size_t block);
jd_kind gc_kind_define(const char *name, uint64_t bitmap, unsigned words);

/* roots.c. The first is for the pause's own tracer, and calls the program's hook. */
void gc_roots_trace(jd_tracer *tracer, bool whole);
void gc_roots_walk(jd_tracer *tracer);
void gc_roots_trace_range(jd_tracer *tracer, const void *start, size_t bytes); /* less exclusions */

/* With the allocation lock. If the object that `address` points into is young, it survives the next
 * minor pause; `strong` keeps an old one too. False if memory is refused. */
bool gc_keep(const void *address, bool strong);

/* links.c, in the pause that ends marking: before finalization, and after it. */
void gc_links_clear_short(void);
void gc_links_clear_rest(void);

/* finalizers.c */
void gc_finalizers_trace(jd_tracer *tracer, bool all_data);
void gc_finalizers_select(jd_tracer *tracer);
void gc_finalizers_notify(struct gc_thread *self);

/* pages.c. Starting and stopping happen last in a pause. */
void gc_pages_probe(void);
bool gc_pages_possible(void);
bool gc_pages_tracked(void);
bool gc_pages_start(void);
void gc_pages_stop(void);
void gc_pages_trace(jd_tracer *tracer);
void gc_pages_protect(void);
size_t gc_pages_faults(void); /* since the last call */
void gc_pages_taken(size_t first, size_t count);

/* pause.c */
extern const struct jdi_client gc_client;
extern AO_t gc_bytes_before_pause; /* atomic outside pauses */
void gc_plan_nursery(void);

#endif
