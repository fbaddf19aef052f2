/* A user's program: a list survives a collection, and the garbage around it does not. */
#include <jackdaw/workers.h>
#include <stdio.h>

enum { LENGTH = 100000, GARBAGE_BYTES = 1000 };

int main(void)
{
    jd_heap *heap = jd_heap_create("max-heap=32M");
    jd_thread *thread = heap ? jd_thread_attach(heap) : NULL;
    void **list = NULL;
    for (int i = 0; i < LENGTH; i++) {
        void **node = thread && jd_alloc(thread, JD_DATA, GARBAGE_BYTES)
                          ? jd_alloc(thread, JD_REFS, sizeof *node)
                          : NULL;
        if (!node) {
            fprintf(stderr, "%s\n", jd_last_error());
            return 1;
        }
        jd_store(thread, node, list);
        list = node;
    }
    jd_collect(thread);

    int length = 0;
    for (; list; list = *list)
        length++;
    printf("Jackdaw %s kept %d of %d nodes\n", jd_version(), length, LENGTH);
    return length != LENGTH;
}
