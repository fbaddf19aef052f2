/* For test_faults, which counts what mmap and munmap do: without mremap, vectors grow by those. */
#include <errno.h>
#include <sys/mman.h>

void *__wrap_mremap(void *start, size_t bytes, size_t new_bytes, int flags, ...);

void *__wrap_mremap(void *start, size_t bytes, size_t new_bytes, int flags, ...)
{
    (void)start, (void)bytes, (void)new_bytes, (void)flags;
    errno = ENOMEM;
    return MAP_FAILED;
}
