/* The inline fast paths of <jackdaw.h>. Programs use nothing here by name, but they compile it in,
 * so all of it is ABI: the layout of a thread's first bytes, the cell sizes, the jd_abi_ calls. */
#ifndef JACKDAW_INLINE_H
#define JACKDAW_INLINE_H

#ifndef JACKDAW_H
#error "Include <jackdaw.h> instead of <jackdaw/inline.h>."
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define JD_ABI 1u         /* changes when a library could no longer serve older inline code */
#define JD_ABI_KINDS 256u /* rows of runs */
#define JD_ABI_RUNS 64u   /* runs in a row: one for each multiple of 16 up to JD_SMALL_MAX */

/* Free cells of one kind and size, from `cursor` up to `limit`. */
typedef struct jd_abi_run {
    uintptr_t cursor, limit;
} jd_abi_run;

typedef struct jd_abi_thread {
    uintptr_t stop; /* 0, or all ones to send every safepoint to the slow path */
    uintptr_t heap_start, heap_bytes;
    const unsigned char *armed; /* a bit for each word of the heap: "tell the barrier" */
    jd_abi_run runs[JD_ABI_KINDS][JD_ABI_RUNS];
} jd_abi_thread;

typedef uintptr_t __attribute__((may_alias)) jd_abi_word;

JD_API jd_heap *jd_abi_create(const char *options, unsigned abi);
JD_API void *jd_abi_alloc(jd_thread *thread, jd_kind kind, size_t bytes);
JD_API void *jd_abi_refill(jd_thread *thread, jd_abi_run *run); /* one cell, not zeroed */
JD_API void jd_abi_barrier(jd_thread *thread, void *slot, uintptr_t word);
JD_API void jd_abi_safepoint(jd_thread *thread);

/* The library defines JD_INLINE as empty, once, to compile the exported twins. */
#ifndef JD_INLINE
#define JD_INLINE extern __inline__ __attribute__((gnu_inline, always_inline))
#endif

JD_INLINE jd_heap *jd_heap_create(const char *options)
{
    return jd_abi_create(options, JD_ABI);
}

JD_INLINE void *jd_alloc(jd_thread *thread, jd_kind kind, size_t bytes)
{
    if (__builtin_expect(bytes - 1 >= JD_SMALL_MAX || kind >= JD_ABI_KINDS, 0))
        return jd_abi_alloc(thread, kind, bytes);

    jd_abi_thread *abi = (jd_abi_thread *)(void *)thread;
    size_t last = (bytes - 1) | (size_t)(15 + (bytes > 256) * 16 + (bytes > 512) * 32);
    jd_abi_run *run = &abi->runs[kind][last / 16];
    uintptr_t cell = run->cursor;
    if (__builtin_expect((cell | __atomic_load_n(&abi->stop, __ATOMIC_RELAXED)) < run->limit, 1)) {
        run->cursor = cell + last + 1;
        __builtin_prefetch((const void *)(cell + 512), 1);
        if (!cell)
            __builtin_unreachable();
    } else {
        cell = (uintptr_t)jd_abi_refill(thread, run);
        if (!cell)
            return NULL;
    }
    /* Zeroing here lets the compiler drop it for the fields that the caller goes on to set. */
    if (kind != JD_DATA && __builtin_constant_p(bytes)) {
        __builtin_memset((void *)cell, 0, last + 1);
    } else if (kind != JD_DATA) { /* one memset would become "rep stos", which is slow to start */
        for (size_t done = 0; done < last; done += 16) {
            __builtin_memset((void *)(cell + done), 0, 16);
            __asm__("" : "+r"(done)); /* keeps the loop a loop */
        }
    }
#ifdef __cplusplus /* there it would drop all of it before a constructor, whatever that sets */
    __asm__ __volatile__("" : : "r"(cell) : "memory");
#endif
    return (void *)cell;
}

JD_INLINE void jd_store_word(jd_thread *thread, void *slot, uintptr_t word)
{
    const jd_abi_thread *abi = (const jd_abi_thread *)(void *)thread;
    __atomic_store_n((jd_abi_word *)slot, word, __ATOMIC_RELEASE);
    uintptr_t offset = (uintptr_t)slot - abi->heap_start;
    if (offset < abi->heap_bytes &&
        (__atomic_load_n(&abi->armed[offset / 64], __ATOMIC_RELAXED) >> (offset / 8 % 8) & 1))
        jd_abi_barrier(thread, slot, word);
}

JD_INLINE void jd_store(jd_thread *thread, void *slot, void *value)
{
    jd_store_word(thread, slot, (uintptr_t)value);
}

JD_INLINE void jd_keep_alive(const void *object)
{
    __asm__ __volatile__("" : : "r"(object) : "memory");
}

JD_INLINE void jd_safepoint(jd_thread *thread)
{
    const jd_abi_thread *abi = (const jd_abi_thread *)(void *)thread;
    if (__builtin_expect(__atomic_load_n(&abi->stop, __ATOMIC_RELAXED) != 0, 0))
        jd_abi_safepoint(thread);
}

#ifdef __cplusplus
}
#endif

#endif
