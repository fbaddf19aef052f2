/* A thread for each of 1,000 connections. One at a time wakes and serves a small request. Nothing
 * stays live. */
#include "shape.h"

enum { THREADS = 1000 };

static sem_t turns[THREADS], done;
static long left;

static void *work(void *turn)
{
    thread_enter();
    sem_post(&done);
    for (;;) {
        BLOCKING(await, turn);
        for (int i = 0; i < 50; i++) {
            char *object =
                i % 2 ? ALLOC_ATOMIC(8 + random_word() % 240) : ALLOC(8 + random_word() % 240);
            CHECK(object);
            object[0] = 1;
        }
        sem_post(--left ? &turns[random_word() % THREADS] : &done);
    }
}

int main(int argc, char **argv)
{
    left = scaled(argc, argv, 20000);
    heap_init_within(ROOMY_MIB);
    sem_init(&done, 0, 0);
    for (long i = 0; i < THREADS; i++) {
        pthread_t id;
        sem_init(&turns[i], 0, 0);
        CHECK(pthread_create(&id, NULL, work, &turns[i]) == 0);
        BLOCKING(await, &done);
    }
    start();
    sem_post(&turns[0]);
    BLOCKING(await, &done);
    report();
}
