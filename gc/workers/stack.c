/* Sections and the stacks made of them. */
#include "workers/stack.h"

#include "os/check.h"

enum { CHUNK_SECTIONS = 128, CHUNK_BYTES = CHUNK_SECTIONS * sizeof(struct jdi_section) };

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
    supply->most_used = JDI_MAX(bytes / sizeof(struct jdi_section), 1);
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

static struct jdi_section *section_new(struct jdi_supply *supply)
{
    struct jdi_section *section = NULL;
    pthread_mutex_lock(&supply->lock);
    if (supply->used < supply->most_used && (supply->free || supply->fresh || add_chunk(supply))) {
        struct jdi_section **chunks = supply->chunks.items;
        supply->used++;
        section = supply->free;
        if (section)
            supply->free = section->next;
        else
            section = chunks[supply->chunks.count - 1] + --supply->fresh;
    }
    pthread_mutex_unlock(&supply->lock);
    return section;
}

void jdi_section_free(struct jdi_supply *supply, struct jdi_section *section)
{
    if (!section)
        return;
    pthread_mutex_lock(&supply->lock);
    section->next = supply->free;
    supply->free = section;
    supply->used--;
    pthread_mutex_unlock(&supply->lock);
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
    struct jdi_section *section = stack->spare ? stack->spare : section_new(stack->supply);
    if (!section)
        return false;
    stack->spare = NULL;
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
    jdi_section_free(stack->supply, stack->spare);
    stack->spare = stack->top;
    set_top(stack, stack->top->next);
    return true;
}

struct jdi_section *jdi_stack_take(struct jdi_stack *stack)
{
    struct jdi_section *list = stack->top;
    if (list && (list->count = (size_t)(stack->gray.top - stack->gray.floor)) == 0) {
        list = list->next;
        jdi_section_free(stack->supply, stack->top);
    }
    jdi_section_free(stack->supply, stack->spare);
    *stack = (struct jdi_stack){.supply = stack->supply};
    return list;
}

void jdi_stack_adopt(struct jdi_stack *stack, struct jdi_section *section)
{
    JDI_CHECK(jdi_stack_empty(stack));
    jdi_section_free(stack->supply, stack->top);
    section->next = NULL;
    set_top(stack, section);
}
