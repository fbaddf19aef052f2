/* drawn NAME=NUMBER...: the program that `./dev cliffs` draws at random. Each thread fills a table
 * with items, and then makes more items in batches. Some replace those in the table; the rest die
 * at once. It checks its data on the way and at the end. A parameter that is left out is 0. */
#include "items.h"

#include <sched.h>
#include <stdatomic.h>

enum victim { OLDEST, ANY, POPULAR };
enum { BATCH_BYTES = 32 << 10, FRAME_BYTES = 256, MOST_LINKS = 1 << 18, MOST_THREADS = 4096 };

/* The parameters. Shares are in percent. */
static long seed;
static long batches, ms;  /* the work: so many batches in all, or as many as fit into this time */
static long threads;      /* that work */
static long idle;         /* threads that allocate a little, and then stay blocked */
static struct recipe mix; /* least, most, data and filled */
static long item_bytes;   /* at most, for all cells of an item */
static long chained;      /* whether an item is a list, not a tree */
static long slots;        /* in each thread's table */
static long rooted;       /* whether the tables are root ranges, not objects */
static long kept;         /* share of the new items that go into the table */
static long victim;       /* which item they replace: an enum victim */
static long swaps;        /* of two slots, for each new item */
static long notes;        /* new cells stored into items of the table, for each new item */
static long phase_mib;    /* after so much of new items, cells change to another single size */
static long dropped;      /* share of the table that dies when a phase ends */
static long roots_mib;    /* a root range of numbers */
static long stack_kib;    /* of frames that each hold a cell, below each thread's work */
static long finalized;    /* share of the items that have a finalizer */
static long weak;         /* share of the items that have a weak link */
static long freed;        /* share of the dead items that are freed, where the API can */
static long limit_mib;    /* of the heap; 0 is roomy */

#define NAMED(variable)                                                                            \
    {                                                                                              \
#variable "=", &(variable)                                                                 \
    }
static const struct {
    const char *prefix;
    long *value;
} parameters[] = {
    NAMED(seed),
    NAMED(batches),
    NAMED(ms),
    NAMED(threads),
    NAMED(idle),
    NAMED(chained),
    NAMED(slots),
    NAMED(rooted),
    NAMED(kept),
    NAMED(victim),
    NAMED(swaps),
    NAMED(notes),
    NAMED(phase_mib),
    NAMED(dropped),
    NAMED(roots_mib),
    NAMED(stack_kib),
    NAMED(finalized),
    NAMED(weak),
    NAMED(freed),
    NAMED(limit_mib),
    {"item=", &item_bytes},
    {"least=", &mix.least},
    {"most=", &mix.most},
    {"data=", &mix.data},
    {"filled=", &mix.filled},
};

/* Lives on its thread's stack, which keeps the table and the links alive. */
struct worker {
    long rank, phase, next_slot, next_link;
    uint64_t random;
    uint32_t items_made;
    struct recipe recipe;
    cell **table;
    uint32_t *item_in_slot;
    void **links; /* a ring of the latest weak links */
    uint32_t *item_of_link;
    int64_t step_began_ns;
    float worst_us;
};

static long batch_items, link_count;
static atomic_long batches_begun;
static pthread_barrier_t meeting;
static int64_t deadline_ns, ended_ns; /* written by rank 0, between meetings */
static float worst_us_of[MOST_THREADS];
static char *root_numbers;
static sem_t idler_ready, never;

static _Noreturn void refuse(const char *what, const char *why)
{
    fprintf(stderr, "drawn: %s %s\n", what, why);
    exit(2);
}

static void read_parameter(const char *word)
{
    for (size_t i = 0; i < sizeof parameters / sizeof *parameters; i++) {
        size_t length = strlen(parameters[i].prefix);
        if (strncmp(word, parameters[i].prefix, length) == 0) {
            char *end;
            *parameters[i].value = strtol(word + length, &end, 10);
            if (end == word + length || *end || *parameters[i].value < 0)
                refuse(word, "needs a whole number from 0");
            return;
        }
    }
    refuse(word, "is not NAME=NUMBER with a name that drawn.c lists");
}

static void check_parameters(void)
{
    if (threads < 1 || threads > MOST_THREADS || slots < 1)
        refuse("threads and slots", "must be at least 1, and threads at most 4096");
    if (mix.least < (long)sizeof(cell) || mix.most < mix.least || item_bytes < mix.most ||
        item_bytes >= 1 << 28 || (mix.least | mix.most | item_bytes) % 8)
        refuse("least, most and item", "must be multiples of 8, in order, from 32 to under 2^28");
    if (!batches == !ms)
        refuse("batches or ms", "must be given, and not both");
}

static void *wait_for_all(void *unused)
{
    pthread_barrier_wait(&meeting);
    return unused;
}

static void end_step(struct worker *w)
{
    float us = lap_us(&w->step_began_ns);
    if (us > w->worst_us)
        w->worst_us = us;
    RUN_FINALIZERS();
    w->step_began_ns = now_ns();
}

static void add_link(struct worker *w, cell *target)
{
    long i = w->next_link++ % link_count;
    cell *earlier = w->links[i] ? link_target(w->links[i]) : NULL;
    if (earlier)
        check_cell(earlier, w->item_of_link[i]);
    STORE(&w->links[i], new_link(target));
    w->item_of_link[i] = target->label.item;
    CHECK(link_target(w->links[i]) == target);
}

static cell *new_item(struct worker *w)
{
    uint32_t item = (w->items_made++ * threads + w->rank) & INT32_MAX;
    cell *root = (chained ? new_list : new_tree)(&w->random, &w->recipe, item, item_bytes);
    if (chance(&w->random, finalized)) {
        root->label.registered = 1;
        FINALIZE(root);
    }
    if (chance(&w->random, weak)) {
        root->label.registered = 1;
        add_link(w, root);
    }
    return root;
}

static void discard(struct worker *w, cell *root)
{
    if (chance(&w->random, freed) && !root->label.registered)
        free_item(root);
}

/* `root` may be NULL. */
static void replace(struct worker *w, long slot, cell *root)
{
    cell *old = w->table[slot];
    if (old)
        check_cell(old, w->item_in_slot[slot]);
    STORE(&w->table[slot], root);
    w->item_in_slot[slot] = root ? root->label.item : 0;
    if (old)
        discard(w, old);
}

static long victim_slot(struct worker *w)
{
    if (victim == OLDEST)
        return w->next_slot++ % slots;
    return victim == ANY ? next_random(&w->random) % slots : skewed_random(&w->random, slots);
}

static void swap_slots(struct worker *w)
{
    long i = next_random(&w->random) % slots, j = next_random(&w->random) % slots;
    cell *root = w->table[i];
    uint32_t item = w->item_in_slot[i];
    STORE(&w->table[i], w->table[j]);
    STORE(&w->table[j], root);
    w->item_in_slot[i] = w->item_in_slot[j];
    w->item_in_slot[j] = item;
}

static void add_note(struct worker *w)
{
    long slot = next_random(&w->random) % slots;
    cell *root = w->table[slot];
    if (root && !root->label.plain_data)
        STORE(&root->note, new_cell(&w->recipe, w->item_in_slot[slot], sizeof(cell), 0));
}

/* All threads get the same size for the same phase. */
static void enter_phase(struct worker *w, long phase)
{
    uint64_t random = (seed + phase) * 0x9e3779b97f4a7c15u;
    w->phase = phase;
    w->recipe.least = w->recipe.most = random_size(&random, &mix);
    for (long slot = 0; dropped && slot < slots; slot++, POLL())
        if (chance(&w->random, dropped))
            replace(w, slot, NULL);
    w->step_began_ns = now_ns(); /* that loop is no stall */
}

static void run_batch(struct worker *w, long batch)
{
    long phase = phase_mib ? batch * batch_items * item_bytes / (phase_mib << 20) : 0;
    if (phase != w->phase)
        enter_phase(w, phase);
    for (long i = 0; i < batch_items; i++) {
        cell *root = new_item(w);
        if (chance(&w->random, kept))
            replace(w, victim_slot(w), root);
        else
            discard(w, root);
        for (long j = 0; j < swaps; j++)
            swap_slots(w);
        for (long j = 0; j < notes; j++)
            add_note(w);
    }
    end_step(w);
}

static void fill_table(struct worker *w)
{
    w->step_began_ns = now_ns();
    for (long slot = 0; slot < slots; slot++) {
        replace(w, slot, new_item(w));
        if (slot % batch_items == 0)
            end_step(w);
    }
}

/* However long the tables took to fill, the batches get half of the time. */
static void set_deadline(void)
{
    int64_t usual = began_ns + ms * 1000000, earliest = now_ns() + ms * 500000;
    deadline_ns = usual > earliest ? usual : earliest;
}

static void work(struct worker *w)
{
    fill_table(w);
    BLOCKING(wait_for_all, NULL);
    if (w->rank == 0)
        set_deadline();
    BLOCKING(wait_for_all, NULL);

    w->step_began_ns = now_ns();
    while (!ms || w->step_began_ns < deadline_ns) {
        long batch = atomic_fetch_add(&batches_begun, 1);
        if (!ms && batch >= batches)
            break;
        run_batch(w, batch);
    }
    BLOCKING(wait_for_all, NULL);
    if (w->rank == 0)
        ended_ns = now_ns();
    BLOCKING(wait_for_all, NULL);

    for (long slot = 0; slot < slots; slot++, POLL())
        check_item(w->table[slot], w->item_in_slot[slot]);
}

static __attribute__((noinline)) void descend(struct worker *w, long frames)
{
    long numbers[FRAME_BYTES / sizeof(long) - 6] = {frames}; /* the call takes the other words */
    cell *held = new_cell(&w->recipe, frames, sizeof(cell), 0);
    KEEP(numbers);
    if (frames)
        descend(w, frames - 1);
    else
        work(w);
    check_cell(held, numbers[0]);
}

static void *run_worker(void *rank)
{
    thread_enter();
    struct worker w = {
        .rank = (long)rank, .random = seed * MOST_THREADS + (long)rank, .recipe = mix};
    w.table = granted(rooted ? calloc(slots, sizeof *w.table) : ALLOC(slots * sizeof *w.table));
    if (rooted)
        ROOT(w.table, slots * sizeof *w.table);
    w.item_in_slot = granted(calloc(slots, sizeof *w.item_in_slot));
    if (weak) {
        w.links = granted(ALLOC(link_count * sizeof *w.links));
        w.item_of_link = granted(calloc(link_count, sizeof *w.item_of_link));
    }
    descend(&w, (stack_kib << 10) / FRAME_BYTES);
    worst_us_of[w.rank] = w.worst_us;
    free(w.item_in_slot);
    free(w.item_of_link);
    thread_leave();
    return NULL;
}

static void *run_idler(void *unused)
{
    thread_enter();
    for (long bytes = sizeof(cell); bytes <= 256; bytes += 32)
        KEEP(new_cell(&mix, 0, bytes, 0));
    sem_post(&idler_ready);
    BLOCKING(await, &never);
    return unused;
}

static void start_idlers(void)
{
    sem_init(&idler_ready, 0, 0);
    sem_init(&never, 0, 0);
    for (long i = 0; i < idle; i++) {
        pthread_t id;
        CHECK(pthread_create(&id, NULL, run_idler, NULL) == 0);
        BLOCKING(await, &idler_ready);
    }
}

static void make_stacks_deep(void)
{
    pthread_attr_t roomy;
    pthread_attr_init(&roomy);
    CHECK(pthread_attr_setstacksize(&roomy, 2 * (stack_kib << 10) + (8 << 20)) == 0);
    CHECK(pthread_setattr_default_np(&roomy) == 0);
}

/* Where threads outnumber CPUs, the longest step measures the kernel's scheduler. */
static void print_stall(void)
{
    cpu_set_t cpus;
    CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
    if (threads > CPU_COUNT(&cpus))
        return;
    qsort(worst_us_of, threads, sizeof *worst_us_of, by_value);
    printf(" worst_us=%.1f", worst_us_of[threads - 1]);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        read_parameter(argv[i]);
    check_parameters();
    batch_items = 1 + BATCH_BYTES / (item_bytes + (swaps + notes) * sizeof(cell));
    link_count = slots < MOST_LINKS ? slots : MOST_LINKS;
    finalizer = finalize_item;
    heap_init_within(limit_mib ? limit_mib : ROOMY_MIB);
    if (roots_mib) {
        root_numbers = memset(granted(malloc(roots_mib << 20)), 1, roots_mib << 20);
        ROOT(root_numbers, roots_mib << 20);
    }
    start_idlers();
    make_stacks_deep();
    CHECK(pthread_barrier_init(&meeting, NULL, threads) == 0);

    start();
    run_threads(threads, run_worker);
    printf("wall_ms=%.1f batches=%ld", (ended_ns - began_ns) / 1e6, ms ? batches_begun : batches);
    print_stall();
    putchar('\n');
}
