/* pipeline [DOCUMENTS]: one thread parses documents of mixed sizes and hands them over a bounded
 * queue. Another reads them, drops most, and files a part of the rest in an archive, where they
 * replace others at random. The steps of both threads are timed, with their waits. */
#include "text.h"

#include <errno.h>
#include <semaphore.h>

enum { QUEUE_BATCHES = 32, BATCH = 64, PASSES = 4, FILED_ONE_IN = 3 };

typedef struct field {
    struct field *next;
    text *name, *value;
} field;

typedef struct document {
    field *fields;
    long long id, length;
} document;

/* It lies on the main thread's stack, which keeps `slots` alive. A batch stays in its slot while
 * a thread works on it, as the compiler may index it from an address outside the object. */
typedef struct queue {
    document ***slots;
    sem_t filled, vacant;
    size_t batches;
    float *parser_us;
} queue;

static void *wait_for(void *semaphore)
{
    while (sem_wait(semaphore) != 0)
        CHECK(errno == EINTR);
    return NULL;
}

static void acquire(sem_t *semaphore)
{
    if (sem_trywait(semaphore) != 0)
        BLOCKING(wait_for, semaphore);
}

static field *new_field(field *next, text *name, text *value)
{
    field *f = ALLOC(sizeof *f);
    CHECK(f);
    *f = (field){next, name, value};
    return f;
}

static document *new_document(field *fields, long long id, long long length)
{
    document *d = ALLOC(sizeof *d);
    CHECK(d);
    *d = (document){fields, id, length};
    return d;
}

static document *parse(long long id, uint64_t *seed)
{
    field *fields = NULL;
    long long length = 0;
    for (size_t i = mixed_length(seed, 3, 5); i > 0; i--) {
        text *name = new_text(4 + i % 16, id), *value = new_text(mixed_length(seed, 24, 12), id);
        fields = new_field(fields, name, value);
        length += name->length + value->length;
    }
    return new_document(fields, id, length);
}

static long long checked_document(const document *d)
{
    long long length = 0;
    for (const field *f = d->fields; f; f = f->next)
        length += checked_length(f->name, d->id) + checked_length(f->value, d->id);
    CHECK(length == d->length);
    return length;
}

/* A new document that shares the strings of about three fields in four. */
static document *abridge(const document *d, uint64_t *seed)
{
    field *fields = NULL;
    long long length = 0;
    for (const field *f = d->fields; f; f = f->next)
        if (next_random(seed) % 4 != 0) {
            fields = new_field(fields, f->name, f->value);
            length += f->name->length + f->value->length;
        }
    return new_document(fields, d->id, length);
}

static void *run_parser(void *argument)
{
    queue *q = argument;
    uint64_t seed = 2;
    thread_enter();
    int64_t last = now_ns();
    for (size_t i = 0; i < q->batches; i++) {
        document **batch = ALLOC(BATCH * sizeof *batch);
        CHECK(batch);
        acquire(&q->vacant);
        STORE(&q->slots[i % QUEUE_BATCHES], batch);
        for (int j = 0; j < BATCH; j++)
            STORE(&batch[j], parse(i * BATCH + j, &seed));
        CHECK(sem_post(&q->filled) == 0);
        q->parser_us[i] = lap_us(&last);
    }
    thread_leave();
    return NULL;
}

int main(int argc, char **argv)
{
    size_t n = number_argument(argc, argv, 1, 100000, BATCH), steps = n * PASSES / BATCH;
    uint64_t seed = 1;
    long long checksum = 0;
    heap_init();
    float *us = new_samples(2 * steps);
    document **archive = ALLOC(n * sizeof *archive);
    queue q = {.batches = steps, .parser_us = us + steps};
    CHECK(archive && (q.slots = ALLOC(QUEUE_BATCHES * sizeof *q.slots)));
    CHECK(sem_init(&q.filled, 0, 0) == 0 && sem_init(&q.vacant, 0, QUEUE_BATCHES) == 0);
    for (size_t i = 0; i < n; i++)
        STORE(&archive[i], abridge(parse(i, &seed), &seed));

    pthread_t parser;
    int64_t start = now_ns(), last = start;
    CHECK(pthread_create(&parser, NULL, run_parser, &q) == 0);
    for (size_t i = 0; i < steps; i++) {
        acquire(&q.filled);
        document **batch = q.slots[i % QUEUE_BATCHES];
        for (int j = 0; j < BATCH; j++) {
            CHECK(batch[j]->id == (long long)(i * BATCH + j));
            checksum += checked_document(batch[j]);
            if (next_random(&seed) % FILED_ONE_IN == 0) {
                size_t k = next_random(&seed) % n;
                STORE(&archive[k], abridge(batch[j], &seed));
            }
        }
        STORE(&q.slots[i % QUEUE_BATCHES], NULL);
        CHECK(sem_post(&q.vacant) == 0);
        us[i] = lap_us(&last);
    }
    BLOCKING(join_thread, &parser);

    for (size_t i = 0; i < n; i++) {
        checksum += checked_document(archive[i]) + archive[i]->id;
        POLL();
    }
    printf("workload=pipeline documents=%zu checksum=%lld wall_ms=%.1f", n, checksum,
           (last - start) / 1e6);
    print_latency(us, 2 * steps);
}
