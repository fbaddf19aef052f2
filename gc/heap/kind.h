/* Kinds: where an object keeps its references, and how they are encoded. */
#ifndef JDI_KIND_H
#define JDI_KIND_H

#include <jackdaw.h>
#include <pthread.h>

#include <atomic_ops.h>

enum { JDI_WEAK = JD_REFS + 1, JDI_EPHEMERON, JDI_FIRST_CUSTOM_KIND };

enum jdi_layout {
    JDI_NO_REFERENCES,
    JDI_WORDS,  /* by header_words, bitmap and tags */
    JDI_TRACED, /* by a function */
    JDI_WEAK_LAYOUT,
    JDI_EPHEMERON_LAYOUT,
};

/* Constant once published. */
struct jdi_kind {
    enum jdi_layout layout;
    jd_tags tags;
    bool conservative; /* a word may point anywhere into an object, or at nothing */
    unsigned header_words, bitmap_words;
    uint64_t bitmap;
    uint64_t header_bitmap; /* the header's words that hold references without tags */
    uint64_t first_words;   /* of a precise kind: which of the first 64 are read by its tags */
    jd_trace_fn *trace;
    void *data;
    bool in_pauses;
    char *name;
};

struct jdi_kinds {
    AO_t count;           /* stored with release after the kind is written */
    AO_t tag_bits;        /* atomic; those that some kind masks out of an address */
    pthread_mutex_t lock; /* a leaf, for those who define one */
    struct jdi_kind of[JD_ABI_KINDS];
};

extern const jd_tags jdi_plain_tags, jdi_any_word_tags;

/* `kinds` starts zeroed. */
void jdi_kinds_init(struct jdi_kinds *kinds);
void jdi_kinds_destroy(struct jdi_kinds *kinds);

/* Copies `kind` and `name`. Errors name `call`. */
jd_kind jdi_kinds_add(struct jdi_kinds *kinds, const char *call, const char *name,
                      struct jdi_kind kind);

static inline bool jdi_kind_exists(const struct jdi_kinds *kinds, jd_kind kind)
{
    return kind != JD_NO_KIND && kind < AO_load_acquire(&kinds->count);
}

/* The address in a word, or 0. */
static inline uintptr_t jdi_decode(const jd_tags *tags, uintptr_t word)
{
    bool reference = (word & tags->match_mask) == tags->match_bits &&
                     (tags->reference_tags >> (word >> tags->tag_shift & 15) & 1);
    return reference ? word & tags->address_mask : 0;
}

#endif
