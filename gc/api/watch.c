/* The files that are written when a heap ends. */
#include "api/watch.h"

#include <stdlib.h>

#include "observe/output.h"
#include "os/process.h"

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
    last->process = jdi_process_id();
    last->file = jdi_output_open(option, last->path);
    return last->file;
}

/* The stream, for the caller to write and close; or NULL. A fork's child gets one of its own. */
static FILE *take_last(struct jdi_last_file *last, const char *option)
{
    FILE *file = last->file;
    last->file = NULL;
    if (!file || last->process == jdi_process_id())
        return file;
    fclose(file); /* writes nothing, because an ancestor owns it */
    file = jdi_output_open(option, last->path);
    if (!file)
        jdi_warn("%s", jdi_error_text());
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
    *watch = (struct jdi_watch){.options = heap->options};
    heap->watch = watch;
    const struct jdi_options *options = &heap->options;
    jdi_profile_init(&watch->profile, heap, *options->profile ? options->profile_every : 0);
    if (watch->profile.every)
        jdi_observer_after_pauses(heap->observer, jdi_profile_after_pause, &watch->profile);
    return open_last(&watch->snapshot, "snapshot", options->snapshot) &&
           open_last(&watch->last_profile, "profile", options->profile);
}

static void finish_profile(struct jdi_watch *watch)
{
    FILE *file = take_last(&watch->last_profile, "profile");
    if (!file)
        return;
    struct jdi_profile_sites sites = {0};
    if (!jdi_profile_copy(&watch->profile, &sites) ||
        !jdi_profile_print(file, &sites, watch->profile.every))
        jdi_warn("profile: \"%.300s\" is incomplete: the system refused memory",
                 watch->last_profile.path);
    jdi_profile_sites_free(&sites);
    jdi_output_close(file, "profile", watch->last_profile.path);
}

bool jdi_watch_finish(jd_heap *heap)
{
    struct jdi_watch *watch = heap->watch;
    finish_profile(watch);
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
    close_last(&watch->last_profile);
    jdi_profile_destroy(&watch->profile);
    free(watch);
}
