/* A program that builds.py compiles with a sanitizer, against a library that has none. Its only
 * references are in locals whose address is taken, which AddressSanitizer moves off the stack. It
 * ends with a live heap, which must not count as a leak. */
#include <jackdaw.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 3, HELD = 64 };

static jd_heap *heap;
static jd_kind box;

static void trace_box(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)bytes, (void)data;
    jd_trace_slot(tracer, object);
}

static __attribute__((noinline)) void fill(jd_thread *thread, long ***held)
{
    for (long i = 0; i < HELD; i++) {
        long *number = jd_alloc(thread, JD_DATA, sizeof *number);
        *number = i;
        held[i] = jd_alloc(thread, box, sizeof number);
        *held[i] = number;
    }
}

static __attribute__((noinline)) void hold(jd_thread *thread)
{
    long **held[HELD];
    fill(thread, held);
    jd_collect(thread);
    for (int i = 0; i < 20000; i++)
        *(long *)jd_alloc(thread, JD_DATA, sizeof(long)) = -1;
    for (long i = 0; i < HELD; i++)
        if (!jd_base(thread, held[i]) || **held[i] != i) {
            fputs("an object was lost\n", stderr);
            abort();
        }
}

static void *run(void *unused)
{
    jd_thread *thread = jd_thread_attach(heap);
    for (int round = 0; round < 20; round++)
        hold(thread);
    jd_thread_detach(thread);
    return unused;
}

int main(void)
{
    static char stack[4096];
    pthread_t threads[THREADS];
    heap = jd_heap_create("workers=2");
    box = jd_kind_traced(heap, "box", NULL, trace_box, NULL, 0);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, run, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return !jd_fiber_new(jd_thread_attach(heap), stack, sizeof stack);
}
