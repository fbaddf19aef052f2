/* Drawing samples, and following them until they die.
 *
 * The collector does not know of samples, so they keep nothing alive. Their marks are read after
 * each pause instead. A cell that is reused gets a mark only in a later pause, so a dead sample is
 * dropped before it could be mistaken for its successor. */
#include "inspect/profile.h"

#include "collect/cycle.h"
#include "collect/heap.h"
#include "mutator/thread.h"

struct sample {
    size_t object, bytes, stack;
    uint64_t taken_ns;
};

void jdi_profile_init(struct jdi_profile *profile, jd_heap *heap, size_t every)
{
    profile->heap = heap;
    profile->every = every;
    pthread_mutex_init(&profile->lock, NULL);
}

void jdi_profile_sites_free(struct jdi_profile_sites *sites)
{
    jdi_interned_free(&sites->names);
    jdi_interned_free(&sites->stacks);
    jdi_vector_free(&sites->totals);
}

void jdi_profile_destroy(struct jdi_profile *profile)
{
    jdi_profile_sites_free(&profile->sites);
    jdi_vector_free(&profile->samples);
    pthread_mutex_destroy(&profile->lock);
}

/* From 0 up to 1, by a linear congruential generator whose high bits alone are used. */
static double random_fraction(void)
{
    static _Thread_local uint64_t state;
    if (!state)
        state = jdi_now() ^ (uintptr_t)&state;
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (double)(state >> 11) * 0x1p-53;
}

size_t jdi_profile_draw(const struct jdi_profile *profile, size_t bytes, size_t count)
{
    double chance = (double)bytes / (double)profile->every, drawn = random_fraction();
    if (drawn >= chance * (double)count) /* that is above the chance of any sample among them */
        return count;
    double none_so_far = 1;
    for (size_t passed = 0; passed < count; passed++) {
        none_so_far *= 1 - chance;
        if (drawn < 1 - none_so_far)
            return passed;
    }
    return count;
}

static void *unwind(void *argument)
{
    struct jdi_profile_stack *stack = argument;
    stack->depth = jdi_callers(stack->addresses);
    return NULL;
}

void jdi_profile_take_stack(struct jdi_profile *profile, jd_thread *thread,
                            struct jdi_profile_stack *stack)
{
    pthread_mutex_lock(&profile->lock);
    struct jdi_frames_hook hook = profile->hook;
    pthread_mutex_unlock(&profile->lock);
    size_t depth = hook.call ? hook.call(thread, stack->names, JDI_CALLERS_MAX, hook.data) : 0;
    stack->depth = JDI_MIN(depth, JDI_CALLERS_MAX);
    stack->named = depth > 0;
    if (!stack->named)
        jdi_blocking(thread, unwind, stack);
}

static struct jdi_profile_totals *totals_of(const struct jdi_profile_sites *sites, size_t stack)
{
    return (struct jdi_profile_totals *)sites->totals.items + stack;
}

/* Room for the totals comes first, so that every stack has some. Fresh memory is zero. */
static bool add_frames(struct jdi_profile_sites *sites, const void *frames, size_t bytes,
                       size_t *number)
{
    return (sites->totals.count > jdi_interned_count(&sites->stacks) ||
            jdi_vector_add(&sites->totals, sizeof(struct jdi_profile_totals))) &&
           jdi_intern(&sites->stacks, frames, bytes, number);
}

static bool add_stack(struct jdi_profile_sites *sites, const struct jdi_profile_stack *stack,
                      size_t *number)
{
    if (!stack->named)
        return add_frames(sites, stack->addresses, stack->depth * sizeof(uintptr_t), number);
    uintptr_t frames[JDI_CALLERS_MAX];
    for (size_t i = 0, name; i < stack->depth; i++) {
        if (!jdi_intern_name(&sites->names, stack->names[i] ? stack->names[i] : "?", &name))
            return false;
        frames[i] = JDI_NAMED_FRAME | name;
    }
    return add_frames(sites, frames, stack->depth * sizeof *frames, number);
}

static void count_sample(const struct jdi_profile *profile, size_t bytes, double *objects_total,
                         double *bytes_total)
{
    double weight = (double)JDI_MAX(bytes, profile->every);
    *objects_total += weight / (double)bytes;
    *bytes_total += weight;
}

void jdi_profile_add(struct jdi_profile *profile, const struct jdi_profile_stack *stack,
                     const void *object, size_t bytes)
{
    size_t number, offset = (uintptr_t)object - profile->heap->space->start;
    pthread_mutex_lock(&profile->lock);
    struct sample *sample = add_stack(&profile->sites, stack, &number)
                                ? jdi_vector_add(&profile->samples, sizeof *sample)
                                : NULL;
    if (sample) {
        *sample = (struct sample){offset, bytes, number, jdi_now()};
        struct jdi_profile_totals *totals = totals_of(&profile->sites, number);
        count_sample(profile, bytes, &totals->allocated_objects, &totals->allocated_bytes);
    }
    pthread_mutex_unlock(&profile->lock);
}

void jdi_profile_after_pause(void *argument, uint64_t stopped_ns)
{
    struct jdi_profile *profile = argument;
    const jd_heap *heap = profile->heap;
    bool marking = jdi_phase(heap) == JDI_PHASE_MARKING;
    unsigned char dead = marking ? 0 : jdi_stale(heap->space);

    pthread_mutex_lock(&profile->lock);
    if (!marking && profile->judged_cycle != jdi_cycles_started(heap)) {
        profile->judged_cycle = jdi_cycles_started(heap);
        profile->survivors = 0;
    }
    /* They are in the order of time, and the last may have been taken since the pause. */
    struct sample *samples = profile->samples.items;
    size_t kept = profile->survivors;
    for (size_t i = kept; i < profile->samples.count; i++) {
        unsigned char mark = jdi_mark(heap->space, samples[i].object);
        bool judged = samples[i].taken_ns <= stopped_ns;
        if (judged && (!mark || mark == dead))
            continue;
        samples[kept++] = samples[i];
        if (judged)
            profile->survivors = kept;
    }
    profile->samples.count = kept;
    pthread_mutex_unlock(&profile->lock);
}

static bool copy_sites(struct jdi_profile_sites *to, const struct jdi_profile_sites *from)
{
    size_t number;
    for (size_t i = 0; i < jdi_interned_count(&from->names); i++)
        if (!jdi_intern_name(&to->names, jdi_interned_at(&from->names, i), &number))
            return false;
    for (size_t i = 0; i < jdi_interned_count(&from->stacks); i++) {
        if (!add_frames(to, jdi_interned_at(&from->stacks, i),
                        jdi_interned_length(&from->stacks, i), &number))
            return false;
        *totals_of(to, number) = *totals_of(from, i);
    }
    return true;
}

bool jdi_profile_copy(struct jdi_profile *profile, struct jdi_profile_sites *sites)
{
    pthread_mutex_lock(&profile->lock);
    bool copied = copy_sites(sites, &profile->sites);
    const struct sample *samples = profile->samples.items;
    for (size_t i = 0; copied && i < profile->survivors; i++) {
        struct jdi_profile_totals *totals = totals_of(sites, samples[i].stack);
        count_sample(profile, samples[i].bytes, &totals->live_objects, &totals->live_bytes);
    }
    pthread_mutex_unlock(&profile->lock);
    return copied;
}
