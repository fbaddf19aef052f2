/* The files that are written when a heap ends. */
#include "api/watch.h"

#include <stdlib.h>
#include <unistd.h>

#include "observe/output.h"

static bool refuse_memory(void)
{
    jdi_error("jd_heap_create: the system refused memory for the heap.");
    return false;
}

static bool open_last(struct jdi_last_file *last, const char *option, const char *path)
{
    if (!*path)
        return true;
    last->path = jdi_output_anchored(path);
    if (!last->path)
        return refuse_memory();
    last->process = getpid();
    last->file = jdi_output_open(option, last->path);
    return last->file;
}

/* The stream, for the caller to write and close; or NULL. A fork's child gets one of its own. */
static FILE *take_last(struct jdi_last_file *last, const char *option)
{
    FILE *file = last->file;
    last->file = NULL;
    if (!file || last->process == getpid())
        return file;
    fclose(file); /* writes nothing, because an ancestor owns it */
    file = jdi_output_open(option, last->path);
    if (!file)
        jdi_output_line("%s", jdi_error_text());
    return file;
}

static void close_last(struct jdi_last_file *last)
{
    if (last->file)
        fclose(last->file);
    free(last->path);
}

bool jdi_watch_open(jd_heap *heap)
{
    struct jdi_watch *watch = malloc(sizeof *watch);
    if (!watch)
        return refuse_memory();
    *watch = (struct jdi_watch){0};
    heap->options.watch = watch;
    return open_last(&watch->snapshot, "snapshot", heap->options.snapshot);
}

bool jdi_watch_finish(jd_heap *heap)
{
    struct jdi_watch *watch = jdi_watch_of(heap);
    FILE *file = take_last(&watch->snapshot, "snapshot");
    if (!file)
        return true;
    bool stopped = jdi_snapshot_from_outside(heap, file, watch->snapshot.path);
    jdi_output_close(file, "snapshot", watch->snapshot.path);
    return stopped;
}

void jdi_watch_close(struct jdi_watch *watch)
{
    if (!watch)
        return;
    close_last(&watch->snapshot);
    free(watch);
}
