/* Building a heap from its parts, tearing it down, taking it through a fork, and its figures. */
#include "collect/heap.h"

#include "collect/client.h"
#include "collect/cycle.h"
#include "collect/finalize.h"
#include "collect/idle.h"
#include "collect/longtrace.h"
#include "collect/outside.h"
#include "collect/pacer.h"
#include "collect/paging.h"
#include "collect/pause.h"
#include "collect/shortage.h"
#include "collect/teamwork.h"
#include "collect/weak.h"
#include "mutator/log.h"
#include "mutator/preserving.h"
#include "mutator/roots.h"
#include "os/limits.h"
#include "os/poison.h"
#include "workers/controller.h"
#include "workers/pool.h"

enum {
    RANGE_TIMES = 16, /* max-heap: the addresses that a heap gets, so that the limit can rise */
    LEAST_WORKER_ROOM = 4,
};

/* One mapping. The large parts come last, and a small heap never touches most of their pages. */
struct whole_heap {
    jd_heap heap;
    struct jdi_world world;
    struct jdi_roots roots;
    struct jdi_fibers fibers;
    struct jdi_team team;
    struct jdi_cycle cycle;
    struct jdi_pacer pacer;
    struct jdi_shortage shortage;
    struct jdi_weaks weaks;
    struct jdi_finalizers finalizers;
    struct jdi_idle idle;
    struct jdi_long_traces long_traces;
    struct jdi_pause pause;
    struct jdi_space space;
};

static jd_heap *name_parts(struct whole_heap *whole)
{
    whole->heap = (jd_heap){.space = &whole->space,
                            .world = &whole->world,
                            .roots = &whole->roots,
                            .fibers = &whole->fibers,
                            .team = &whole->team,
                            .pause = &whole->pause,
                            .cycle = &whole->cycle,
                            .pacer = &whole->pacer,
                            .shortage = &whole->shortage,
                            .weaks = &whole->weaks,
                            .finalizers = &whole->finalizers,
                            .idle = &whole->idle,
                            .long_traces = &whole->long_traces};
    pthread_mutex_t *locks[] = {&whole->world.lock,      &whole->roots.lock,
                                &whole->fibers.lock,     &whole->fibers.recent_lock,
                                &whole->shortage.lock,   &whole->weaks.table_lock,
                                &whole->long_traces.lock};
    for (size_t i = 0; i < sizeof locks / sizeof *locks; i++)
        pthread_mutex_init(locks[i], NULL);
    pthread_cond_init(&whole->long_traces.changed, NULL);
    jdi_finalizers_init(&whole->finalizers, &whole->space);
    return &whole->heap;
}

/* Under a cgroup's limit, an eighth is left for the rest of the process. The side tables take up to
 * a twelfth. */
static size_t default_max_heap(struct jdi_limits limits)
{
    size_t bytes = JDI_MIN(limits.physical_bytes, limits.cgroup_bytes - limits.cgroup_bytes / 8);
    return JDI_MAX(JDI_MIN(bytes - bytes / 12, JDI_HEAP_MAX), JDI_HEAP_MIN);
}

static size_t limit_for(const jd_heap *heap, const struct jdi_options *options)
{
    return options->max_heap ? options->max_heap : heap->auto_max_heap;
}

static unsigned workers_for(const jd_heap *heap, const struct jdi_options *options)
{
    return options->workers == JDI_WORKERS_AUTO ? JDI_MIN(heap->cpus, JDI_TEAM_MAX) - 1
                                                : (unsigned)options->workers;
}

static bool build_space(jd_heap *heap)
{
    const struct jdi_options *options = &heap->options;
    size_t limit = limit_for(heap, options);
    bool poisons = options->verify && heap->client->recorder == JDI_BY_BARRIER;
    struct jdi_space_config config = {
        .limit_bytes = limit,
        .range_bytes = JDI_MIN(RANGE_TIMES * limit, 2 * heap->auto_max_heap),
        .huge_pages = options->huge_pages == JDI_HUGE_OFF  ? JDI_HUGE_NEVER
                      : options->huge_pages == JDI_HUGE_ON ? JDI_HUGE_ALWAYS
                                                           : JDI_HUGE_WHERE_DENSE,
        .unarmed = heap->client->recorder != JDI_BY_BARRIER,
        .verified = options->verify,
        .poisons = poisons,
        .checked = poisons && jdi_accesses_are_checked(),
        .client_bytes = heap->client->roots != NULL,
    };
    return jdi_space_init(heap->space, config) &&
           (!options->verify || (heap->dangling = jdi_map(heap->space->bytes / JDI_GRANULE)));
}

static bool valid_entry(void *context, uintptr_t entry)
{
    const jd_heap *heap = context;
    return (entry & JDI_ENTRY_TAGS) != JDI_ENTRY_OBJECT ||
           jdi_space_find(heap->space, entry) == entry - heap->space->start;
}

static bool build_workers(jd_heap *heap)
{
    unsigned workers = workers_for(heap, &heap->options);
    unsigned team_size = JDI_MIN(heap->cpus, JDI_TEAM_MAX);
    unsigned room =
        heap->client->recorder == JDI_BY_BARRIER ? JDI_MAX(team_size, LEAST_WORKER_ROOM) : 0;
    jd_pool_config config = {
        .workers = JDI_MAX(workers, room),    /* for jdi_heap_change */
        .most_awake = JDI_MAX(heap->cpus, 2), /* more would only take turns */
        .seats = team_size + 2,
        .drain = jdi_cycle_mark_slice,
        .check = valid_entry,
        .context = heap,
    };
    heap->pool = jd_pool_create(&config, sizeof config);
    heap->controller = jd_controller_create(jdi_idle_serve, heap);
    if (!heap->pool || !heap->controller || !jdi_team_init(heap->team, team_size))
        return false;
    heap->pool->wanted = workers;
    heap->pool->errand = jdi_paging_prepare_one;
    heap->pool->withheld = heap->options.workers == JDI_WORKERS_AUTO && !heap->options.stress;
    heap->pool->grays.observer = heap->team->grays.observer = heap->observer;
    heap->team->grays.check = valid_entry;
    heap->team->grays.context = heap;
    for (unsigned rank = 0; rank < team_size; rank++)
        heap->pause->shaded[rank].supply = &heap->pool->grays.supply;
    return true;
}

static bool build_world(jd_heap *heap)
{
    struct jdi_world *world = heap->world;
    world->logs = &heap->team->grays;
    world->help = jdi_teamwork_join;
    world->context = heap;
    world->observer = heap->observer;
    jdi_preserving_init();
    world->cpus = heap->cpus;
    world->barrier_bytes = heap->space->config.unarmed ? 0 : jdi_space_mapped(heap->space);
    heap->controller_thread = jdi_thread_new(heap, world, heap->space);
    if (!heap->controller_thread)
        return false;
    world->heir = heap->controller_thread;
    jdi_world_add(world, heap->controller_thread);
    jdi_cycle_init(heap);
    jdi_pacer_init(heap);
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
    struct whole_heap *whole = jdi_map(sizeof *whole);
    if (!whole) {
        jdi_error("jd_heap_create: the system refused memory for the heap.");
        return NULL;
    }
    jd_heap *heap = name_parts(whole);
    heap->options = *options;
    heap->client = client;
    heap->cpus = limits.cpus;
    heap->under_valgrind = jdi_under_valgrind();
    heap->checks_words = heap->under_valgrind || options->verify;
    heap->auto_max_heap = default_max_heap(limits);
    heap->created_ns = jdi_now();

    heap->observer = jdi_observer_create(&(struct jdi_observer_config){
        options->log, heap->options.trace, heap->options.stats, read_stats, read_worker, heap});
    if (heap->observer && build_space(heap) && build_workers(heap) && build_world(heap))
        return heap;
    if (heap->observer)
        jdi_error("jd_heap_create: the system refused memory or address space for the heap.%s",
                  options->verify ? " verify maps a table of up to max-heap bytes; lower that."
                                  : "");
    jdi_heap_free(heap);
    return NULL;
}

void jdi_heap_free(jd_heap *heap)
{
    /* Jobs talk to the controller and it runs jobs, so both fall silent before either goes. */
    if (heap->pool)
        jd_pool_stop(heap->pool);
    jd_controller_destroy(heap->controller);
    if (heap->controller_thread)
        jdi_observer_finish(heap->observer);
    jd_pool_destroy(heap->pool);
    jdi_observer_destroy(heap->observer);

    jdi_outside_release(heap);
    jdi_thread_free(heap->controller_thread);
    jdi_world_free_spares(heap->world);
    jdi_team_destroy(heap->team);
    jdi_roots_destroy(heap->roots);
    jdi_fibers_destroy(heap->fibers);
    jdi_weaks_destroy(heap->weaks);
    jdi_finalizers_destroy(heap->finalizers);
    jdi_vector_free(&heap->cycle->held);
    jdi_unmap(heap->dangling, heap->space->bytes / JDI_GRANULE);
    jdi_space_destroy(heap->space);
    jdi_unmap(heap, sizeof(struct whole_heap));
}

bool jdi_heap_change(jd_heap *heap, const struct jdi_options *options)
{
    struct jdi_space *space = heap->space;
    size_t limit = limit_for(heap, options);
    unsigned workers = workers_for(heap, options);
    if (limit > space->bytes && limit != space->config.limit_bytes)
        return !jdi_error("jd_heap_configure: max-heap can be at most %zuM in this heap; create it "
                          "with a larger one, and lower that.",
                          space->bytes / JDI_MIB);
    if (workers > heap->pool->config.workers)
        return !jdi_error("jd_heap_configure: workers can be at most %u in this heap; create it "
                          "with more, and lower that.",
                          heap->pool->config.workers);
    pthread_mutex_lock(&space->lock);
    AO_store(&space->limit_blocks, JDI_MIN(limit, space->bytes) / JDI_BLOCK);
    pthread_mutex_unlock(&space->lock);
    if (options->workers != JDI_WORKERS_AUTO)
        AO_store(&heap->pool->withheld, false);
    if (workers != AO_load(&heap->pool->wanted))
        jdi_pool_resize(heap->pool, workers);
    jdi_pacer_adopt(heap, options);
    jdi_observer_set_log(heap->observer, options->log);
    return true;
}

void jdi_heap_stop_for_fork(jd_heap *heap, jd_thread *self)
{
    jd_pool_park(heap->pool);
    jdi_pool_await_overruns(heap->pool); /* the child could not finish their slices */
    heap->client->stop_for_fork(heap, self);
}

/* The locks that a thread may hold without running in the heap. */
static void each_leaf_lock(jd_heap *heap, int (*change)(pthread_mutex_t *))
{
    change(&heap->roots->lock);
    change(&heap->space->kinds.lock);
    change(&heap->shortage->lock);
    change(&heap->space->lock);
}

void jdi_heap_lock_for_fork(jd_heap *heap)
{
    each_leaf_lock(heap, pthread_mutex_lock);
}

void jdi_heap_resume_in_parent(jd_heap *heap)
{
    each_leaf_lock(heap, pthread_mutex_unlock);
    jdi_world_resume(heap->world);
    jd_pool_unpark(heap->pool);
}

void jdi_heap_resume_in_child(jd_heap *heap, const jd_thread *self)
{
    struct jdi_world *world = heap->world;
    each_leaf_lock(heap, pthread_mutex_unlock);
    for (jd_thread *thread = world->threads, *next; thread; thread = next) {
        next = thread->next;
        if (thread != heap->controller_thread && thread != self && !AO_load(&thread->vacant)) {
            jdi_world_remove(world, thread);
            jdi_thread_free(thread);
        }
    }
    jdi_world_free_spares(world); /* a thread may have been in the middle of closing its windows */
    AO_store(&heap->controller_thread->state, JDI_BLOCKED);
    world->arrived = world->called = (struct jdi_event){0};
    jdi_shortage_after_fork(heap->shortage);
    jdi_idle_forget_requests(heap->idle);
    jdi_observer_after_fork(heap->observer);
    jdi_controller_after_fork(heap->controller);
    jdi_pool_after_fork(heap->pool);
    jdi_team_after_fork(heap->team);
    jdi_world_resume(world);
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
    const struct jdi_space *space = heap->space;
    struct jdi_cycle_plan plan = jdi_pacer_cycle_plan(heap);
    *stats = (jd_stats){
        .live_bytes = plan.live_bytes,
        .used_bytes = jdi_space_used(space),
        .resident_bytes = jdi_space_resident(space),
        .peak_resident_bytes = AO_load(&space->peak_resident_blocks) * JDI_BLOCK,
        .goal_bytes = plan.goal,
        .max_heap_bytes = jdi_space_limit(space),
        .external_bytes = AO_load(&heap->pacer->external),
        .cycles = jdi_cycles_done(heap),
        .worker_marked_bytes = AO_load(&heap->cycle->worker_bytes),
        .assist_marked_bytes = AO_load(&heap->cycle->assist_bytes),
        .workers = jdi_pool_word(heap->pool).workers,
        .finalizers_queued = AO_load(&heap->finalizers->queued),
    };
    jdi_heap_work_stats(heap, stats);
    jdi_observer_read(heap->observer, stats);
}

bool jdi_heap_worker_stats(jd_heap *heap, unsigned worker, jd_worker_stats *stats)
{
    return worker < AO_load(&heap->pool->wanted) &&
           jd_pool_stats(heap->pool, worker, stats, sizeof *stats) == 0;
}
