/* Virtual memory. A window is reserved whole, and mapping its pages commits them. */
#include "os/memory.h"

#include <stdint.h>
#include <string.h>

#include "os/check.h"
#include "os/system.h"
#include "os/window.h"
#include "os/windows/win32.h"

#define DISCARD_STEP_BYTES (256 * JDI_KIB)

size_t jdi_page_bytes(void)
{
    return 4 * JDI_KIB; /* on all of 64-bit Windows */
}

void *jdi_map(size_t bytes)
{
    return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void jdi_unmap(void *start, size_t bytes)
{
    if (start && bytes)
        JDI_CHECK(VirtualFree(start, 0, MEM_RELEASE));
}

void *jdi_remap(void *start, size_t bytes, size_t new_bytes)
{
    (void)start, (void)bytes, (void)new_bytes;
    return NULL;
}

/* Decommitting would fault a thread that reads there meanwhile, and committing again may fail. A
 * reset page either keeps its contents or comes back zeroed, so it is zeroed first. */
bool jdi_discard_pages(void *start, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += DISCARD_STEP_BYTES) {
        char *step = (char *)start + done;
        size_t step_bytes = JDI_MIN(bytes - done, DISCARD_STEP_BYTES);
        memset(step, 0, step_bytes);
        VirtualAlloc(step, step_bytes, MEM_RESET, PAGE_READWRITE);
        VirtualUnlock(step, step_bytes); /* for unlocked pages: leave the working set */
    }
    return true;
}

void *jdi_window_claim(size_t bytes)
{
    if (bytes == 0 || bytes > SIZE_MAX - JDI_HUGE_PAGE_BYTES)
        return NULL;
    char *wide =
        VirtualAlloc(NULL, bytes + JDI_HUGE_PAGE_BYTES, MEM_RESERVE | MEM_TOP_DOWN, PAGE_NOACCESS);
    if ((uintptr_t)wide >= 4 * JDI_GIB)
        return (void *)jdi_round_up((uintptr_t)wide, JDI_HUGE_PAGE_BYTES);
    jdi_unmap(wide, bytes);
    return NULL;
}

void jdi_window_release(void *start, size_t bytes)
{
    MEMORY_BASIC_INFORMATION region;
    JDI_CHECK(VirtualQuery(start, &region, sizeof region));
    jdi_unmap(region.AllocationBase, bytes);
}

enum jdi_mapping jdi_window_map(void *start, size_t bytes)
{
    return VirtualAlloc(start, bytes, MEM_COMMIT, PAGE_READWRITE) ? JDI_MAPPED : JDI_REFUSED;
}

void jdi_window_unmap(void *start, size_t bytes)
{
    if (bytes) /* 0 would mean the whole window */
        VirtualFree(start, bytes, MEM_DECOMMIT);
}

/* Large pages need a privilege here, and can never be given back one by one. */
bool jdi_has_huge_pages(void)
{
    return false;
}

void jdi_fault_huge(void *start)
{
    (void)start;
}

char *jdi_stack_floor(char *low, const char *high)
{
    (void)high;
    return low;
}

/* A stack is reserved whole, and committed from the top down to a guard page. */
char *jdi_stack_extent(char *low, char *high)
{
    char *lowest = low;
    MEMORY_BASIC_INFORMATION region;
    for (char *at = low; at < high && VirtualQuery(at, &region, sizeof region);) {
        at = (char *)region.BaseAddress + region.RegionSize;
        if (region.State != MEM_COMMIT || region.Protect & (PAGE_GUARD | PAGE_NOACCESS))
            lowest = JDI_MIN(at, high);
    }
    return lowest;
}
