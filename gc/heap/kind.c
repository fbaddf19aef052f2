/* The table of a heap's kinds. */
#include "heap/kind.h"

#include <stdlib.h>
#include <string.h>

#include "os/check.h"

const jd_tags jdi_plain_tags = {.match_mask = 15, .address_mask = UINT64_MAX, .reference_tags = 1};
const jd_tags jdi_any_word_tags = {.address_mask = UINT64_MAX, .reference_tags = 0xffff};

void jdi_kinds_init(struct jdi_kinds *kinds)
{
    struct jdi_kind words = {.layout = JDI_WORDS, .bitmap = 1, .bitmap_words = 1};
    kinds->of[JD_NO_KIND].name = "free memory";
    kinds->of[JD_DATA].name = "JD_DATA";

    words.name = "JD_REFS";
    words.tags = jdi_plain_tags;
    kinds->of[JD_REFS] = words;

    words.name = "JD_CONSERVATIVE";
    words.tags = jdi_any_word_tags;
    words.conservative = true;
    kinds->of[JD_CONSERVATIVE] = words;

    kinds->of[JDI_WEAK] = (struct jdi_kind){.layout = JDI_WEAK_LAYOUT, .name = "weak reference"};
    kinds->of[JDI_EPHEMERON] =
        (struct jdi_kind){.layout = JDI_EPHEMERON_LAYOUT, .name = "ephemeron"};
    kinds->count = JDI_FIRST_CUSTOM_KIND;
    pthread_mutex_init(&kinds->lock, NULL);
}

void jdi_kinds_destroy(struct jdi_kinds *kinds)
{
    for (size_t kind = JDI_FIRST_CUSTOM_KIND; kind < kinds->count; kind++)
        free(kinds->of[kind].name);
}

jd_kind jdi_kinds_add(struct jdi_kinds *kinds, const char *call, const char *name,
                      struct jdi_kind kind)
{
    kind.name = name ? strdup(name) : NULL;
    if (!kind.name) {
        jdi_error("%s: %s.", call, name ? "the system refused memory" : "the name is NULL");
        return JD_NO_KIND;
    }
    bool precise = kind.layout == JDI_WORDS && !kind.conservative;
    for (unsigned i = kind.header_words; precise && i < 64; i++)
        kind.first_words |= (kind.bitmap >> i % kind.bitmap_words & 1) << i;

    pthread_mutex_lock(&kinds->lock);
    jd_kind number = (jd_kind)AO_load(&kinds->count);
    if (number < JD_ABI_KINDS) {
        kinds->of[number] = kind;
        if (kind.tags.address_mask)
            AO_or(&kinds->tag_bits, ~kind.tags.address_mask);
        AO_store_release(&kinds->count, number + 1); /* pairs with jdi_kind_exists */
    }
    pthread_mutex_unlock(&kinds->lock);
    if (number < JD_ABI_KINDS)
        return number;
    free(kind.name);
    jdi_error("%s: the heap already has %u kinds of its own, which is the limit.", call,
              JD_ABI_KINDS - JDI_FIRST_CUSTOM_KIND);
    return JD_NO_KIND;
}
