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

/* A store that the barrier has yet to judge. */
typedef struct jd_abi_store {
    void *slot;
    uintptr_t word;
} jd_abi_store;

typedef struct jd_abi_thread {
    uintptr_t stop; /* 0, or all ones to send every safepoint to the slow path */
    uintptr_t heap_start, heap_bytes;
    const unsigned char *armed; /* a bit for each word of the heap: "tell the barrier" */
    jd_abi_run runs[JD_ABI_KINDS][JD_ABI_RUNS];
    jd_abi_store *next_store, *last_store; /* in a list, which jd_abi_log_stores empties */
    const void *detour; /* x86-64 code that calls that for the thread in r10, and jumps to r11 */
} jd_abi_thread;

typedef uintptr_t __attribute__((may_alias)) jd_abi_word;

JD_API jd_heap *jd_abi_create(const char *options, unsigned abi);
JD_API void *jd_abi_alloc(jd_thread *thread, jd_kind kind, size_t bytes);
JD_API void *jd_abi_refill(jd_thread *thread, jd_abi_run *run); /* one cell, not zeroed */
JD_API void jd_abi_barrier(jd_thread *thread, void *slot, uintptr_t word);
JD_API void jd_abi_log_stores(jd_thread *thread);
JD_API void jd_abi_safepoint(jd_thread *thread);

/* The library defines JD_INLINE as empty, once, to compile the exported twins. */
#ifndef JD_INLINE
#define JD_INLINE extern __inline__ __attribute__((gnu_inline, always_inline))
#endif

/* Sanitizers see nothing of assembly, and take a volatile load for a race. */
#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
#define JD_ABI_SANITIZED
#elif defined __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer) ||                         \
    __has_feature(memory_sanitizer)
#define JD_ABI_SANITIZED
#endif
#endif

/* After an atomic load, even a relaxed one, gcc reads all other variables again. */
#ifdef JD_ABI_SANITIZED
#define JD_ABI_STOP(abi) __atomic_load_n(&(abi)->stop, __ATOMIC_RELAXED)
#else
#define JD_ABI_STOP(abi) (*(const volatile uintptr_t *)&(abi)->stop)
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
    if (__builtin_expect((cell | JD_ABI_STOP(abi)) < run->limit, 1)) {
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

#if defined __x86_64__ && defined __ELF__ && defined __LP64__ && defined __OPTIMIZE__ &&           \
    (__GNUC__ >= 9 || (defined __clang__ && __clang_major__ >= 11)) && !defined JD_ABI_SANITIZED

/* An instruction in both syntaxes, for programs that are built with -masm=intel. */
#define JD_ABI_OP(name, from, to) name " {" from ", " to "|" to ", " from "}\n\t"
#define JD_ABI_WITH(name, number, to) name " {$" #number ", " to "|" to ", " #number "}\n\t"

/* As the C below, but the store is only listed, and the detour for a full list changes no other
 * registers. So the compiler sees no call: it inlines code that stores, and saves nothing for it.
 * The stack pointer stays, since the function's unwinding information would not follow it. */
JD_INLINE void jd_store_word(jd_thread *thread, void *slot, uintptr_t word)
{
    jd_abi_thread *abi = (jd_abi_thread *)(void *)thread;
    register uintptr_t x __asm__("r10"), y __asm__("r11");
    /* clang-format off */
    __asm__ __inline__ __volatile__(
        "mov {%[word], (%[slot])|[%[slot]], %[word]}\n\t"

        /* While the barrier is off, one load tells. */
        JD_ABI_OP("mov", "%[bytes]", "%[y]")
        JD_ABI_OP("test", "%[y]", "%[y]")
        "jz .Ljd_done%=\n\t"
        JD_ABI_OP("mov", "%[slot]", "%[x]")
        JD_ABI_OP("sub", "%[start]", "%[x]")
        JD_ABI_OP("cmp", "%[y]", "%[x]")
        "jae .Ljd_done%=\n\t"

        /* The armed bit of offset x. */
        JD_ABI_OP("mov", "%[x]", "%[y]")
        JD_ABI_WITH("shr", 6, "%[y]")
        JD_ABI_OP("add", "%[armed]", "%[y]")
        "{movzbl (%[y]), %k[y]|movzx %k[y], byte ptr [%[y]]}\n\t"
        JD_ABI_WITH("shr", 3, "%k[x]")
        JD_ABI_WITH("and", 7, "%k[x]")
        JD_ABI_OP("bt", "%k[x]", "%k[y]")
        "jnc .Ljd_done%=\n\t"

        /* List the store. Some CPUs would fetch the slot only when its turn has come. */
        "prefetchw {(%[slot])|[%[slot]]}\n\t"
        JD_ABI_OP("mov", "%[next]", "%[x]")
        "mov {%[slot], (%[x])|[%[x]], %[slot]}\n\t"
        "mov {%[word], 8(%[x])|[%[x] + 8], %[word]}\n\t"
        "lea {16(%[x]), %[y]|%[y], [%[x] + 16]}\n\t"
        JD_ABI_OP("mov", "%[y]", "%[next]")
        JD_ABI_OP("cmp", "%[last]", "%[x]")
        "jne .Ljd_done%=\n\t"

        /* The list is full. The first line makes a library without lists refuse the program. */
        "mov {jd_abi_log_stores@GOTPCREL(%%rip), %[x]|%[x], [rip + jd_abi_log_stores@GOTPCREL]}\n\t"
        JD_ABI_OP("mov", "%[abi]", "%[x]")
        "lea {.Ljd_done%=(%%rip), %[y]|%[y], [rip + .Ljd_done%=]}\n\t"
        "jmp {*|}%[detour]\n"
        ".Ljd_done%=:"
        : [x] "=&r"(x), [y] "=&r"(y), [next] "+m"(abi->next_store)
        : [word] "r"(word), [slot] "r"(slot), [abi] "r"(abi), [start] "m"(abi->heap_start),
          [bytes] "m"(abi->heap_bytes), [armed] "m"(abi->armed), [last] "m"(abi->last_store),
          [detour] "m"(abi->detour)
        : "cc", "memory");
    /* clang-format on */
}

#undef JD_ABI_OP
#undef JD_ABI_WITH
#else

JD_INLINE void jd_store_word(jd_thread *thread, void *slot, uintptr_t word)
{
    const jd_abi_thread *abi = (const jd_abi_thread *)(void *)thread;
    __atomic_store_n((jd_abi_word *)slot, word, __ATOMIC_RELEASE);
    uintptr_t offset = (uintptr_t)slot - abi->heap_start;
    if (offset < abi->heap_bytes &&
        (__atomic_load_n(&abi->armed[offset / 64], __ATOMIC_RELAXED) >> (offset / 8 % 8) & 1))
        jd_abi_barrier(thread, slot, word);
}

#endif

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
    if (__builtin_expect(JD_ABI_STOP(abi) != 0, 0))
        jd_abi_safepoint(thread);
}

#ifdef __cplusplus
}
#endif

#endif
