/* Uses the inline allocation, barrier and safepoint of release 1.0, and its structures. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "require.h"

enum { ROUNDS = 30, SIZES = JD_SMALL_MAX + 64 };

static jd_heap *heap;
static atomic_bool spinning, finished;

/* Pauses can happen only if the inline jd_safepoint sees the library's request. */
static void *spin(void *unused)
{
    jd_thread *thread = jd_thread_attach(heap);
    REQUIRE(thread);
    spinning = true;
    while (!finished)
        jd_safepoint(thread);
    jd_thread_detach(thread);
    return unused;
}

static void *join(void *spinner)
{
    REQUIRE(pthread_join(*(pthread_t *)spinner, NULL) == 0);
    return NULL;
}

/* Young objects of every small size hang from an old table, which only the barrier can tell. */
static void churn(jd_thread *thread)
{
    unsigned char **table = jd_alloc(thread, JD_REFS, SIZES * sizeof *table);
    REQUIRE(table);
    for (int round = 0; round < ROUNDS; round++) {
        if (round % 10 == 0)
            jd_collect(thread);
        for (size_t bytes = 1; bytes < SIZES; bytes++) {
            for (size_t i = 0; round > 0 && i < bytes; i++)
                REQUIRE(table[bytes][i] == (unsigned char)(bytes + round - 1));
            unsigned char *object = jd_alloc(thread, JD_DATA, bytes);
            REQUIRE(object && jd_base(thread, object + bytes - 1) == object);
            REQUIRE(jd_size(thread, object) >= bytes);
            memset(object, (unsigned char)(bytes + round), bytes);
            jd_store(thread, &table[bytes], object);
        }
    }
}

static void tagged_words_keep_objects(jd_thread *thread)
{
    jd_tags tags = jd_low_tags(2, 1 << 3);
    jd_kind kind = jd_kind_tagged(heap, "tagged", &tags, 0);
    REQUIRE(kind != JD_NO_KIND);
    uintptr_t *words = jd_alloc(thread, kind, SIZES * sizeof *words);
    jd_weak **weaks = jd_alloc(thread, JD_REFS, SIZES * sizeof *weaks);
    REQUIRE(words && weaks);
    for (size_t i = 0; i < SIZES; i++) {
        void *object = jd_alloc(thread, JD_DATA, 16);
        jd_store_word(thread, &words[i], (uintptr_t)object | 3);
        jd_store(thread, &weaks[i], jd_weak_new(thread, object));
    }
    jd_collect(thread);
    for (size_t i = 0; i < SIZES; i++)
        REQUIRE((uintptr_t)jd_weak_get(thread, weaks[i]) == words[i] - 3);
}

/* A library with a longer jd_stats must write no more than this release has. */
static void statistics_fit(void)
{
    jd_stats stats[2] = {{0}, {.elapsed_ns = 12345}};
    jd_heap_stats(heap, stats, sizeof *stats);
    REQUIRE(stats[0].cycles >= 4 && stats[0].pauses > stats[0].cycles);
    REQUIRE(stats[0].max_heap_bytes == 64 << 20 && stats[1].elapsed_ns == 12345);
}

int main(void)
{
    heap = jd_heap_create("workers=2,max-heap=64M,verify");
    REQUIRE(heap);
    pthread_t spinner;
    REQUIRE(pthread_create(&spinner, NULL, spin, NULL) == 0);
    while (!spinning)
        sched_yield();
    jd_thread *thread = jd_thread_attach(heap);
    REQUIRE(thread);

    churn(thread);
    tagged_words_keep_objects(thread);
    statistics_fit();

    finished = true;
    jd_blocking(thread, join, &spinner);
    jd_thread_detach(thread);
    jd_heap_destroy(heap);
    return 0;
}
