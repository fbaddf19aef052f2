/* The trace buffer and its text. A producer claims a position, fills the slot and marks it filled;
 * the writer takes filled slots in order. Neither waits for the other. */
#include "observe/trace.h"

#include <inttypes.h>

#include "observe/output.h"
#include "os/check.h"
#include "os/process.h"
#include "os/sync.h"

enum { CYCLE_TRACK = 1 << 22 }; /* the kernel's thread numbers are all lower */

static const struct {
    const char *name, *values[3];
} types[] = {
    [JDI_PARKING] = {"park workers", {0}},
    [JDI_STOPPING] = {"stop threads", {0}},
    [JDI_ROOTS] = {"roots", {0}},
    [JDI_YOUNG_TRACE] = {"trace young", {0}},
    [JDI_TERMINATING] = {"finish marking", {0}},
    [JDI_VERIFYING] = {"verify", {0}},
    [JDI_YOUNG_SWEEP] = {"sweep young", {0}},
    [JDI_MARKING] = {"mark", {"slices"}},
    [JDI_CLEARING] = {"clear weak", {0}},
    [JDI_SWEEPING] = {"sweep", {"blocks"}},
    [JDI_RETURNING] = {"return memory", {"bytes"}},
    [JDI_ASSISTING] = {"assist", {0}},
    [JDI_SLEEPING] = {"sleep", {0}},
    [JDI_STEALING] = {"steal", {"entries"}},
    [JDI_TRACE_PAUSE] = {"pause", {"allocated_bytes", "promoted_bytes", "threads"}},
    [JDI_TRACE_CYCLE] = {"cycle", {"number", "before_bytes", "live_bytes"}},
    [JDI_TRACE_CYCLE_MARK] = {"marking", {0}},
    [JDI_TRACE_CYCLE_SWEEP] = {"sweeping", {0}},
    [JDI_TRACE_STALL] = {"stall", {0}},
    [JDI_TRACE_SIZES] = {"heap", {"used_bytes", "old_bytes", "goal_bytes"}},
};

size_t jdi_trace_backlog(const struct jdi_trace *trace)
{
    AO_t written = AO_load_acquire(&trace->written); /* first, so that it is the smaller */
    return AO_load(&trace->claimed) - written;
}

void jdi_trace_add(struct jdi_trace *trace, struct jdi_trace_event event)
{
    event.thread = jdi_thread_id();
    AO_t position;
    do {
        position = AO_load(&trace->claimed);
        /* Acquire: pairs with the release in drain, which has then finished with the slot. */
        if (position >= AO_load_acquire(&trace->written) + JDI_TRACE_EVENTS) {
            AO_fetch_and_add1(&trace->dropped);
            return;
        }
    } while (!AO_compare_and_swap(&trace->claimed, position, position + 1));
    struct jdi_trace_slot *slot = &trace->slots[position % JDI_TRACE_EVENTS];
    JDI_DELICATE();
    slot->event = event;
    AO_store_release(&slot->filled, position + 1); /* pairs with the acquire in drain */
}

static void write_name(FILE *file, const char *what, int process, int thread, const char *name)
{
    fprintf(file, "{\"name\":\"%s\",\"ph\":\"M\",\"pid\":%d,\"tid\":%d,\"args\":{\"name\":", what,
            process, thread);
    jdi_json_string(file, name);
    fputs("}}", file);
}

static void write_event(FILE *file, int process, const struct jdi_trace_event *event,
                        uint64_t origin_ns)
{
    unsigned type = event->type;
    fputs(",\n", file);
    if (type == JDI_TRACE_THREAD) {
        write_name(file, "thread_name", process, event->thread, event->name);
        return;
    }
    uint64_t start = JDI_MAX(event->start_ns, origin_ns) - origin_ns;
    uint64_t length = JDI_MAX(event->end_ns, origin_ns + start) - origin_ns - start;
    bool of_cycle = type >= JDI_TRACE_CYCLE && type <= JDI_TRACE_CYCLE_SWEEP;
    fprintf(file, "{\"name\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":%" PRIu64 ".%03" PRIu64,
            types[type].name, process, of_cycle ? CYCLE_TRACK : event->thread, start / 1000,
            start % 1000);
    if (type == JDI_TRACE_SIZES)
        fputs(",\"ph\":\"C\",\"args\":{", file);
    else if (type == JDI_STEALING)
        fputs(",\"ph\":\"i\",\"s\":\"t\",\"args\":{", file);
    else
        fprintf(file, ",\"ph\":\"X\",\"dur\":%" PRIu64 ".%03" PRIu64 ",\"args\":{", length / 1000,
                length % 1000);
    for (int i = 0; i < 3 && types[type].values[i]; i++)
        fprintf(file, "%s\"%s\":%" PRIu64, i ? "," : "", types[type].values[i], event->values[i]);
    if (event->cause) {
        fputs(types[type].values[0] ? ",\"cause\":" : "\"cause\":", file);
        jdi_json_string(file, event->cause);
    }
    fputs("}}", file);
}

/* A slot that is still being filled ends the drain, unless it is the last one, which drops it. */
static void drain(struct jdi_trace *trace, FILE *file, uint64_t origin_ns, bool last)
{
    int process = jdi_process_id();
    bool in_order = true;
    for (AO_t at = AO_load(&trace->written), end = AO_load(&trace->claimed); at < end; at++) {
        const struct jdi_trace_slot *slot = &trace->slots[at % JDI_TRACE_EVENTS];
        if (AO_load_acquire(&slot->filled) == at + 1) {
            write_event(file, process, &slot->event, origin_ns);
        } else if (last) {
            AO_fetch_and_add1(&trace->dropped);
            in_order = false; /* its slot must not be handed out again */
        } else {
            return;
        }
        if (in_order)
            AO_store_release(&trace->written, at + 1);
    }
}

void jdi_trace_begin(FILE *file)
{
    fputs("{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n", file);
    write_name(file, "process_name", jdi_process_id(), jdi_process_id(), jdi_process_name());
    fputs(",\n", file);
    write_name(file, "thread_name", jdi_process_id(), CYCLE_TRACK, "major cycles");
}

void jdi_trace_write(struct jdi_trace *trace, FILE *file, uint64_t origin_ns)
{
    drain(trace, file, origin_ns, false);
    fflush(file);
}

void jdi_trace_end(struct jdi_trace *trace, FILE *file, uint64_t origin_ns)
{
    drain(trace, file, origin_ns, true);
    fprintf(file, "\n],\"otherData\":{\"dropped_events\":%zu}}\n", AO_load(&trace->dropped));
}

void jdi_trace_reset(struct jdi_trace *trace)
{
    AO_store(&trace->written, AO_load(&trace->claimed));
    AO_store(&trace->dropped, 0);
}
