/* Anonymous mappings. */
#include "os/memory.h"

#include <errno.h>
#include <sys/mman.h>

void *jdi_map(size_t bytes)
{
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

void jdi_unmap(void *start, size_t bytes)
{
    int saved = errno;
    if (start && bytes)
        munmap(start, bytes);
    errno = saved;
}
