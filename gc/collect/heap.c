/* Building and tearing down a heap, and reading its figures. */
#include "collect/heap.h"

#include "os/limits.h"

/* The heap that fits into `bytes` together with its side tables, which take up to a twelfth. */
static size_t less_tables(size_t bytes)
{
    return bytes - bytes / 12;
}

/* Under a cgroup's limit, an eighth is left for the rest of the process. */
static size_t default_max_heap(struct jdi_limits limits)
{
    size_t bytes = JDI_MIN(limits.physical_bytes, limits.cgroup_bytes - limits.cgroup_bytes / 8);
    return JDI_MAX(JDI_MIN(less_tables(bytes), JDI_HEAP_MAX), JDI_HEAP_MIN);
}

static bool build_space(jd_heap *heap, struct jdi_limits limits)
{
    size_t limit = heap->options.max_heap ? heap->options.max_heap : default_max_heap(limits);
    /* Twice the limit, so that gaps between large objects use up addresses and not the limit.
     * Under `ulimit -v`, a third is left to the program. */
    size_t reserve = JDI_MIN(2 * limit, less_tables(limits.address_bytes / 3 * 2));
    if (!jdi_space_init(&heap->space, JDI_MIN(limit, reserve), JDI_MAX(reserve, JDI_HEAP_MIN)))
        return false;
    size_t granules = heap->space.bytes / JDI_GRANULE;
    return !heap->options.verify ||
           ((heap->dangling = jdi_reserve(granules)) && jdi_commit(heap->dangling, granules));
}

static bool valid_entry(void *context, uintptr_t entry)
{
    const jd_heap *heap = context;
    return (entry & JDI_ENTRY_TAGS) != JDI_ENTRY_OBJECT ||
           jdi_space_find(&heap->space, entry) == entry - heap->space.start;
}

static bool build_workers(jd_heap *heap)
{
    int workers = heap->options.workers;
    unsigned team_size = JDI_MIN(heap->cpus, JDI_TEAM_MAX);
    jd_pool_config config = {
        .workers = workers == JDI_WORKERS_AUTO ? team_size - 1 : (unsigned)workers,
        .most_awake = JDI_MAX(heap->cpus, 2), /* more would only take turns */
        .seats = team_size + 2,
        .drain = jdi_mark_slice,
        .check = valid_entry,
        .context = heap,
    };
    heap->pool = jd_pool_create(&config, sizeof config);
    heap->controller = jd_controller_create(jdi_idle_serve, heap);
    if (!heap->pool || !heap->controller || !jdi_team_init(&heap->team, team_size))
        return false;
    heap->pool->grays.observer = heap->team.grays.observer = heap->observer;
    heap->team.grays.check = valid_entry;
    heap->team.grays.context = heap;
    for (unsigned rank = 0; rank < team_size; rank++)
        heap->pause.shaded[rank].supply = &heap->pool->grays.supply;
    return true;
}

static bool build_world(jd_heap *heap)
{
    struct jdi_world *world = &heap->world;
    world->logs = &heap->team.grays;
    world->help = jdi_minor_help;
    world->context = heap;
    world->cpus = heap->cpus;
    heap->janitor = jdi_thread_new(heap, world, &heap->space);
    if (!heap->janitor)
        return false;
    jdi_world_add(world, heap->janitor);

    heap->pause.last_end_ns = heap->created_ns;
    heap->pause.nursery.bytes = JDI_MIN(JDI_NURSERY_FIRST, jdi_space_limit(&heap->space) / 8);
    jdi_nursery_resize(heap,
                       heap->options.stress ? jdi_stress_nursery(0, 0) : heap->pause.nursery.bytes);
    jdi_cycle_init(heap);
    return true;
}

static void read_stats(void *heap, jd_stats *stats)
{
    jdi_heap_stats(heap, stats);
}

static bool read_worker(void *heap, unsigned worker, jd_worker_stats *stats)
{
    return jdi_heap_worker_stats(heap, worker, stats);
}

jd_heap *jdi_heap_new(const struct jdi_options *options, const struct jdi_client *client)
{
    struct jdi_limits limits = jdi_limits_read(options->cgroup);
    jd_heap *heap = jdi_map(sizeof *heap);
    if (!heap) {
        jdi_error("jd_heap_create: the system refused memory for the heap.");
        return NULL;
    }
    heap->options = *options;
    heap->client = client;
    heap->space.unarmed = client != NULL;
    heap->cpus = limits.cpus;
    heap->created_ns = jdi_now();
    pthread_mutex_t *locks[] = {&heap->lock, &heap->world.lock, &heap->roots.lock,
                                &heap->fibers.lock, &heap->finalizers.lock};
    for (size_t i = 0; i < sizeof locks / sizeof *locks; i++)
        pthread_mutex_init(locks[i], NULL);

    heap->observer = jdi_observer_create(&(struct jdi_observer_config){
        options->log, heap->options.trace, heap->options.stats, read_stats, read_worker, heap});
    if (heap->observer && build_space(heap, limits) && build_workers(heap) && build_world(heap))
        return heap;
    if (heap->observer)
        jdi_error("jd_heap_create: the system refused memory or address space for the heap.");
    jdi_heap_free(heap);
    return NULL;
}

void jdi_heap_free(jd_heap *heap)
{
    /* Jobs talk to the controller and it runs jobs, so both fall silent before either goes. */
    if (heap->pool)
        jd_pool_stop(heap->pool);
    jd_controller_destroy(heap->controller);
    if (heap->janitor)
        jdi_observer_finish(heap->observer);
    jd_pool_destroy(heap->pool);
    jdi_observer_destroy(heap->observer);

    jdi_thread_free(heap->janitor);
    jdi_team_destroy(&heap->team);
    jdi_roots_destroy(&heap->roots);
    jdi_fibers_destroy(&heap->fibers);
    jdi_table_free(&heap->weaks.waiting);
    jdi_vector_free(&heap->finalizers.all);
    jdi_vector_free(&heap->cycle.held);
    jdi_unmap(heap->dangling, heap->space.bytes / JDI_GRANULE);
    jdi_space_destroy(&heap->space);
    jdi_unmap(heap, sizeof *heap);
}

void jdi_heap_announce(jd_heap *heap, unsigned events)
{
    AO_or(&heap->events, events);
    if (heap->pause.active)
        return;
    AO_t raised;
    do
        raised = AO_load(&heap->events);
    while (!AO_compare_and_swap(&heap->events, raised, 0));
    jd_controller_announce(heap->controller, (unsigned)raised);
}

void jdi_heap_work_stats(jd_heap *heap, jd_stats *stats)
{
    const jd_pool_config *config = &heap->pool->config;
    for (unsigned i = 0; i < config->workers + config->seats; i++) {
        jd_worker_stats worker;
        jd_pool_stats(heap->pool, i, &worker, sizeof worker);
        *(i < config->workers ? &stats->worker_ns : &stats->assist_ns) += worker.busy_ns;
        stats->steals += worker.stolen;
    }
}

void jdi_heap_stats(jd_heap *heap, jd_stats *stats)
{
    const struct jdi_space *space = &heap->space;
    *stats = (jd_stats){
        .live_bytes = AO_load(&heap->cycle.live_bytes),
        .used_bytes = jdi_space_used(space),
        .resident_bytes = jdi_space_resident(space),
        .peak_resident_bytes = AO_load(&space->peak_resident_blocks) * JDI_BLOCK,
        .goal_bytes = AO_load(&heap->cycle.goal),
        .max_heap_bytes = jdi_space_limit(space),
        .external_bytes = AO_load(&heap->external),
        .cycles = jdi_cycles_done(heap),
        .worker_marked_bytes = AO_load(&heap->cycle.worker_bytes),
        .assist_marked_bytes = AO_load(&heap->cycle.assist_bytes),
        .workers = jdi_pool_word(heap->pool).workers,
        .finalizers_queued = AO_load(&heap->finalizers.queued),
    };
    jdi_heap_work_stats(heap, stats);
    jdi_observer_read(heap->observer, stats);
}

bool jdi_heap_worker_stats(jd_heap *heap, unsigned worker, jd_worker_stats *stats)
{
    return worker < heap->pool->config.workers &&
           jd_pool_stats(heap->pool, worker, stats, sizeof *stats) == 0;
}
