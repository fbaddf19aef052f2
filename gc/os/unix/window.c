/* Choosing places for windows. The kernel puts mappings next to its last ones, and malloc's heap
 * lies below 4 GiB or at two thirds of all addresses, so the zones below stay empty for long. Only
 * a probe can tell which of them exist: that depends on the processor, the kernel, and whatever
 * emulator or sanitizer runs the program. */
#include "os/window.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "os/check.h"
#include "os/process.h"
#include "os/sync.h"
#include "os/unix/unix.h"

#define TIB (1024 * JDI_GIB)

enum { PROBES_PER_ZONE = 8 };

struct range {
    uintptr_t low, high;
};

/* The first window goes into a zone's first quarter. There, in the first zone, an address looks
 * like no text and like no pair of small numbers, which helps a conservative scan. */
static const struct range zones[] = {
    {16 * TIB, 80 * TIB},           /* with 47 bits or more */
    {128 * JDI_GIB, 320 * JDI_GIB}, /* with 39 bits, and under ThreadSanitizer */
    {16 * JDI_GIB, 64 * JDI_GIB},   /* under Valgrind */
};

static pthread_mutex_t windows_lock = PTHREAD_MUTEX_INITIALIZER; /* a leaf; guards the next three */
static struct jdi_vector windows;                                /* of struct range, in order */
static uintptr_t next_place;                                     /* the end of the latest window */
static uintptr_t kernel_place; /* where the kernel put a mapping when first asked */

static void lock_windows(void)
{
    pthread_mutex_lock(&windows_lock);
}

static void unlock_windows(void)
{
    pthread_mutex_unlock(&windows_lock);
}

/* Early, so that a fork takes this lock after the heaps have stopped their threads. */
__attribute__((constructor)) static void guard_windows_in_forks(void)
{
    jdi_on_fork(lock_windows, unlock_windows, unlock_windows);
}

static struct range *all_windows(void)
{
    return windows.items;
}

/* The index of the first window that ends above `address`. */
static size_t first_above(uintptr_t address)
{
    size_t low = 0, high = windows.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (all_windows()[middle].high > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool record_window(struct range window)
{
    size_t index = first_above(window.low), count = windows.count;
    if (!jdi_vector_add(&windows, sizeof window))
        return false;
    struct range *at = all_windows() + index;
    memmove(at + 1, at, (count - index) * sizeof *at);
    *at = window;
    return true;
}

/* Where a page lands that is asked for at `hint`; 0 if nowhere. */
static uintptr_t landing_place(uintptr_t hint)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | JDI_MAP_THERE * (hint != 0);
    void *page = mmap((void *)hint, jdi_page_bytes(), PROT_NONE, flags, -1, 0);
    if (page == MAP_FAILED)
        return 0;
    munmap(page, jdi_page_bytes());
    return (uintptr_t)page;
}

/* Only a long window is likely to run out of the addresses that exist. */
static bool ends_are_free(uintptr_t start, size_t bytes)
{
    uintptr_t last = start + bytes - JDI_HUGE_PAGE_BYTES;
    return landing_place(start) == start && (bytes < JDI_GIB || landing_place(last) == last);
}

/* The lowest start in `within` that keeps clear of all windows and of `shunned`; 0 if none. */
static uintptr_t first_gap(struct range within, struct range shunned, size_t bytes)
{
    uintptr_t start = jdi_round_up(within.low, JDI_HUGE_PAGE_BYTES);
    for (size_t next = first_above(start); start + bytes <= within.high;) {
        if (start < shunned.high && start + bytes > shunned.low) {
            start = jdi_round_up(shunned.high, JDI_HUGE_PAGE_BYTES);
            next = first_above(start);
        } else if (next < windows.count && start + bytes > all_windows()[next].low) {
            start = all_windows()[next++].high;
        } else {
            return start;
        }
    }
    return 0;
}

/* As unpredictable as the kernel's own layout. */
static size_t random_below(size_t bound)
{
    uint64_t noise = (jdi_now() ^ kernel_place) * UINT64_C(0x9e3779b97f4a7c15);
    return (noise >> 16) % bound;
}

static uintptr_t place_in(struct range zone, size_t clearance, size_t bytes)
{
    struct range shunned = {kernel_place - JDI_MIN(clearance, kernel_place),
                            kernel_place + clearance};
    size_t zone_bytes = zone.high - zone.low;
    uintptr_t from = next_place;
    if (from <= zone.low || from > zone.high)
        from = zone.low + random_below(zone_bytes / 4);
    for (int probes = 0; probes < PROBES_PER_ZONE; probes++) {
        uintptr_t start = first_gap((struct range){from, zone.high}, shunned, bytes);
        if (!start)
            start = first_gap(zone, shunned, bytes);
        if (!start || ends_are_free(start, bytes))
            return start;
        from = start + zone_bytes / PROBES_PER_ZONE;
    }
    return 0;
}

static uintptr_t place_window(size_t bytes)
{
    if (!kernel_place)
        kernel_place = landing_place(0);
    for (size_t i = 0; i < sizeof zones / sizeof *zones; i++) {
        uintptr_t start = place_in(zones[i], (zones[i].high - zones[i].low) / 32, bytes);
        if (start)
            return start;
    }
    /* The last resort is just below the kernel's own mappings. */
    if (kernel_place < 8 * JDI_GIB)
        return 0;
    size_t reach = JDI_MIN(kernel_place / 4, TIB);
    return place_in((struct range){kernel_place - reach, kernel_place}, 0, bytes);
}

void *jdi_window_claim(size_t bytes)
{
    if (bytes == 0 || bytes > zones[0].high)
        return NULL;
    bytes = jdi_round_up(bytes, JDI_HUGE_PAGE_BYTES);
    int saved = errno;
    lock_windows();
    uintptr_t start = place_window(bytes);
    if (start && record_window((struct range){start, start + bytes}))
        next_place = start + bytes;
    else
        start = 0;
    unlock_windows();
    errno = saved;
    return (void *)start;
}

void jdi_window_release(void *start, size_t bytes)
{
    lock_windows();
    size_t index = first_above((uintptr_t)start);
    struct range *at = all_windows() + index;
    JDI_CHECK(index < windows.count && at->low == (uintptr_t)start && at->high - at->low >= bytes);
    memmove(at, at + 1, (--windows.count - index) * sizeof *at);
    if (windows.count == 0)
        jdi_vector_free(&windows);
    unlock_windows();
}

void jdi_window_unmap(void *start, size_t bytes)
{
    jdi_unmap(start, bytes);
}
