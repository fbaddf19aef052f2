/* Sharing and stealing gray entries. */
#include "workers/gray.h"

#include <string.h>

bool jdi_grays_init(struct jdi_grays *grays, unsigned lanes)
{
    pthread_mutex_init(&grays->lock, NULL);
    if (!jdi_supply_init(&grays->supply) || !(grays->lanes = jdi_map(lanes * sizeof *grays->lanes)))
        return false;
    grays->lane_count = lanes;
    for (unsigned i = 0; i < lanes; i++) {
        grays->lanes[i].stack.supply = &grays->supply;
        pthread_mutex_init(&grays->lanes[i].lock, NULL);
    }
    return true;
}

void jdi_grays_destroy(struct jdi_grays *grays)
{
    jdi_unmap(grays->lanes, grays->lane_count * sizeof *grays->lanes);
    jdi_supply_destroy(&grays->supply);
}

static void check_entries(const struct jdi_grays *grays, const uintptr_t *entries, size_t count)
{
    for (size_t i = 0; JD_DEBUG && grays->check && i < count; i++)
        if (!grays->check(grays->context, entries[i]))
            jdi_die("the gray entry %#zx is not valid", (size_t)entries[i]);
}

static void enqueue(struct jdi_grays *grays, struct jdi_section *list)
{
    struct jdi_section *last = list;
    size_t count = 0;
    for (struct jdi_section *section = list; section; section = section->next, count++) {
        check_entries(grays, section->entries, section->count);
        last = section;
    }
    pthread_mutex_lock(&grays->lock);
    last->next = grays->queue;
    grays->queue = list;
    jdi_count(&grays->queued, count);
    AO_fetch_and_add(&grays->offers, count);
    pthread_mutex_unlock(&grays->lock);
}

bool jdi_grays_publish(struct jdi_grays *grays, struct jdi_stack *stack)
{
    struct jdi_section *list = jdi_stack_take(stack);
    if (list)
        enqueue(grays, list);
    return list != NULL;
}

bool jdi_lane_share(struct jdi_grays *grays, struct jdi_lane *lane)
{
    struct jdi_section *top = lane->stack.top;
    jd_gray *gray = &lane->stack.gray;
    if (gray->top != gray->floor && top->next && AO_load(&grays->queued) == 0) {
        struct jdi_section *below = top->next;
        top->next = below->next;
        below->next = NULL;
        enqueue(grays, below);
        return true;
    }

    /* The oldest entries go: in a depth-first trace they lead to the most work. */
    size_t depth = (size_t)(gray->top - gray->floor), count = depth / 2;
    if (count == 0 || AO_load(&lane->buffered) > 0 || pthread_mutex_trylock(&lane->lock) != 0)
        return false;
    check_entries(grays, gray->floor, count);
    memcpy(lane->buffer, gray->floor, count * sizeof *gray->floor);
    AO_store(&lane->buffered, count); /* it was still 0: only the owner raises it */
    AO_fetch_and_add1(&grays->offers);
    pthread_mutex_unlock(&lane->lock);
    memmove(gray->floor, gray->floor + count, (depth - count) * sizeof *gray->floor);
    gray->top -= count;
    return true;
}

/* Moves half of a locked buffer, and unlocks it. The owner takes the newer half. */
static size_t take_half(struct jdi_grays *grays, struct jdi_lane *from, struct jdi_lane *to)
{
    size_t buffered = AO_load(&from->buffered), count = (buffered + 1) / 2, left = buffered - count;
    size_t entry_bytes = sizeof *from->buffer;
    memcpy(to->stack.gray.top, from->buffer + (from == to ? left : 0), count * entry_bytes);
    to->stack.gray.top += count;
    if (from != to)
        memmove(from->buffer, from->buffer + count, left * entry_bytes);
    AO_store(&from->buffered, left);
    if (count > 0 && left == 0)
        AO_fetch_and_sub1(&grays->offers);
    pthread_mutex_unlock(&from->lock);
    return count;
}

static bool take_own(struct jdi_grays *grays, struct jdi_lane *lane)
{
    if (AO_load(&lane->buffered) == 0)
        return false;
    pthread_mutex_lock(&lane->lock);
    size_t count = take_half(grays, lane, lane);
    jdi_count(&lane->taken_from_self, count);
    return count > 0;
}

/* A busy victim is skipped. Nothing is stranded by that: whoever holds its lock is at work, and
 * looks at the offers again before it rests. */
static bool steal(struct jdi_grays *grays, struct jdi_lane *thief)
{
    size_t own = (size_t)(thief - grays->lanes);
    for (size_t i = 1; i < grays->lane_count; i++) {
        struct jdi_lane *victim = &grays->lanes[(own + i) % grays->lane_count];
        if (AO_load(&victim->buffered) == 0 || pthread_mutex_trylock(&victim->lock) != 0)
            continue;
        JDI_DELICATE();
        size_t count = take_half(grays, victim, thief);
        if (count == 0)
            continue;
        jdi_count(&thief->stolen, count);
        if (jdi_observer_tracing(grays->observer)) {
            uint64_t now = jdi_now();
            jdi_observe(grays->observer, JDI_STEALING, now, now, count);
        }
        return true;
    }
    return false;
}

static bool dequeue(struct jdi_grays *grays, struct jdi_lane *lane)
{
    pthread_mutex_lock(&grays->lock);
    struct jdi_section *section = grays->queue;
    if (section) {
        grays->queue = section->next;
        jdi_count(&grays->queued, (AO_t)-1);
        AO_fetch_and_sub1(&grays->offers);
    }
    pthread_mutex_unlock(&grays->lock);
    if (section)
        jdi_stack_adopt(&lane->stack, section);
    return section != NULL;
}

bool jdi_lane_fill(struct jdi_grays *grays, struct jdi_lane *lane)
{
    if (!jdi_stack_empty(&lane->stack))
        return true;
    if (!jdi_grays_on_offer(grays))
        return false;
    /* Without a section to copy into, all sections are queued or with lanes that are at work. */
    bool has_room = lane->stack.top || jd_abi_gray_grow(&lane->stack.gray);
    return (has_room && (take_own(grays, lane) || steal(grays, lane))) || dequeue(grays, lane);
}
