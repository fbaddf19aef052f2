/* Jackdaw: a concurrent, generational, non-moving garbage collector for language runtimes.
 *
 * The rules:
 *  1. A thread attaches before it touches references, and reaches a safepoint often. It waits
 *     for anything slow inside jd_blocking.
 *  2. A reference goes into a heap object through jd_store or one of its relatives. A plain store
 *     may only initialise an object of up to JD_SMALL_MAX bytes, before the next safepoint.
 *  3. An object lives while a stack, a register, a root or another live object refers to it. A
 *     pointer one past its end does not count.
 *
 * A call that fails returns NULL, -1 or JD_NO_KIND, and leaves a sentence in jd_last_error. */
#ifndef JACKDAW_H
#define JACKDAW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef _WIN32 /* all are functions, so one declaration serves the DLL and the static library */
#define JD_API
#else
#define JD_API __attribute__((visibility("default")))
#endif

typedef struct jd_heap jd_heap;
typedef struct jd_thread jd_thread;
typedef struct jd_tracer jd_tracer;
typedef struct jd_handle jd_handle;
typedef struct jd_fiber jd_fiber;
typedef struct jd_weak jd_weak;
typedef struct jd_weak_set jd_weak_set;
typedef struct jd_ephemeron jd_ephemeron;
typedef unsigned jd_kind;

/* The built-in kinds. */
#define JD_NO_KIND 0u
#define JD_DATA 1u         /* no references; not zeroed */
#define JD_CONSERVATIVE 2u /* any word may point into an object */
#define JD_REFS 3u /* a word is an object's address, not a multiple of 16, or outside the heap */

#define JD_SMALL_MAX 1024 /* bytes: the largest object that plain stores may initialise */

/* ---- Heaps and threads ---- */

/* `options` is NULL or a list such as "workers=2,max-heap=1G". JACKDAW_OPTIONS overrides it. */
JD_API jd_heap *jd_heap_create(const char *options);

/* Frees every object and runs no finalizer. While a thread is attached it only complains. */
JD_API void jd_heap_destroy(jd_heap *heap);

/* This thread's latest failure, as a sentence; "" if there was none. */
JD_API const char *jd_last_error(void);

/* The library's release, such as "1.1.0". */
JD_API const char *jd_version(void);

/* Makes the caller's stack and registers conservative roots. Fails if the caller is attached to
 * this heap already, or to another one outside jd_blocking. A thread that exits is detached. */
JD_API jd_thread *jd_thread_attach(jd_heap *heap);
JD_API void jd_thread_detach(jd_thread *thread);

/* Between these two, pauses neither wait for `thread` nor scan any stack for it, so no frame may
 * hold the only reference to an object; `verify` warns of one that does. Meanwhile the caller may
 * enter other heaps, and `thread` is nobody's: any thread may enter or detach it, and none does so
 * by exiting. Leaving fails on a fiber. Entering fails while the caller runs in a heap, or another
 * thread has entered. Both are safepoints, and return 0 on success. */
JD_API int jd_leave(jd_thread *thread);
JD_API int jd_enter(jd_thread *thread);

/* Runs call(argument) while pauses go on without this thread, and returns its result and errno.
 * `call` touches no reference, only JD_DATA bytes. After a longjmp or an exception out of it the
 * thread counts as blocked, and only roots and volatile locals keep objects, until the function
 * where the jump landed calls jd_enter. */
JD_API void *jd_blocking(jd_thread *thread, void *(*call)(void *), void *argument);

/* Inside jd_blocking, runs call(argument) with the heap usable again. Its result lives until the
 * next such call, or until jd_blocking returns. `call` must end on the thread where it began, and
 * not have left. A longjmp from it to a frame outside the jd_blocking is legal. */
JD_API void *jd_unblocked(jd_thread *thread, void *(*call)(void *), void *argument);

/* ---- Objects. Those marked "inline" are also exported under the same name. ---- */

/* Inline; a safepoint. The object is 16-aligned, and zeroed unless it is JD_DATA. Zero bytes give
 * a distinct object. NULL when memory is exhausted. */
JD_API void *jd_alloc(jd_thread *thread, jd_kind kind, size_t bytes);

/* A safepoint. Returns `object` if it has `bytes` or can be given them where it lies; else a larger
 * copy of the same kind, or NULL when memory is exhausted. New bytes are as from jd_alloc. Nothing
 * is freed: the original lives while it is reachable, and keeps its finalizers and weak references.
 */
JD_API void *jd_grow(jd_thread *thread, void *object, size_t bytes);

/* Inline; no safepoint. A release store to any 8-aligned address, then the write barrier. */
JD_API void jd_store(jd_thread *thread, void *slot, void *value);

/* Inline. jd_store for a tagged or NaN-boxed word, which is read by the tags of slot's object. */
JD_API void jd_store_word(jd_thread *thread, void *slot, uintptr_t word);

/* Inline. Lets a pause happen; for loops that do not allocate. */
JD_API void jd_safepoint(jd_thread *thread);

/* Inline. Keeps `object` alive up to here. For code that goes on using only something derived from
 * it, such as an end pointer or a descriptor that its finalizer closes. */
JD_API void jd_keep_alive(const void *object);

/* Stores `desired` if the slot holds `expected`. Sequentially consistent; no safepoint. */
JD_API bool jd_compare_and_swap(jd_thread *thread, void *slot, uintptr_t expected,
                                uintptr_t desired);

/* memmove and memset for `count` words, with the barrier. Safepoints, between slices. */
JD_API void jd_copy(jd_thread *thread, void *slots, const void *source, size_t count);
JD_API void jd_fill(jd_thread *thread, void *slots, uintptr_t word, size_t count);

/* Reports that the object's references changed without jd_store. Call it after the change and
 * before the next safepoint; the next pause scans the whole object. */
JD_API void jd_changed(jd_thread *thread, void *object);

/* No safepoint. jd_store_word for a slot outside the heap that the trace function of `owner`
 * reports, as in an array from malloc. The collector never returns to the slot by itself. */
JD_API void jd_store_outside(jd_thread *thread, const void *owner, void *slot, uintptr_t word);

/* Calls release(memory), such as free, once no trace function can still be reading it: now, or when
 * the cycle ends, on any thread. It calls nothing of Jackdaw, and takes no lock that a thread holds
 * across a safepoint. The owner must no longer lead to `memory`, even if it is dead. To resize such
 * an array, copy it to a new one that holds its own length, publish that with jd_store, and pass
 * the old one here. Returns 0 on success. */
JD_API int jd_free_outside(jd_thread *thread, void *memory, void (*release)(void *));

/* The start and the usable size of the live object that `pointer` points into; NULL and 0 if it
 * points outside the heap or at unused memory. Cells that a thread has set aside for its next
 * allocations count as objects. */
JD_API void *jd_base(jd_thread *thread, const void *pointer);
JD_API size_t jd_size(jd_thread *thread, const void *pointer);

/* ---- Precise kinds: at most 250 for each heap. The name is copied. ---- */

/* How a word encodes a reference. It holds one if (word & match_mask) == match_bits and bit
 * ((word >> tag_shift) & 15) of reference_tags is set. The object is at (word & address_mask),
 * which may also be NULL or outside the heap. */
typedef struct jd_tags {
    uint64_t match_mask, match_bits, address_mask;
    uint32_t tag_shift, reference_tags;
} jd_tags;

/* The low `bits` bits (1 to 4) are a tag; tag t marks a reference if bit t of `set` is set. */
JD_API jd_tags jd_low_tags(unsigned bits, unsigned set);

/* NaN boxing: a reference has `prefix` in its top 16 bits and the address in the other 48. */
JD_API jd_tags jd_nan_tags(unsigned prefix);

/* Word i is a reference, as in JD_REFS, if bit (i % words) of `bitmap` is set; words is 1 to 64. */
JD_API jd_kind jd_kind_bitmap(jd_heap *heap, const char *name, uint64_t bitmap, unsigned words);

/* After `header_words` ignored words, every word is read by `tags` (NULL: as in JD_REFS). */
JD_API jd_kind jd_kind_tagged(jd_heap *heap, const char *name, const jd_tags *tags,
                              unsigned header_words);

/* The same, but word i of the header is a plain reference, as in JD_REFS, if bit i of
 * `header_bitmap` is set. The header has up to 64 words. */
JD_API jd_kind jd_kind_mixed(jd_heap *heap, const char *name, const jd_tags *tags,
                             unsigned header_words, uint64_t header_bitmap);

/* Reports each reference of `object`, whose usable size is `bytes`. It runs on any thread, beside
 * the program, on zeroed and half-updated objects. It takes no lock and does not allocate. */
typedef void jd_trace_fn(jd_tracer *tracer, void *object, size_t bytes, void *data);

#define JD_TRACE_IN_PAUSES 1u /* call the trace function only while the program is stopped */

/* `tags` (NULL: plain addresses) says how jd_store_word and jd_trace_slot read a word. */
JD_API jd_kind jd_kind_traced(jd_heap *heap, const char *name, const jd_tags *tags,
                              jd_trace_fn *trace, void *data, unsigned flags);

/* For trace functions and root callbacks. jd_trace takes an object's address, as in JD_REFS.
 * jd_trace_slot loads a word and reads it by the traced kind's tags (in a root callback, as in
 * JD_REFS). jd_trace_range takes each aligned word as a possible pointer into an object. */
JD_API void jd_trace(jd_tracer *tracer, const void *object);
JD_API void jd_trace_slot(jd_tracer *tracer, const void *slot);
JD_API void jd_trace_range(jd_tracer *tracer, const void *start, size_t bytes);

/* ---- Roots ---- */

/* A conservative range, scanned in every pause and written with plain stores by attached threads.
 * Adding the same start twice is an error. Both return 0 on success. */
JD_API int jd_root_add(jd_heap *heap, void *start, size_t bytes);
JD_API int jd_root_remove(jd_heap *heap, void *start);

/* Called in every pause, on any thread, with the program stopped. It takes no lock, does not
 * allocate, and calls nothing of Jackdaw but the jd_trace functions. */
typedef void jd_roots_fn(jd_tracer *tracer, void *data);
JD_API int jd_root_callback_add(jd_heap *heap, jd_roots_fn *callback, void *data);
JD_API int jd_root_callback_remove(jd_heap *heap, jd_roots_fn *callback, void *data);

/* A root for one object (or NULL) that costs pauses nothing. jd_handle_new is a safepoint. */
JD_API jd_handle *jd_handle_new(jd_thread *thread, void *object);
JD_API void *jd_handle_get(jd_thread *thread, const jd_handle *handle);
JD_API void jd_handle_set(jd_thread *thread, jd_handle *handle, void *object);
JD_API void jd_handle_free(jd_thread *thread, jd_handle *handle);

/* A stack of the runtime's own, which is a conservative root from its first switch until it is
 * freed. Only the code that runs on it may write references there. Free it while it is suspended,
 * before its memory. One whose thread has ended or detached on it can only be freed. */
JD_API jd_fiber *jd_fiber_new(jd_thread *thread, void *stack, size_t bytes);
JD_API void jd_fiber_free(jd_thread *thread, jd_fiber *fiber);

/* Suspends the current stack and calls transfer(argument), which must switch to `target` (NULL:
 * this thread's own stack) with no safepoint on the way. Returns when the caller is resumed, with
 * the thread that it now runs on. NULL, without a switch, if `target` is running. Another thread
 * may resume or free the suspended fiber only once `transfer` has left its stack. */
JD_API jd_thread *jd_fiber_switch(jd_thread *thread, jd_fiber *target, void (*transfer)(void *),
                                  void *argument);

/* ---- Weak references, ephemerons and finalizers ---- */

/* Weak references and ephemerons are heap objects: store and drop them like any other. They are
 * cleared before the finalizers of their targets run. Making one is a safepoint. */
JD_API jd_weak *jd_weak_new(jd_thread *thread, void *target);
JD_API void *jd_weak_get(jd_thread *thread, const jd_weak *weak); /* NULL once the target died */

/* Keeps `value` alive while `key` is alive for another reason. `value` is any word; it counts as
 * a reference if it points into an object. Both read as NULL once the key has died. */
JD_API jd_ephemeron *jd_ephemeron_new(jd_thread *thread, void *key, void *value);
JD_API void *jd_ephemeron_key(jd_thread *thread, const jd_ephemeron *ephemeron);
JD_API void *jd_ephemeron_value(jd_thread *thread, const jd_ephemeron *ephemeron);

/* A hash set that does not keep its members alive, as for interned strings. It is a heap object,
 * too, which threads may share. `equal` is asked about members that have the same `hash`; it takes
 * no lock, and calls nothing of Jackdaw. Making a set is a safepoint. Finding is none, and gives
 * the member that equals `key`, or NULL. Adding is a safepoint, and gives that member too, after it
 * has made `object` one if there was none; NULL if memory is exhausted. */
typedef bool jd_equal_fn(const void *object, const void *key);
JD_API jd_weak_set *jd_weak_set_new(jd_thread *thread);
JD_API void *jd_weak_set_find(jd_thread *thread, const jd_weak_set *set, uint64_t hash,
                              jd_equal_fn *equal, const void *key);
JD_API void *jd_weak_set_add(jd_thread *thread, jd_weak_set *set, uint64_t hash, jd_equal_fn *equal,
                             const void *key, void *object);

/* Queues one call of `finalizer` when `object` has become unreachable. All that the object refers
 * to is intact then. There is no order among finalizers, and `data` is not traced. A
 * finalizer must end on the thread where it began. */
typedef void jd_finalizer_fn(jd_thread *thread, void *object, void *data);
JD_API int jd_finalizer_add(jd_thread *thread, void *object, jd_finalizer_fn *finalizer,
                            void *data);

/* Cancels one call of `finalizer` for `object`, and returns 0. Fails if there is none, or if it has
 * been queued, in which case it will still run. */
JD_API int jd_finalizer_remove(jd_thread *thread, void *object, jd_finalizer_fn *finalizer);

/* Runs the queued finalizers on this thread and returns their number. Nothing else runs them. */
JD_API size_t jd_finalizers_run(jd_thread *thread);

/* For the end of a heap: runs those of reachable objects too, and any that they add, until none is
 * left. Returns their number. */
JD_API size_t jd_finalizers_run_all(jd_thread *thread);

/* ---- Steering ---- */

/* Completes a whole cycle, sweep included, that began after the call. Other threads keep going. */
JD_API void jd_collect(jd_thread *thread);

/* Says that now is a good time for a cycle, and returns at once. Any thread may call it. */
JD_API void jd_collect_hint(jd_heap *heap);

/* Changes options while the heap runs, whatever JACKDAW_OPTIONS said: max-heap, min-heap,
 * pause-goal, workers, auto-collect, log and stress-every. It changes all that the list names and
 * returns 0, or none. Any thread may call it; for an attached one it is a safepoint. */
JD_API int jd_heap_configure(jd_heap *heap, const char *options);

/* Counts memory that objects hold outside the heap (negative when it is freed) towards pacing. */
JD_API void jd_external_add(jd_heap *heap, ptrdiff_t bytes);

/* Called on the allocating thread when a whole cycle left no room for `bytes`. It may drop data
 * and return true for another cycle and another try, return false, or longjmp. A reference that is
 * used only after a jump has landed must be in a volatile local, or a root. */
typedef bool jd_exhausted_fn(jd_thread *thread, size_t bytes, void *data);
JD_API void jd_on_exhausted(jd_heap *heap, jd_exhausted_fn *hook, void *data);

/* ---- Watching ---- */

#define JD_EVENT_PAUSE 1u       /* a pause has ended */
#define JD_EVENT_CYCLE_START 2u /* major marking has begun */
#define JD_EVENT_CYCLE_END 4u   /* a major cycle has been swept */
#define JD_EVENT_FINALIZERS 8u  /* jd_finalizers_run has work */

/* Called on a background thread that is not attached, with those of its `events` that happened
 * since its last call. None is called after jd_listener_remove returns. */
typedef void jd_listener_fn(unsigned events, void *data);
JD_API int jd_listener_add(jd_heap *heap, unsigned events, jd_listener_fn *listener, void *data);
JD_API int jd_listener_remove(jd_heap *heap, jd_listener_fn *listener, void *data);

/* Later releases add fields at the end. */
typedef struct jd_stats {
    uint64_t elapsed_ns;      /* since the heap was created */
    uint64_t allocated_bytes; /* in all, up to the latest pause */
    uint64_t promoted_bytes;  /* of those, what became old */
    uint64_t live_bytes;      /* what the latest cycle kept */
    uint64_t used_bytes;      /* blocks that hold objects now */
    uint64_t resident_bytes;  /* those, and free blocks not yet returned to the kernel */
    uint64_t peak_resident_bytes;
    uint64_t goal_bytes;     /* the old objects' size by which the next cycle should end */
    uint64_t max_heap_bytes; /* the limit in force */
    uint64_t external_bytes;
    uint64_t cycles; /* completed major cycles */
    uint64_t pauses;
    uint64_t pause_total_ns, pause_p50_ns, pause_p90_ns, pause_p99_ns, pause_p999_ns, pause_max_ns;
    uint64_t safepoint_total_ns, safepoint_max_ns; /* from asking threads to stop until all had */
    double mmu_1ms, mmu_10ms, mmu_100ms; /* least share of any such window outside pauses */
    uint64_t worker_marked_bytes;        /* scanned by workers while the program ran */
    uint64_t assist_marked_bytes;        /* scanned by other threads, outside pauses */
    uint64_t worker_ns, assist_ns;       /* time in marking and jobs */
    uint64_t steals;
    uint64_t workers; /* threads that have started */
    uint64_t finalizers_queued;
    uint64_t trace_events_dropped;
    /* Each stretch in which the collector kept one thread from running: a pause, an assist, a wait
     * for the workers or for room, or faulting memory in. The total is over all threads. */
    uint64_t stalls, stall_total_ns, stall_p99_ns, stall_max_ns;
} jd_stats;

typedef struct jd_worker_stats {
    uint64_t taken_from_self, stolen, sleeps, jobs_run, busy_ns;
} jd_worker_stats;

/* Pass sizeof *stats as `bytes`. Any thread may call them. The second fails past the last worker.
 */
JD_API void jd_heap_stats(jd_heap *heap, jd_stats *stats, size_t bytes);
JD_API int jd_heap_worker_stats(jd_heap *heap, unsigned worker, jd_worker_stats *stats,
                                size_t bytes);

/* How many pauses so far took at most `ns`, to within 2% of it: a cumulative histogram's bucket. */
JD_API uint64_t jd_heap_pauses_within(jd_heap *heap, uint64_t ns);

/* Writes the reachable objects in the .heapsnapshot format of Chrome's developer tools. */
JD_API int jd_snapshot_write(jd_thread *thread, const char *path);

/* Has snapshots ask `name` (NULL: nobody) about each object, and with JD_NO_KIND about each root
 * whose slot is known. It returns a text, of which 255 bytes are copied, or NULL for the default.
 * It runs in a pause, as a root callback does, and may meet zeroed and half-updated objects. */
JD_API void jd_snapshot_names(jd_heap *heap,
                              const char *(*name)(const void *address, jd_kind kind, void *data),
                              void *data);

/* Writes the profile so far, as the option profile=FILE does at exit; it needs that option. Live
 * means that no pause or cycle has found the object dead yet, so call jd_collect first. */
JD_API int jd_profile_write(jd_thread *thread, const char *path);

/* Has the profile ask `frames` (NULL: nobody) for the runtime's own call stack. It runs on the
 * allocating thread, does not allocate, sets up to `capacity` names, innermost first, and returns
 * their number, or 0 for C's stack. The names must last until that allocation returns. */
JD_API void jd_profile_frames(jd_heap *heap,
                              size_t (*frames)(jd_thread *thread, const char **names,
                                               size_t capacity, void *data),
                              void *data);

/* A sentence about any address: the kind, size and age of the object there, in whichever heap. It
 * is meant for a debugger, as in gdb's `call jd_describe(p)`, and lasts until this thread's next.
 */
JD_API const char *jd_describe(const void *address);

typedef struct jd_path_step {
    const void *object; /* NULL in the first step, which is the root */
    const char *name;   /* of the object's kind or the sort of root; lives as long as the heap */
    const void *slot;   /* where it holds the next step; NULL if that is unknown or the end */
} jd_path_step;

/* Finds a shortest path from a root to `object`, fills up to `capacity` steps and returns the
 * path's whole length; -1 on failure. The caller's own stack does not count as a root, so 0 means
 * that nothing else keeps the object. */
JD_API ptrdiff_t jd_root_path(jd_thread *thread, const void *object, jd_path_step *steps,
                              size_t capacity);

#ifdef __cplusplus
}
#endif

#include <jackdaw/inline.h>

#endif
