/* Reserving a whole heap at once. */
#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>

#include "os/check.h"
#include "os/memory.h"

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

void jdi_populate(void *address)
{
    enum { POPULATE_WRITE = 23 }; /* the kernel's ABI, which older headers lack */
    int saved = errno;
    madvise((char *)address - into_page(address), 1, POPULATE_WRITE);
    errno = saved;
}
