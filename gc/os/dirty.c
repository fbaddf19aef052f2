/* Written pages, through userfaultfd and /proc/self/pagemap. */
#include "os/dirty.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's ABI, which Debian 12's headers predate. */
enum {
    FEATURE_WP_UNPOPULATED = 1 << 13,
    FEATURE_WP_ASYNC = 1 << 15,
    SCAN_CHECK_WPASYNC = 1 << 1,
    CATEGORY_WRITTEN = 1 << 1,
};

struct scan_request {
    uint64_t size, flags, start, end, walk_end, regions, region_count, max_pages;
    uint64_t inverted, all_of, any_of, returned;
};

struct region {
    uint64_t start, end, categories;
};

#define SCAN_PAGEMAP _IOWR('f', 16, struct scan_request)

enum {
    REGIONS = 256,
    HIGH_NUMBER = 200, /* out of the way of programs that count on the low descriptors */
};

static bool keep(struct jdi_descriptor *kept, int number)
{
    if (number < 0)
        return false;
    kept->number = fcntl(number, F_DUPFD_CLOEXEC, HIGH_NUMBER);
    close(number);
    struct stat status;
    if (kept->number < 0 || fstat(kept->number, &status) != 0)
        return false;
    kept->inode = status.st_ino;
    kept->device = status.st_dev;
    return true;
}

static bool is_ours(const struct jdi_descriptor *kept)
{
    struct stat status;
    return kept->inode && fstat(kept->number, &status) == 0 && status.st_ino == kept->inode &&
           status.st_dev == kept->device;
}

bool jdi_dirty_open(struct jdi_dirty *dirty, uintptr_t start, size_t bytes)
{
    struct uffdio_api api = {.api = UFFD_API,
                             .features = FEATURE_WP_ASYNC | FEATURE_WP_UNPOPULATED};
    struct uffdio_register range = {.range = {start, bytes}, .mode = UFFDIO_REGISTER_MODE_WP};
    *dirty = (struct jdi_dirty){.pid = getpid(), .start = start, .bytes = bytes};
    if (keep(&dirty->faults, (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY)) &&
        ioctl(dirty->faults.number, UFFDIO_API, &api) == 0 &&
        ioctl(dirty->faults.number, UFFDIO_REGISTER, &range) == 0 &&
        keep(&dirty->pagemap, open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)) &&
        jdi_dirty_scan(dirty, start, (size_t)getpagesize(), NULL, NULL))
        return true;
    jdi_dirty_close(dirty);
    return false;
}

void jdi_dirty_close(struct jdi_dirty *dirty)
{
    /* While a child has a copy of the descriptor, closing it would leave the range registered. */
    if (dirty->pid == getpid() && is_ours(&dirty->faults))
        ioctl(dirty->faults.number, UFFDIO_UNREGISTER,
              &(struct uffdio_range){dirty->start, dirty->bytes});
    if (is_ours(&dirty->faults))
        close(dirty->faults.number);
    if (is_ours(&dirty->pagemap))
        close(dirty->pagemap.number);
    *dirty = (struct jdi_dirty){0};
}

bool jdi_dirty_scan(const struct jdi_dirty *dirty, uintptr_t start, size_t bytes,
                    void (*written)(uintptr_t start, uintptr_t end, void *data), void *data)
{
    struct region regions[REGIONS];
    struct scan_request request = {.size = sizeof request,
                                   .flags = SCAN_CHECK_WPASYNC,
                                   .start = start,
                                   .end = start + bytes,
                                   .regions = (uintptr_t)regions,
                                   .region_count = REGIONS,
                                   .all_of = CATEGORY_WRITTEN,
                                   .returned = CATEGORY_WRITTEN};
    if (dirty->pid != getpid())
        return false;
    for (; request.start < request.end; request.start = request.walk_end) {
        int count = ioctl(dirty->pagemap.number, SCAN_PAGEMAP, &request);
        if (count < 0 || request.walk_end <= request.start)
            return false;
        for (int i = 0; written && i < count; i++)
            written(regions[i].start, regions[i].end, data);
    }
    return true;
}

void jdi_dirty_protect(const struct jdi_dirty *dirty, uintptr_t start, size_t bytes, bool protect)
{
    int saved = errno;
    struct uffdio_writeprotect request = {.range = {start, bytes},
                                          .mode = protect ? UFFDIO_WRITEPROTECT_MODE_WP
                                                          : UFFDIO_WRITEPROTECT_MODE_DONTWAKE};
    if (dirty->pid == getpid())
        ioctl(dirty->faults.number, UFFDIO_WRITEPROTECT, &request);
    errno = saved;
}
