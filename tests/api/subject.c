/* subject SCENE [ARGUMENT]: a program whose log, trace, statistics and snapshots files.py reads.
 * Its options come from JACKDAW_OPTIONS. Unless a scene says so, the heap is never destroyed. */
#include <jackdaw.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static jd_heap *heap;
static jd_thread *self;
static const char *argument;
static void *roots[4];
static sem_t attached;

static void require(bool condition)
{
    if (!condition) {
        fprintf(stderr, "subject: %s\n", jd_last_error());
        _exit(3);
    }
}

static void trace_first(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)bytes, (void)data;
    jd_trace(tracer, __atomic_load_n((void **)object, __ATOMIC_RELAXED));
}

static void *named(const char *name, size_t bytes)
{
    void *object = jd_alloc(self, jd_kind_bitmap(heap, name, 1, 1), bytes);
    require(object);
    return object;
}

static __attribute__((noinline)) void build_graph(void)
{
    void **table = roots[0] = named("table", 8000), **box;
    jd_kind link = jd_kind_bitmap(heap, "link", 1, 2);
    for (int i = 0; i < 1000; i++) {
        void **cell = jd_alloc(self, link, 32);
        *cell = table[7];
        jd_store(self, &table[7], cell);
    }
    jd_store(self, &table[0], table);
    jd_store(self, &table[999], named("q\"b\\n\n\x01 \xc3\xa9 \xff", 16));
    box = jd_alloc(self, jd_kind_traced(heap, "box", NULL, trace_first, NULL, 0), 16);
    jd_store(self, box, named("boxed", 48));
    jd_handle_new(self, box);
    jd_store(self, &table[1], jd_weak_new(self, box));
    jd_store(self, &table[2], jd_weak_new(self, named("weakly held", 16)));
    jd_store(self, &table[3], jd_ephemeron_new(self, box, named("value", 16)));
    jd_store(self, &table[4], jd_ephemeron_new(self, named("dead key", 16), named("orphan", 16)));
    named("garbage", 16);
}

static __attribute__((noinline, no_sanitize("address"))) void wipe_stack(void)
{
    char below[16384];
    explicit_bzero(below, sizeof below);
}

static void work(void)
{
    for (int cycle = 0; cycle < 3; cycle++) {
        for (int i = 0; i < 100000; i++) {
            void **cell = jd_alloc(self, JD_REFS, 32);
            *cell = i ? roots[1] : NULL;
            roots[1] = cell;
        }
        jd_collect(self);
    }
    roots[1] = NULL;
}

static void print_stats(void)
{
    work();
    jd_stats stats;
    jd_heap_stats(heap, &stats, sizeof stats);
    printf("%llu %llu %llu\n", (unsigned long long)stats.cycles, (unsigned long long)stats.pauses,
           (unsigned long long)stats.live_bytes);
}

static void write_snapshot(void)
{
    void *volatile local = named("local", 16);
    require(jd_snapshot_write(self, argument) == 0 && local);
}

static void destroy(void)
{
    jd_thread_detach(self);
    jd_heap_destroy(heap);
}

static void *exit_now(void *unused)
{
    (void)unused;
    exit(0);
}

static void exit_blocked(void)
{
    jd_blocking(self, exit_now, NULL);
}

static void exit_detached(void)
{
    jd_thread_detach(self);
    require(chdir("/") == 0);
}

static void *allocate_for_ever(void *unused)
{
    jd_thread *thread = jd_thread_attach(heap);
    sem_post(&attached);
    while (jd_alloc(thread, JD_DATA, 64))
        continue;
    return unused;
}

static void *never_stop(void *unused)
{
    jd_thread_attach(heap);
    sem_post(&attached);
    pause();
    return unused;
}

static void *await_attached(void *unused)
{
    sem_wait(&attached);
    return unused;
}

static void beside(void *(*run)(void *))
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, run, NULL) == 0 && pthread_detach(thread) == 0);
    jd_blocking(self, await_attached, NULL);
}

static void exit_beside_busy(void)
{
    beside(allocate_for_ever);
}

static void exit_beside_stuck(void)
{
    beside(never_stop);
}

static void *collect(void *unused)
{
    jd_thread *thread = jd_thread_attach(heap);
    sem_post(&attached);
    jd_collect(thread);
    return unused;
}

/* The main thread reaches no safepoint after the pause has begun. */
static void exit_during_stuck_pause(void)
{
    pthread_t thread;
    beside(never_stop);
    require(pthread_create(&thread, NULL, collect, NULL) == 0 && pthread_detach(thread) == 0);
    sem_wait(&attached);
    usleep(200000);
}

static void fork_child(void)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        roots[2] = named("child's own", 16);
        argument ? write_snapshot() : work();
        return;
    }
    require(waitpid(child, &status, 0) == child && status == 0);
    printf("%d\n", child);
}

static void open_second_heap(void)
{
    require(jd_heap_create("max-heap=1M"));
    printf("%d\n", getpid());
}

static void *await_pause_in_file(void *unused)
{
    for (bool found = false; !found; usleep(10000)) {
        FILE *file = fopen(argument, "r");
        for (char line[512]; fgets(line, sizeof line, file);)
            found |= strstr(line, "\"pause\"") != NULL;
        fclose(file);
    }
    return unused;
}

/* It ends as if killed, once the trace in the named file shows a pause. */
static void die_when_idle(void)
{
    roots[2] = jd_alloc(self, JD_DATA, 32 << 20);
    jd_collect(self);
    jd_blocking(self, await_pause_in_file, NULL);
    _exit(0);
}

static const struct {
    const char *name;
    void (*run)(void);
} scenes[] = {
    {"work", print_stats},        {"snapshot", write_snapshot},
    {"destroy", destroy},         {"blocked", exit_blocked},
    {"detached", exit_detached},  {"busy", exit_beside_busy},
    {"stuck", exit_beside_stuck}, {"stuck-pause", exit_during_stuck_pause},
    {"fork", fork_child},         {"two-heaps", open_second_heap},
    {"idle", die_when_idle},
};

int main(int count, char **arguments)
{
    argument = count > 2 ? arguments[2] : NULL;
    sem_init(&attached, 0, 0);
    pthread_setname_np(pthread_self(), "m\"a\\i\nn\xff");
    require((heap = jd_heap_create("max-heap=256M")) && (self = jd_thread_attach(heap)));
    jd_root_add(heap, roots, sizeof roots);
    build_graph();
    wipe_stack();
    for (size_t i = 0; count > 1 && i < sizeof scenes / sizeof *scenes; i++)
        if (strcmp(arguments[1], scenes[i].name) == 0) {
            scenes[i].run();
            wipe_stack();
            return 0;
        }
    fputs("subject: name a scene\n", stderr);
    return 2;
}
