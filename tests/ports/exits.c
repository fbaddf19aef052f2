/* Ends attached threads, and then the process, `normally` or `abruptly`, while another thread
 * pauses again and again. */
#include <jackdaw.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *end_attached(void *heap)
{
    return jd_thread_attach(heap);
}

/* Threads that end together, each with a pause waiting for it or it for a pause. */
static void end_threads(jd_heap *heap)
{
    pthread_t threads[8];
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        if (pthread_create(&threads[i], NULL, end_attached, heap) != 0)
            abort();
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        pthread_join(threads[i], NULL);
}

static void *collect_for_ever(void *heap)
{
    jd_thread *thread = jd_thread_attach(heap);
    while (thread && jd_alloc(thread, JD_DATA, 64))
        jd_collect(thread);
    abort();
}

int main(int count, char **arguments)
{
    jd_heap *heap = jd_heap_create("workers=2");
    pthread_t collector;
    if (count != 2 || !heap || pthread_create(&collector, NULL, collect_for_ever, heap) != 0)
        return EXIT_FAILURE;
    for (jd_stats stats = {0}; stats.cycles < 3; sched_yield())
        jd_heap_stats(heap, &stats, sizeof stats);
    for (int round = 0; round < 20; round++)
        end_threads(heap);
    if (strcmp(arguments[1], "abruptly") == 0)
        _exit(EXIT_SUCCESS);
    return EXIT_SUCCESS;
}
