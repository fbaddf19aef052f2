/* Two coroutines whose stacks are heap objects switch back and forth, each reporting its stack with
 * jd_changed. Nothing is allocated. Native API only. */
#include "shape.h"

static void trace(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)data;
    for (size_t i = 0; i < bytes / 8; i++)
        jd_trace_slot(tracer, (void **)object + i);
}

int main(int argc, char **argv)
{
    long switches = scaled(argc, argv, 5000000);
    heap_init_within(ROOMY_MIB);
    jd_kind kind = jd_kind_traced(heap, "coroutine", NULL, trace, NULL, 0);
    void *stacks[2] = {jd_alloc(self, kind, 1024), jd_alloc(self, kind, 1024)};
    COLLECT();
    start();
    for (long i = 0; i < switches; i++, POLL())
        jd_changed(self, stacks[i % 2]);
    report();
}
