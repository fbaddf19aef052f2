/* Failure reports, assertions, and the marks that sanitizers and race hunts need. */
#ifndef JDI_CHECK_H
#define JDI_CHECK_H

#include <stdbool.h>
#include <stddef.h>

#define JDI_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define JDI_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define JDI_ALWAYS_INLINE static inline __attribute__((always_inline))
#define JDI_NOINLINE __attribute__((noinline))
#define JDI_CACHE_LINE 64

/* Into the outer caches only, which can have far more misses under way than the first. */
#define JDI_PREFETCH_FAR(address) __builtin_prefetch((const void *)(address), 0, 2)

/* Takes the line from other CPUs' caches too. On x86-64 compilers do that only if they are told
 * that the CPU can, though older ones ignore the instruction. */
#ifdef __x86_64__
#define JDI_PREFETCH_TO_WRITE(address) __asm__ __volatile__("prefetchw (%0)" : : "r"(address))
#else
#define JDI_PREFETCH_TO_WRITE(address) __builtin_prefetch((const void *)(address), 1)
#endif

#if defined __MINGW32__ && !defined __clang__ /* where "printf" means Microsoft's, without %zu */
#define JDI_PRINTF(string, first) __attribute__((format(gnu_printf, string, first)))
#else
#define JDI_PRINTF(string, first) __attribute__((format(printf, string, first)))
#endif

#define JDI_MIN(a, b) ((a) < (b) ? (a) : (b))
#define JDI_MAX(a, b) ((a) > (b) ? (a) : (b))
#define JDI_KIB ((size_t)1 << 10)
#define JDI_MIB ((size_t)1 << 20)
#define JDI_GIB ((size_t)1 << 30)

/* For a function whose reads race with the program, or cross its locals, by design. */
#define JDI_UNSANITIZED __attribute__((no_sanitize("address", "thread")))

/* Sets the calling thread's jd_last_error sentence. Returns -1, for `return jdi_error(...)`. */
int jdi_error(const char *format, ...) JDI_PRINTF(1, 2);
const char *jdi_error_text(void);

/* One line on standard error. Neither allocates or locks, so both work in a pause. */
void jdi_warn(const char *format, ...) JDI_PRINTF(1, 2);
_Noreturn void jdi_die(const char *format, ...) JDI_PRINTF(1, 2);

#define JDI_CHECK(condition)                                                                       \
    (JDI_LIKELY(condition) ? (void)0                                                               \
                           : jdi_die("%s:%d: check failed: %s", __FILE__, __LINE__, #condition))
#define JDI_DEBUG_CHECK(condition) (JD_DEBUG ? JDI_CHECK(condition) : (void)0)

/* Marks a delicate point of a protocol. Debug builds yield there at random, to widen races. */
#define JDI_DELICATE() (JD_DEBUG ? jdi_maybe_yield() : (void)0)
void jdi_maybe_yield(void);

static inline size_t jdi_round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}

/* Zeroes memory even if nothing reads it again, as on the stack. */
JDI_ALWAYS_INLINE void jdi_wipe(void *start, size_t bytes)
{
    __builtin_memset(start, 0, bytes);
    __asm__ volatile("" : : "r"(start) : "memory");
}

/* Between a program's structure and ours, either of which may be from a later release. */
static inline void jdi_copy_sized(void *to, size_t to_bytes, const void *from, size_t from_bytes)
{
    __builtin_memset(to, 0, to_bytes);
    __builtin_memcpy(to, from, JDI_MIN(to_bytes, from_bytes));
}

#endif
