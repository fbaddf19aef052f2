/* The embedding guide's array, with a trace function, holds twenty million objects. Native API
 * only. */
#include "shape.h"

struct array {
    _Atomic size_t used;
    void *items[];
};

static void trace(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)bytes, (void)data;
    struct array *array = object;
    for (size_t i = 0, used = array->used; i < used; i++)
        jd_trace_slot(tracer, &array->items[i]);
}

int main(int argc, char **argv)
{
    long count = scaled(argc, argv, 20000000);
    heap_init_within(ROOMY_MIB);
    jd_kind kind = jd_kind_traced(heap, "array", NULL, trace, NULL, 0);
    struct array *array = jd_alloc(self, kind, sizeof *array + count * 8);
    CHECK(array);
    for (long i = 0; i < count; i++) {
        STORE(&array->items[i], ALLOC(16));
        array->used = i + 1;
    }
    start();
    for (long i = 0, end = cycles() + 3; i % 4096 || cycles() < end; i++) {
        STORE(&array->items[i % count], ALLOC(16));
        if (i % 256 == 0)
            tick();
    }
    KEEP(array);
    report();
}
