/* Preloaded into a workload, this counts how often each mutex is taken and for how long it is held,
 * and prints the busiest at exit. The estimate of scaling in docs/benchmarks.md starts from it:
 *   cc -O2 -shared -fPIC -D_GNU_SOURCE bench/locks.c -o locks.so && LD_PRELOAD=./locks.so PROGRAM
 * Each hold includes one reading of the clock, so short ones are overstated. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { PLACES = 4096, SHOWN = 6 };

/* Apart from `mutex`, a record is guarded by the mutex that it describes. */
static struct record {
    pthread_mutex_t *mutex;
    const void *caller;
    uint64_t holds, held_ns, since_ns;
} records[PLACES];

typedef int mutex_fn(pthread_mutex_t *);
static mutex_fn *real_lock, *real_trylock, *real_unlock;

__attribute__((constructor)) static void find_real_calls(void)
{
    real_lock = (mutex_fn *)dlsym(RTLD_NEXT, "pthread_mutex_lock");
    real_trylock = (mutex_fn *)dlsym(RTLD_NEXT, "pthread_mutex_trylock");
    real_unlock = (mutex_fn *)dlsym(RTLD_NEXT, "pthread_mutex_unlock");
}

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static struct record *record_of(pthread_mutex_t *mutex)
{
    for (size_t i = 0; i < PLACES; i++) {
        struct record *record = &records[((uintptr_t)mutex / 8 + i) % PLACES];
        pthread_mutex_t *owner = __atomic_load_n(&record->mutex, __ATOMIC_RELAXED);
        if (owner == mutex || (!owner && __sync_bool_compare_and_swap(&record->mutex, NULL, mutex)))
            return record;
    }
    fprintf(stderr, "locks: the program has more than %d mutexes\n", PLACES);
    abort();
}

static int taken(int status, pthread_mutex_t *mutex, const void *caller)
{
    if (status == 0) {
        struct record *record = record_of(mutex);
        record->caller = caller;
        record->holds++;
        record->since_ns = now_ns();
    }
    return status;
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    return taken(real_lock(mutex), mutex, __builtin_return_address(0));
}

int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    return taken(real_trylock(mutex), mutex, __builtin_return_address(0));
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    struct record *record = record_of(mutex);
    record->held_ns += now_ns() - record->since_ns;
    return real_unlock(mutex);
}

static int longest_first(const void *a, const void *b)
{
    const struct record *x = a, *y = b;
    return (x->held_ns < y->held_ns) - (x->held_ns > y->held_ns);
}

/* addr2line names the function from the library and the offset. */
__attribute__((destructor)) static void report(void)
{
    static struct record sorted[PLACES];
    for (size_t i = 0; i < PLACES; i++)
        sorted[i] = records[i];
    qsort(sorted, PLACES, sizeof *sorted, longest_first);
    Dl_info where;
    for (size_t i = 0; i < SHOWN && dladdr(sorted[i].caller, &where); i++)
        fprintf(stderr, "holds=%ju held_ms=%.2f last_taken_in=%s offset=%#tx\n",
                (uintmax_t)sorted[i].holds, (double)sorted[i].held_ns / 1e6, where.dli_fname,
                (const char *)sorted[i].caller - (const char *)where.dli_fbase);
}
