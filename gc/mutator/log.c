/* The slow path of the write barrier.
 *
 * [logged]: if an old object refers to one without the current colour, and marking will not scan
 * the holder anyway, then the slot is in some thread's log. Every pause empties the logs. While
 * the barrier is off nothing is logged, so no cycle marks, and the next pause promotes everything.
 *
 * On x86-64 inline code only lists its stores. They are judged later, but always before their
 * thread stops running or stops the others. Only a pause changes the colour or the barrier's range,
 * or finds an object dead, so the delay loses nothing.
 *
 * The armed bits of a span are all set whenever it gains an old object. Logging a slot clears
 * its bit, so that it is logged once, and the pause that reads the entry sets it again. Clearing
 * is not atomic: a lost update sets a neighbour's bit again, which only logs that slot twice. */
#include "mutator/log.h"

enum {
    ENTRY_WEIGHT = 32,  /* bytes of nursery that cost a pause as much as one entry */
    CHANGED_SHARE = 16, /* a pause spares no scan of a changed object, so one weighs little */
    CALLS_PER_REPORT = 1 << 16,
};

/* `holder` is an offset into the object that must be scanned if the log has no room. */
static JDI_NOINLINE void log_or_flag(jd_thread *thread, uintptr_t entry, size_t holder)
{
    jd_gray *log = &thread->log.gray;
    if (log->top == log->ceiling && log->top)
        jdi_thread_weigh(thread, (size_t)JDI_SECTION_ENTRIES * ENTRY_WEIGHT);
    if (!jd_gray_push(log, entry))
        jdi_space_flag_rescan(thread->space, holder, JDI_RESCAN_IN_PAUSE);
}

/* Can `address` lead to an object without the current colour? Outside marking only a young one
 * lacks it, which the small table of watermarks tells without a miss on the mark. */
JDI_ALWAYS_INLINE bool may_be_unmarked(const jd_thread *thread, uintptr_t address)
{
    const struct jdi_space *space = thread->space;
    size_t target = address - space->start;
    if (target >= thread->abi.heap_bytes) /* the heap may have grown there since the last pause */
        return target < space->bytes;
    if (!space->marking && !space->config.verified)
        return AO_short_load(&space->watermarks[target / JDI_BLOCK]);
    return jdi_mark(space, target) != space->colour;
}

static JDI_NOINLINE void log_slot(jd_thread *thread, uintptr_t slot)
{
    const struct jdi_space *space = thread->space;
    size_t offset = slot - space->start;
    if (jdi_below_watermark(space, offset) && /* first: an old holder's mark is seldom cached */
        !jdi_mark(space, jdi_cell_start(space, jdi_block_at(space, offset), offset)))
        return;
    unsigned char *armed = &space->armed[offset / JDI_ARMED_SHARE];
    unsigned char bits = AO_char_load(armed), bit = 1u << offset / 8 % 8;
    if (!(bits & bit)) /* it was listed twice */
        return;
    JDI_DELICATE();
    if (JDI_UNLIKELY(space->config.verified)) /* which reads the bit as "not logged" */
        __atomic_fetch_and(armed, ~bit, __ATOMIC_RELAXED);
    else
        AO_char_store(armed, bits & ~bit);
    jd_gray *log = &thread->log.gray;
    if (JDI_LIKELY(log->top != log->ceiling))
        *log->top++ = slot | JDI_ENTRY_SLOT;
    else
        log_or_flag(thread, slot | JDI_ENTRY_SLOT, offset);
}

/* For a word that is no address in the heap as it stands, but may be one by the holder's tags. */
static JDI_NOINLINE void log_if_boxed(jd_thread *thread, uintptr_t slot, uintptr_t word)
{
    const struct jdi_space *space = thread->space;
    jd_kind kind = jdi_block_at(space, slot - space->start).kind;
    if (may_be_unmarked(thread, jdi_decode(&space->kinds.of[kind].tags, word)))
        log_slot(thread, slot);
}

/* A thread that only stores must come to the pacer too, which may end a marking or turn the barrier
 * off. */
JDI_ALWAYS_INLINE void count_calls(jd_thread *thread, unsigned count)
{
    if (JDI_UNLIKELY((thread->barrier_calls += count) % CALLS_PER_REPORT < count)) {
        AO_fetch_and_add(&thread->world->barrier_calls, CALLS_PER_REPORT);
        jdi_thread_poke(thread, true);
    }
}

/* A word that lies in the heap counts as it stands, whatever the tags say: low ones leave it in its
 * object, and the holder may keep plain or inner pointers beside its tagged words. */
JDI_ALWAYS_INLINE void log_if_needed(jd_thread *thread, const void *slot, uintptr_t word)
{
    const struct jdi_space *space = thread->space;
    if (word - space->start < space->bytes) {
        if (may_be_unmarked(thread, word))
            log_slot(thread, (uintptr_t)slot);
    } else if (word & AO_load(&space->kinds.tag_bits) & ~(uintptr_t)(JDI_GRANULE - 1)) {
        log_if_boxed(thread, (uintptr_t)slot, word);
    }
}

void jd_abi_barrier(jd_thread *thread, void *slot, uintptr_t word)
{
    count_calls(thread, 1);
    /* Stores complete in order, and some CPUs fetch a line only when its store's turn has come. */
    JDI_PREFETCH_TO_WRITE(slot);
    log_if_needed(thread, slot, word);
}

void jdi_log_stores(jd_thread *thread)
{
    const struct jdi_space *space = thread->space;
    const jd_abi_store *end = thread->abi.next_store;
    if (end == thread->stores) /* always so for the world's heir, whose count others write */
        return;
    thread->abi.next_store = thread->stores;
    count_calls(thread, (unsigned)(end - thread->stores));
    for (const jd_abi_store *store = thread->stores; space->marking && store < end; store++)
        if (store->word - space->start < thread->abi.heap_bytes)
            __builtin_prefetch(jdi_mark_at(space, store->word - space->start));
    for (const jd_abi_store *store = thread->stores; store < end; store++)
        log_if_needed(thread, store->slot, store->word);
}

/* A link-time optimiser cannot see that the inline barrier's assembly names this. */
__attribute__((used)) void jd_abi_log_stores(jd_thread *thread)
{
    jdi_log_stores(thread);
}

/* The armed bits of the 64 slots that lie around `offset`. Races by design, like the inline test.
 */
JDI_UNSANITIZED static uint64_t armed_around(const struct jdi_space *space, size_t offset)
{
    typedef uint64_t __attribute__((may_alias)) armed_word;
    return ((const volatile armed_word *)space->armed)[offset / JDI_ARMED_SHARE / 8];
}

void jdi_log_slots(jd_thread *thread, uintptr_t *slots, size_t count)
{
    size_t offset = (uintptr_t)slots - thread->abi.heap_start;
    for (size_t done = 0, step; done < count && offset < thread->abi.heap_bytes; done += step) {
        size_t skipped = offset / 8 % 64;
        step = JDI_MIN(count - done, 64 - skipped);
        uint64_t armed = armed_around(thread->space, offset) >> skipped & UINT64_MAX >> (64 - step);
        unsigned calls = 0;
        for (; armed; armed &= armed - 1, calls++) {
            uintptr_t *slot = slots + done + __builtin_ctzll(armed);
            log_if_needed(thread, slot, AO_load((AO_t *)slot));
        }
        count_calls(thread, calls);
        offset += step * 8;
    }
}

/* The slot may be gone by the next pause, so the log gets the value. */
void jdi_log_outside(jd_thread *thread, uintptr_t owner, uintptr_t word)
{
    const struct jdi_space *space = thread->space;
    size_t holder = owner - space->start;
    if (holder >= thread->abi.heap_bytes)
        return;
    jdi_block block = jdi_block_at(space, holder);
    if (word - space->start >= space->bytes)
        word = jdi_decode(&space->kinds.of[block.kind].tags, word);
    if (may_be_unmarked(thread, word) && jdi_mark(space, jdi_cell_start(space, block, holder)))
        log_or_flag(thread, (word & -(uintptr_t)JDI_GRANULE) | JDI_ENTRY_VALUE, holder);
}

void jdi_log_changed(jd_thread *thread, size_t object)
{
    const struct jdi_space *space = thread->space;
    if (!jdi_mark(space, object) || jdi_table_find(&thread->changed, object))
        return;
    jdi_table_add(&thread->changed, object); /* if that fails, it may be logged again */
    jdi_thread_weigh(thread, jdi_cell_bytes(space, jdi_block_at(space, object)) / CHANGED_SHARE);
    log_or_flag(thread, space->start + object, object);
}

void jdi_log_publish(jd_thread *thread)
{
    JDI_CHECK(thread->abi.next_store == thread->stores); /* [logged] */
    jdi_grays_publish(thread->world->logs, &thread->log);
    jdi_table_clear(&thread->changed);
}
