/* The heap's side of the launcher's summary. */
#include "observe/summary.h"

#include <string.h>

#include "os/file.h"
#include "os/memory.h"
#include "os/process.h"

struct jdi_summary *jdi_summary_join(void)
{
    /* The name may outlive the launcher and come to mean another file. */
    const char *path = jdi_getenv(JDI_SUMMARY_VARIABLE);
    struct jdi_summary *summary = path ? jdi_file_share(path, sizeof *summary) : NULL;
    if (!summary || AO_load(&summary->magic) != JDI_SUMMARY_MAGIC) {
        jdi_unmap(summary, sizeof *summary);
        return NULL;
    }
    AO_fetch_and_add1(&summary->heaps);
    return summary;
}

void jdi_summary_mode(struct jdi_summary *summary, const char *mode)
{
    static const char *const names[] = JDI_SUMMARY_MODES;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(mode, names[i]) == 0)
            AO_store(&summary->modes[i], 1);
}
