/* The heap's side of the launcher's summary. */
#include "observe/summary.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct jdi_summary *jdi_summary_join(void)
{
    /* The name may outlive the launcher and come to mean another file. */
    const char *path = secure_getenv(JDI_SUMMARY_VARIABLE);
    struct stat status;
    struct jdi_summary copy, *summary = MAP_FAILED;
    if (!path || stat(path, &status) != 0 || status.st_size != sizeof copy)
        return NULL;
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    if (read(descriptor, &copy, sizeof copy) == sizeof copy && copy.magic == JDI_SUMMARY_MAGIC)
        summary = mmap(NULL, sizeof copy, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    close(descriptor);
    if (summary == MAP_FAILED)
        return NULL;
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
