/* The slow path of the write barrier.
 *
 * [logged]: if an old object refers to one without the current colour, and marking will not scan
 * the holder anyway, then the slot is in some thread's log. Every pause empties the logs.
 *
 * The armed bits of a span are all set whenever it gains an old object. Logging a slot clears
 * its bit, so that it is logged once, and the pause that reads the entry sets it again. Clearing
 * is not atomic: a lost update sets a neighbour's bit again, which only logs that slot twice. */
#include "mutator/thread.h"

enum { ENTRY_WEIGHT = 32 }; /* bytes of nursery that cost a pause as much as one entry */

static void weigh(jd_thread *thread, size_t bytes)
{
    struct jdi_world *world = thread->world;
    if (AO_fetch_and_add(&world->nursery_used, bytes) + bytes >= AO_load(&world->nursery_limit))
        jdi_thread_poke(thread, true); /* its next safepoint starts the pause */
}

bool jdi_log(jd_thread *thread, uintptr_t entry, size_t bytes)
{
    jd_gray *log = &thread->log.gray;
    if (log->top == log->ceiling && log->top)
        bytes += (size_t)JDI_SECTION_ENTRIES * ENTRY_WEIGHT;
    if (bytes)
        weigh(thread, bytes);
    return jd_gray_push(log, entry);
}

static JDI_NOINLINE void log_or_flag(jd_thread *thread, uintptr_t entry, size_t bytes)
{
    if (!jdi_log(thread, entry, bytes))
        jdi_space_flag_rescan(thread->space, entry - thread->space->start, JDI_RESCAN_IN_PAUSE);
}

void jd_abi_barrier(jd_thread *thread, void *slot, uintptr_t word)
{
    const struct jdi_space *space = thread->space;
    size_t offset = (uintptr_t)slot - space->start;
    jdi_block block = jdi_block_at(space, offset);
    /* The watermark first: an old holder's mark is seldom in the cache. */
    if (offset < AO_load(&space->spans[block.head].watermark) &&
        !jdi_mark(space, jdi_cell_start(space, block, offset)))
        return;
    if (block.kind != JD_REFS)
        word = jdi_decode(&space->kinds.of[block.kind].tags, word);
    size_t target = word - space->start;
    /* One branch: whether a value is NULL is hard to predict, and often waits for memory. */
    size_t inside = -(size_t)(target < space->bytes);
    if (((jdi_mark(space, target & inside) ^ space->colour) & inside) == 0)
        return;

    unsigned char *armed = &space->armed[offset / JDI_ARMED_SHARE];
    unsigned char bits = AO_char_load(armed);
    JDI_DELICATE();
    AO_char_store(armed, bits & ~(1u << offset / 8 % 8));
    jd_gray *log = &thread->log.gray;
    if (JDI_LIKELY(log->top != log->ceiling))
        *log->top++ = (uintptr_t)slot | JDI_ENTRY_SLOT;
    else
        log_or_flag(thread, (uintptr_t)slot | JDI_ENTRY_SLOT, 0);
}

void jdi_log_changed(jd_thread *thread, size_t object)
{
    const struct jdi_space *space = thread->space;
    const jd_gray *log = &thread->log.gray;
    uintptr_t entry = space->start + object;
    bool repeated = log->top != log->floor && log->top[-1] == entry;
    if (jdi_mark(space, object) && !repeated)
        log_or_flag(thread, entry, jdi_cell_bytes(space, jdi_block_at(space, object)));
}
