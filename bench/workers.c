/* The worker subsystem alone: jobs per second, wake-up and parking latency, and stealing on an
 * unbalanced graph.
 *
 *   workers [WORKERS]    (1 to 255; 2 by default) */
#include <jackdaw/workers.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    BATCH = 1000,
    BATCHES = 1000,
    SAMPLES = 1000,
    IDLE_NS = 200000, /* ample for a worker to fall asleep, or to get to work */
    SPINE = 4000,
    NODE_ROUNDS = 8, /* of hashing: about the cost of scanning a small object that is in cache */
};

struct tally {
    uint64_t nodes, checksum;
};

static struct tally total;
static double samples_us[SAMPLES];

static void require(bool condition, const char *why)
{
    if (condition)
        return;
    fprintf(stderr, "workers: %s\n", why);
    exit(EXIT_FAILURE);
}

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void idle(void)
{
    nanosleep(&(struct timespec){.tv_nsec = IDLE_NS}, NULL);
}

static int by_value(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void print_samples(const char *name)
{
    qsort(samples_us, SAMPLES, sizeof *samples_us, by_value);
    printf(" %s_p50_us=%.1f %s_p99_us=%.1f", name, samples_us[SAMPLES / 2], name,
           samples_us[SAMPLES - 1 - SAMPLES / 100]);
}

static uint64_t hash(uint64_t value)
{
    for (int i = 0; i < NODE_ROUNDS; i++)
        value = (value ^ value >> 29) * 0x9e3779b97f4a7c15u + 1;
    return value;
}

static void push(jd_gray *gray, uintptr_t entry)
{
    require(jd_gray_push(gray, entry), "no memory for the gray stack");
}

/* The graph is one long spine, from which hang bushes of very unequal size. An odd entry is the
 * spine's remaining length; an even one is the size of a bush, which splits about 1 to 7. */
static void drain(jd_worker *worker, jd_gray *gray, size_t limit)
{
    struct tally *tally = jd_worker_data(worker);
    for (uintptr_t entry; limit > 0 && jd_gray_pop(gray, &entry); limit--) {
        uintptr_t size = entry / 2;
        uint64_t noise = hash(entry);
        tally->nodes++;
        tally->checksum += noise;
        if (size < 2)
            continue;
        if (entry % 2) {
            push(gray, entry - 2);
            push(gray, (uintptr_t)2 << (noise >> 60));
        } else {
            push(gray, 2 * (size - size / 8 - 1));
            push(gray, 2 * (size / 8 + 1));
        }
    }
}

static void add_tally(jd_worker *worker)
{
    struct tally *tally = jd_worker_data(worker);
    total.nodes += tally->nodes;
    total.checksum += tally->checksum;
}

static jd_pool *new_pool(unsigned workers)
{
    jd_pool_config config = {
        .workers = workers, .drain = drain, .data_bytes = sizeof total, .reset = add_tally};
    jd_pool *pool = jd_pool_create(&config, sizeof config);
    require(pool, jd_last_error());
    return pool;
}

static int do_nothing(jd_job *job, jd_worker *worker)
{
    (void)job, (void)worker;
    return JD_JOB_DONE;
}

static void measure_jobs(jd_pool *pool)
{
    static jd_job jobs[BATCH];
    for (size_t i = 0; i < BATCH; i++)
        jobs[i].run = do_nothing;
    double start = now_us();
    for (int i = 0; i < BATCHES; i++) {
        jd_pool_enqueue(pool, jobs, BATCH);
        jd_pool_join(pool);
    }
    printf(" jobs_per_s=%.0f", 1e6 * BATCH * BATCHES / (now_us() - start));
}

static int end_sample(jd_job *job, jd_worker *worker)
{
    (void)worker;
    *(double *)job->data = now_us() - *(double *)job->data;
    return JD_JOB_DONE;
}

/* From queueing a job in a sleeping pool to its first instruction. */
static void measure_waking(jd_pool *pool)
{
    for (size_t i = 0; i < SAMPLES; i++) {
        jd_job job = {.run = end_sample, .data = &samples_us[i]};
        idle();
        samples_us[i] = now_us();
        jd_pool_enqueue(pool, &job, 1);
        jd_pool_join(pool);
    }
    print_samples("wake");
}

/* How long jd_pool_park takes while the workers drain a bush that is too large to finish. */
static void measure_parking(jd_pool *pool)
{
    require(jd_pool_push(pool, &(uintptr_t){(uintptr_t)1 << 50}, 1) == 0, jd_last_error());
    for (size_t i = 0; i < SAMPLES; i++) {
        idle();
        double start = now_us();
        jd_pool_park(pool);
        samples_us[i] = now_us() - start;
        jd_pool_unpark(pool);
    }
    print_samples("park");
}

/* Traces the graph from its one root. Returns the milliseconds, and leaves the result in `total`.
 */
static double trace(unsigned workers, uint64_t *stolen)
{
    jd_pool *pool = new_pool(workers);
    double start = now_us();
    require(jd_pool_push(pool, &(uintptr_t){2 * SPINE + 1}, 1) == 0, jd_last_error());
    jd_pool_join(pool);
    double ms = (now_us() - start) / 1e3;
    jd_worker_stats stats;
    for (unsigned i = 0; jd_pool_stats(pool, i, &stats, sizeof stats) == 0; i++)
        *stolen += stats.stolen;
    total = (struct tally){0};
    jd_pool_destroy(pool);
    return ms;
}

static void measure_stealing(unsigned workers)
{
    uint64_t stolen = 0;
    double alone_ms = trace(1, &stolen);
    struct tally alone = total;
    double ms = trace(workers, &stolen);
    require(total.nodes == alone.nodes && total.checksum == alone.checksum,
            "the workers traced another graph than one worker did");
    printf(" nodes=%llu stolen=%llu alone_ms=%.1f steal_ms=%.1f speedup=%.2f checksum=%llu",
           (unsigned long long)total.nodes, (unsigned long long)stolen, alone_ms, ms, alone_ms / ms,
           (unsigned long long)total.checksum);
}

int main(int argc, char **argv)
{
    char *end = "";
    long workers = argc > 1 ? strtol(argv[1], &end, 10) : 2;
    require(argc <= 2 && !*end && workers >= 1 && workers <= 255,
            "the one argument is the number of workers, from 1 to 255");
    double start = now_us();
    printf("workload=workers workers=%ld", workers);
    jd_pool *pool = new_pool((unsigned)workers);
    measure_jobs(pool);
    measure_waking(pool);
    measure_parking(pool);
    jd_pool_destroy(pool);
    measure_stealing((unsigned)workers);
    printf(" wall_ms=%.1f\n", (now_us() - start) / 1e3);
    return EXIT_SUCCESS;
}
