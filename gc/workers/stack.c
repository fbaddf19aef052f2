/* Sections and the stacks made of them. */
#include "workers/stack.h"

#include "os/check.h"

enum {
    CHUNK_SECTIONS = 128,
    CHUNK_BYTES = CHUNK_SECTIONS * sizeof(struct jdi_section),
    BATCH_SECTIONS = 4, /* go between a stack and the supply at once */
};

static bool add_chunk(struct jdi_supply *supply)
{
    struct jdi_section *chunk = jdi_map(CHUNK_BYTES);
    void **record = chunk ? jdi_vector_add(&supply->chunks, sizeof *record) : NULL;
    if (!record) {
        jdi_unmap(chunk, CHUNK_BYTES);
        return false;
    }
    *record = chunk;
    supply->fresh = CHUNK_SECTIONS;
    return true;
}

bool jdi_supply_init(struct jdi_supply *supply)
{
    *supply = (struct jdi_supply){.lock = PTHREAD_MUTEX_INITIALIZER, .most_used = SIZE_MAX};
    return add_chunk(supply);
}

void jdi_supply_limit(struct jdi_supply *supply, size_t bytes)
{
    pthread_mutex_lock(&supply->lock);
    AO_store(&supply->most_used, JDI_MAX(bytes / sizeof(struct jdi_section), 1));
    pthread_mutex_unlock(&supply->lock);
}

static void keep_chunks(struct jdi_supply *supply, size_t count)
{
    void **chunks = supply->chunks.items;
    while (supply->chunks.count > count)
        jdi_unmap(chunks[--supply->chunks.count], CHUNK_BYTES);
}

void jdi_supply_trim(struct jdi_supply *supply)
{
    pthread_mutex_lock(&supply->lock);
    if (supply->used == 0 && supply->chunks.count > 1) {
        keep_chunks(supply, 1);
        supply->free = NULL;
        supply->fresh = CHUNK_SECTIONS;
    }
    pthread_mutex_unlock(&supply->lock);
}

void jdi_supply_destroy(struct jdi_supply *supply)
{
    keep_chunks(supply, 0);
    jdi_vector_free(&supply->chunks);
}

static void add_spare(struct jdi_stack *stack, struct jdi_section *section)
{
    section->next = stack->spares;
    stack->spares = section;
    stack->spare_count++;
}

/* Takes one section, and a few more while they are plentiful and have been used before. */
static bool take_spares(struct jdi_stack *stack)
{
    struct jdi_supply *supply = stack->supply;
    if (AO_load(&supply->used) >= AO_load(&supply->most_used)) /* a full stack asks for each push */
        return false;
    pthread_mutex_lock(&supply->lock);
    size_t most = supply->used + CHUNK_SECTIONS < supply->most_used ? BATCH_SECTIONS : 1;
    bool allowed = supply->used < supply->most_used;
    while (allowed && supply->free && stack->spare_count < most) {
        struct jdi_section *section = supply->free;
        supply->free = section->next;
        add_spare(stack, section);
    }
    if (allowed && !stack->spares && (supply->fresh || add_chunk(supply))) {
        struct jdi_section **chunks = supply->chunks.items;
        add_spare(stack, chunks[supply->chunks.count - 1] + --supply->fresh);
    }
    jdi_count(&supply->used, stack->spare_count);
    pthread_mutex_unlock(&supply->lock);
    return stack->spares;
}

static void return_spares(struct jdi_stack *stack, size_t kept)
{
    struct jdi_supply *supply = stack->supply;
    pthread_mutex_lock(&supply->lock);
    for (; stack->spare_count > kept; stack->spare_count--) {
        jdi_count(&supply->used, (AO_t)-1);
        struct jdi_section *section = stack->spares;
        stack->spares = section->next;
        section->next = supply->free;
        supply->free = section;
    }
    pthread_mutex_unlock(&supply->lock);
}

static void retire(struct jdi_stack *stack, struct jdi_section *section)
{
    add_spare(stack, section);
    if (stack->spare_count > 2 * (size_t)BATCH_SECTIONS)
        return_spares(stack, BATCH_SECTIONS);
}

static void set_top(struct jdi_stack *stack, struct jdi_section *section)
{
    uintptr_t *floor = section->entries;
    stack->top = section;
    stack->gray = (jd_gray){floor + section->count, floor, floor + JDI_SECTION_ENTRIES};
}

bool jd_abi_gray_grow(jd_gray *gray)
{
    struct jdi_stack *stack = (struct jdi_stack *)gray;
    if (!stack->spares && !take_spares(stack))
        return false;
    struct jdi_section *section = stack->spares;
    stack->spares = section->next;
    stack->spare_count--;
    if (stack->top)
        stack->top->count = JDI_SECTION_ENTRIES;
    section->next = stack->top;
    section->count = 0;
    set_top(stack, section);
    return true;
}

bool jd_abi_gray_shrink(jd_gray *gray)
{
    struct jdi_stack *stack = (struct jdi_stack *)gray;
    if (jdi_stack_empty(stack))
        return false;
    struct jdi_section *emptied = stack->top;
    set_top(stack, emptied->next);
    retire(stack, emptied);
    return true;
}

struct jdi_section *jdi_stack_take(struct jdi_stack *stack)
{
    struct jdi_section *list = stack->top;
    if (list && (list->count = (size_t)(stack->gray.top - stack->gray.floor)) == 0) {
        list = list->next;
        add_spare(stack, stack->top);
    }
    if (stack->spares)
        return_spares(stack, 0);
    *stack = (struct jdi_stack){.supply = stack->supply};
    return list;
}

void jdi_stack_adopt(struct jdi_stack *stack, struct jdi_section *section)
{
    JDI_CHECK(jdi_stack_empty(stack));
    if (stack->top)
        retire(stack, stack->top);
    section->next = NULL;
    set_top(stack, section);
}
