/* The stack by glibc's unwinder, and the code by its loader. Elsewhere both are unknown. */
#include "os/callers.h"

#ifdef __GLIBC__

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <unistd.h>

#include "os/file.h"
#include "os/memory.h"

size_t jdi_callers(uintptr_t addresses[JDI_CALLERS_MAX])
{
    void *found[JDI_CALLERS_MAX];
    size_t count = (size_t)backtrace(found, JDI_CALLERS_MAX);
    for (size_t i = 0; i < count; i++)
        addresses[i] = (uintptr_t)found[i];
    return count;
}

const char *jdi_function_at(uintptr_t address)
{
    Dl_info info;
    return dladdr((void *)address, &info) ? info.dli_sname : NULL;
}

struct listing {
    jdi_code_range_fn *call;
    void *data;
    char program[JDI_PATH_BYTES];
};

static int list_module(struct dl_phdr_info *module, size_t bytes, void *argument)
{
    (void)bytes;
    const struct listing *listing = argument;
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        uintptr_t start = module->dlpi_addr + segment->p_vaddr, in_page = start % jdi_page_bytes();
        struct jdi_code_range range = {start - in_page, start + segment->p_memsz,
                                       segment->p_offset - in_page,
                                       *module->dlpi_name ? module->dlpi_name : listing->program};
        listing->call(&range, listing->data);
    }
    return 0;
}

void jdi_each_code_range(jdi_code_range_fn *call, void *data)
{
    struct listing listing = {call, data, ""};
    if (readlink("/proc/self/exe", listing.program, sizeof listing.program - 1) < 0)
        listing.program[0] = '\0';
    dl_iterate_phdr(list_module, &listing);
}

#else

size_t jdi_callers(uintptr_t addresses[JDI_CALLERS_MAX])
{
    (void)addresses;
    return 0;
}

const char *jdi_function_at(uintptr_t address)
{
    (void)address;
    return NULL;
}

void jdi_each_code_range(jdi_code_range_fn *call, void *data)
{
    (void)call, (void)data;
}

#endif
