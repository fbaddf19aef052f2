/* Virtual memory. */
#include "os/memory.h"

#include <errno.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "os/check.h"

size_t jdi_page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

void *jdi_map(size_t bytes)
{
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

void jdi_unmap(void *start, size_t bytes)
{
    if (start && bytes)
        munmap(start, bytes);
}

void *jdi_reserve(size_t bytes)
{
    bytes = jdi_round_up(bytes, jdi_page_bytes());
    char *wide = mmap(NULL, bytes + JDI_HUGE_PAGE_BYTES, PROT_READ,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (wide == MAP_FAILED)
        return NULL;
    size_t skipped = jdi_round_up((uintptr_t)wide, JDI_HUGE_PAGE_BYTES) - (uintptr_t)wide;
    jdi_unmap(wide, skipped);
    jdi_unmap(wide + skipped + bytes, JDI_HUGE_PAGE_BYTES - skipped);
    if ((uintptr_t)wide >= 4 * JDI_GIB)
        return wide + skipped;
    jdi_unmap(wide + skipped, bytes);
    return NULL;
}

static size_t into_page(const void *address)
{
    return (uintptr_t)address % jdi_page_bytes();
}

bool jdi_commit(void *start, size_t bytes)
{
    size_t before = into_page(start);
    return mprotect((char *)start - before, before + bytes, PROT_READ | PROT_WRITE) == 0;
}

void jdi_advise_huge(void *start, size_t bytes)
{
    size_t before = into_page(start);
    madvise((char *)start - before, before + bytes, MADV_HUGEPAGE);
}

bool jdi_discard(void *start, size_t bytes)
{
    char *first = (char *)start + (jdi_page_bytes() - into_page(start)) % jdi_page_bytes();
    char *end = (char *)start + bytes - into_page((char *)start + bytes);
    if (first < end && madvise(first, (size_t)(end - first), MADV_DONTNEED) != 0)
        return false;
    return first == start && end == first + bytes;
}

void jdi_populate(void *address)
{
    enum { POPULATE_WRITE = 23 }; /* the kernel's ABI, which older headers lack */
    int saved = errno;
    madvise((char *)address - into_page(address), 1, POPULATE_WRITE);
    errno = saved;
}

/* The lowest address, down to `low`, from which everything up to `high` is mapped. */
static char *lowest_mapped(char *low, char *high)
{
    size_t page = jdi_page_bytes();
    char *top = high - into_page(high);
    size_t mapped = 0, unmapped = top > low ? (size_t)(top - low) / page + 2 : 1; /* pages */
    while (unmapped - mapped > 1) {
        size_t middle = (mapped + unmapped) / 2;
        *(msync(top - middle * page, middle * page, MS_ASYNC) == 0 ? &mapped : &unmapped) = middle;
    }
    return JDI_MAX(top - mapped * page, low);
}

static bool is_main_stack(const char *low, const char *high)
{
    return __libc_stack_end >= low && __libc_stack_end < high;
}

char *jdi_stack_floor(char *low, const char *high)
{
    struct rlimit limit;
    if (!is_main_stack(low, high) || getrlimit(RLIMIT_STACK, &limit) != 0)
        return low;
    /* The limit counts the arguments too, and the program's name lies above them all. */
    uintptr_t top = jdi_round_up(getauxval(AT_EXECFN), jdi_page_bytes());
    return (char *)JDI_MIN((uintptr_t)low, top - JDI_MIN(limit.rlim_cur, top));
}

char *jdi_stack_extent(char *low, char *high)
{
    enum { POPULATE_READ = 22 }; /* fails at a guard page, and before Linux 5.14 */
    int saved = errno;
    char *floor = jdi_stack_floor(low, high), *lowest = lowest_mapped(floor, high);
    if (lowest == floor && is_main_stack(low, high)) { /* its limit may have been higher once */
        char *beyond = lowest_mapped(NULL, high);
        if (beyond < floor && madvise(beyond, (size_t)(floor - beyond), POPULATE_READ) == 0)
            lowest = beyond;
    }
    errno = saved;
    return lowest;
}

void *jdi_vector_add(struct jdi_vector *vector, size_t item_bytes)
{
    size_t needed = (vector->count + 1) * item_bytes;
    if (needed > vector->mapped_bytes) {
        size_t bytes = jdi_round_up(2 * needed, jdi_page_bytes());
        void *items = jdi_map(bytes);
        if (!items)
            return NULL;
        if (vector->items)
            __builtin_memcpy(items, vector->items, vector->count * item_bytes);
        jdi_unmap(vector->items, vector->mapped_bytes);
        vector->items = items;
        vector->mapped_bytes = bytes;
    }
    return (char *)vector->items + vector->count++ * item_bytes;
}

void jdi_vector_free(struct jdi_vector *vector)
{
    jdi_unmap(vector->items, vector->mapped_bytes);
    *vector = (struct jdi_vector){0};
}
