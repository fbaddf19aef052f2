/* The C call stack, and what its addresses mean. All three may take the dynamic loader's lock, so
 * their caller must not be one that a pause waits for. */
#ifndef JDI_CALLERS_H
#define JDI_CALLERS_H

#include <stddef.h>
#include <stdint.h>

enum { JDI_CALLERS_MAX = 128 };

/* Return addresses, innermost first. None without glibc. */
size_t jdi_callers(uintptr_t addresses[JDI_CALLERS_MAX]);

/* The exported function that holds `address`, or NULL. */
const char *jdi_function_at(uintptr_t address);

struct jdi_code_range {
    uintptr_t start, end;
    uint64_t offset; /* of `start` in the file */
    const char *path;
};

/* Each mapping of code, the program's own first. */
typedef void jdi_code_range_fn(const struct jdi_code_range *range, void *data);
void jdi_each_code_range(jdi_code_range_fn *call, void *data);

#endif
