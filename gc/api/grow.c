/* Growing an object: within its cell, into the blocks behind it, or by copying. */
#include "api/api.h"

#include <string.h>

#include "collect/client.h"
#include "collect/cycle.h"
#include "collect/pacer.h"
#include "collect/pause.h"
#include "collect/shortage.h"

enum {
    LONG_BYTES = 4 * JDI_YOUNG_MAX, /* copying a shorter object costs less than a pause */
    LEAST_SHARE = 4,                /* a long object grows by this share, so that it seldom does */
    GARBAGE_SHARE = 8,              /* an original with this share of the heap is worth a cycle */
};

struct extension {
    struct jdi_space *space;
    size_t head, blocks, more;
};

static void *take_behind(void *argument)
{
    const struct extension *it = argument;
    return jdi_large_prepare_extension(it->space, it->head, it->blocks, it->more) ? argument : NULL;
}

/* Markers and sweepers read an object's length, so it changes in a pause. That also widens the
 * range of the barrier. */
static void lengthen(jd_heap *heap, void *argument)
{
    const struct extension *it = argument;
    jdi_large_extend(heap->space, it->head, it->more);
}

static size_t free_bytes(const struct jdi_space *space)
{
    return jdi_space_limit(space) - JDI_MIN(jdi_space_used(space), jdi_space_limit(space));
}

/* What to add to a long object. Near the limit it is less, so that all the room can be used. */
static size_t growth(const struct jdi_space *space, size_t has, size_t bytes)
{
    size_t ahead = JDI_MIN(has / LEAST_SHARE, free_bytes(space) / 2);
    return jdi_round_up(JDI_MAX(bytes - has, ahead), JDI_BLOCK);
}

static bool extend(jd_thread *thread, size_t offset, size_t has, size_t bytes, bool automatic)
{
    size_t more = growth(thread->space, has, bytes);
    struct extension extension = {thread->space, offset / JDI_BLOCK, has / JDI_BLOCK,
                                  more / JDI_BLOCK};
    jdi_pace(thread, 0, more);
    if (jdi_shortage_waiting(thread->heap->shortage) || /* [refusal] */
        !jdi_blocking(thread, take_behind, &extension))
        return false;
    bool paused = jdi_pause(thread, (struct jdi_pause_request){.cause = "object grew",
                                                               .forced = true,
                                                               .automatic = automatic,
                                                               .inspect = lengthen,
                                                               .argument = &extension});
    if (paused)
        thread->old_bytes += more;
    else
        jdi_large_cancel_extension(thread->space, extension.head, extension.more);
    return paused;
}

struct copying {
    void *to;
    const void *from;
    size_t bytes;
};

static void *copy_data(void *argument)
{
    const struct copying *copying = argument;
    return memcpy(copying->to, copying->from, copying->bytes);
}

/* A trace function that runs in pauses need not cope with half a copy, so no pause may see one. */
static void copy(jd_thread *thread, jd_kind kind, struct copying copying)
{
    if (kind != JD_DATA && !thread->space->kinds.of[kind].in_pauses)
        jd_copy(thread, copying.to, copying.from, copying.bytes / sizeof(void *));
    else if (kind == JD_DATA && copying.bytes > LONG_BYTES)
        jdi_blocking(thread, copy_data, &copying);
    else
        copy_data(&copying);
    if (thread->space->kinds.of[kind].layout == JDI_TRACED) /* its tags may not tell all */
        jd_changed(thread, copying.to);
}

static void *move(jd_thread *thread, void *object, jd_kind kind, size_t has, size_t bytes)
{
    jd_heap *heap = thread->heap;
    /* The sizes of cells lie so close that a buffer which grows by steps would be copied often. */
    if (has > JD_SMALL_MAX && has <= JDI_MEDIUM_MAX)
        bytes = JDI_MAX(bytes, has + has / 3);
    thread->allocator.wants_room = bytes > LONG_BYTES;
    void *larger = jd_abi_alloc(thread, kind, bytes);
    thread->allocator.wants_room = false;
    if (!larger)
        return NULL;
    copy(thread, kind, (struct copying){larger, object, has});
    size_t old = AO_load(&heap->space->old_bytes);
    if (has > LONG_BYTES && has > old / GARBAGE_SHARE && old >= AO_load(&heap->pacer->min_heap) &&
        !heap->client->forbids(heap, true))
        jdi_cycle_request(heap, "object moved");
    return larger;
}

/* Growing in place takes a pause. The program may forbid that, unless no copy fits. */
static void *grow_long(jd_thread *thread, void *object, jd_kind kind, size_t has, size_t bytes)
{
    jd_heap *heap = thread->heap;
    size_t offset = (uintptr_t)object - heap->space->start;
    bool copy_fits = jdi_round_up(bytes, JDI_BLOCK) <= free_bytes(heap->space);
    if (extend(thread, offset, has, bytes, copy_fits))
        return object;
    if (!copy_fits) {
        uint64_t begun = jdi_stall_begin(thread);
        jdi_cycle_await(thread, jdi_cycle_request(heap, "heap full"));
        jdi_stall_end(thread, JDI_STALL_CYCLE, begun);
        if (extend(thread, offset, has, bytes, false))
            return object;
    }
    if (heap->client->forbids(heap, true)) /* the next step would be a copy too */
        bytes = JDI_MAX(bytes, JDI_MIN(has + has / LEAST_SHARE, free_bytes(heap->space) / 2));
    return move(thread, object, kind, has, bytes);
}

void *jd_grow(jd_thread *thread, void *object, size_t bytes)
{
    size_t offset = jdi_object_offset(thread, object, "jd_grow");
    if (!offset)
        return NULL;
    jdi_block block = jdi_block_at(thread->space, offset);
    if (block.kind == JDI_WEAK || block.kind == JDI_EPHEMERON) {
        jdi_error("jd_grow: %p is a weak reference or an ephemeron.", object);
        return NULL;
    }
    size_t has = jdi_cell_bytes(thread->space, block);
    if (bytes <= has)
        return object;
    void *grown = has > LONG_BYTES && bytes <= jdi_space_limit(thread->space)
                      ? grow_long(thread, object, block.kind, has, bytes)
                      : move(thread, object, block.kind, has, bytes);
    jd_keep_alive(object);
    return grown;
}
