/* Typed objects, the program's own kinds, and gcj's.
 *
 * The collector scans by a bitmap of up to 64 words that repeats, which is exact for an object of
 * no more words. Other objects get a kind that is traced by descriptors.c. */
#include "libgc/dropin.h"

enum { MOST_KINDS = 64, FIRST_OWN_KIND = 4, SHORT_BYTES = 64 * sizeof(void *) };
enum { GCJ_DEBUG_ARGUMENT = 1 }; /* for the mark procedure of GC_debug_gcj_malloc's objects */

struct gc_kind gc_kinds[JD_ABI_KINDS];

/* Both tables only grow, under the allocation lock. */
static struct own_kind {
    unsigned long descriptor;
    jd_kind kind;
    bool is_short;   /* `kind` is exact only up to SHORT_BYTES */
    AO_t for_longer; /* atomic; the kind beyond that, once it is needed */
} own_kinds[MOST_KINDS];
static unsigned kind_count = FIRST_OWN_KIND;

enum { TYPED_BITS = 9, TYPED_PLACES = 1 << TYPED_BITS }; /* of a hash table that never fills */
_Static_assert((int)JD_ABI_KINDS < TYPED_PLACES, "each kind takes a place");

static struct typed_kind {
    unsigned long descriptor;
    unsigned words; /* after which the layout repeats; 0 if it never does */
    AO_t kind;      /* atomic; stored with release after the rest, and 0 in a free place */
} typed_kinds[TYPED_PLACES];

void gc_kinds_init(void)
{
    gc_uncollectable_kind = gc_core_kind_by_bitmap("uncollectable", 1, 1);
    gc_uncollectable_data_kind = gc_core_kind_by_bitmap("uncollectable data", 0, 1);
    const jd_kind first[FIRST_OWN_KIND] = {JD_DATA, JD_CONSERVATIVE, gc_uncollectable_kind,
                                           gc_uncollectable_data_kind};
    for (int number = 0; number < FIRST_OWN_KIND; number++) {
        bool pinned = number >= GC_UNCOLLECTABLE;
        own_kinds[number].kind = first[number];
        gc_kinds[first[number]] =
            (struct gc_kind){.number = number, .all_pinned = pinned, .some_pinned = pinned};
    }
}

static bool is_short(size_t bytes)
{
    return bytes <= SHORT_BYTES - (GC_all_interior_pointers != 0);
}

static jd_kind define(const char *name, unsigned long descriptor, unsigned words)
{
    uint64_t bitmap;
    if (words && gc_descriptor_bitmap(descriptor, &bitmap))
        return gc_core_kind_by_bitmap(name, bitmap, words);
    return gc_core_kind_by_function(name, gc_descriptor_trace, (void *)descriptor);
}

/* JD_NO_KIND if there is none, and then `place` is where it would be. */
static jd_kind find_typed(unsigned long descriptor, unsigned words, size_t *place)
{
    size_t i = (descriptor ^ descriptor >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - TYPED_BITS);
    for (;; i = (i + 1) % TYPED_PLACES) {
        jd_kind kind = (jd_kind)AO_load_acquire(&typed_kinds[i].kind);
        *place = i;
        if (!kind || (typed_kinds[i].descriptor == descriptor && typed_kinds[i].words == words))
            return kind;
    }
}

/* Scanning every word is always safe, and is what happens once kinds run short. */
static jd_kind typed_kind(unsigned long descriptor, unsigned words)
{
    size_t place;
    gc_own_thread();
    jd_kind kind = find_typed(descriptor, words, &place);
    if (!kind && gc_core_kinds_left() > MOST_KINDS) {
        GC_alloc_lock();
        kind = find_typed(descriptor, words, &place);
        if (!kind && (kind = define("typed", descriptor, words))) {
            gc_kinds[kind].number = GC_NORMAL;
            gc_kinds[kind].interpreted = gc_descriptor_interprets(descriptor);
            typed_kinds[place].descriptor = descriptor;
            typed_kinds[place].words = words;
            AO_store_release(&typed_kinds[place].kind, kind);
        }
        GC_alloc_unlock();
    }
    return kind ? kind : JD_CONSERVATIVE;
}

GC_EXPORT void *GC_malloc_explicitly_typed(size_t bytes, unsigned long descriptor)
{
    bool by_length = (descriptor & GC_DESCRIPTOR_TAG) == GC_BY_LENGTH;
    if (by_length && descriptor >= bytes)
        return GC_malloc(bytes);
    bool exact = is_short(bytes) || descriptor == GC_BY_BITMAP;
    return gc_alloc(typed_kind(descriptor, exact ? 64 : 0), bytes);
}
GC_ALIAS(GC_malloc_explicitly_typed_ignore_off_page, GC_malloc_explicitly_typed);

GC_EXPORT void *GC_calloc_explicitly_typed(size_t count, size_t bytes, unsigned long descriptor)
{
    size_t total, words = bytes / sizeof(void *);
    uint64_t bitmap;
    if (__builtin_mul_overflow(count, bytes, &total))
        total = SIZE_MAX;
    if (bytes % sizeof(void *) == 0 && words >= 1 && words <= 64 &&
        gc_descriptor_bitmap(descriptor, &bitmap))
        return gc_alloc(typed_kind(descriptor, (unsigned)words), total);
    return count == 1 ? GC_malloc_explicitly_typed(bytes, descriptor) : GC_malloc(total);
}

/* Only ever passed back to GC_new_kind, which has no use for it. */
GC_EXPORT void **GC_new_free_list(void)
{
    static void *list[JD_ABI_RUNS * 2 + 1];
    return list;
}
GC_ALIAS(GC_new_free_list_inner, GC_new_free_list);

static void trace_adding_size(jd_tracer *tracer, void *object, size_t bytes, void *descriptor)
{
    gc_descriptor_trace(tracer, object, bytes, (void *)((uintptr_t)descriptor + bytes));
}

unsigned GC_new_kind(void **list, unsigned long descriptor, int adds_size, int clears)
{
    (void)list;
    (void)clears;
    struct own_kind own = {.descriptor = descriptor};
    uint64_t bitmap;
    gc_own_thread();
    GC_alloc_lock();
    if (!adds_size || (descriptor & GC_DESCRIPTOR_TAG) == GC_BY_PROCEDURE) {
        own.kind = define("custom", descriptor, 64);
        own.is_short = gc_descriptor_bitmap(descriptor, &bitmap) && bitmap;
    } else if (descriptor == GC_BY_LENGTH) {
        own.kind = gc_core_kind_by_bitmap("custom", 1, 1);
    } else {
        own.kind = gc_core_kind_by_function("custom", trace_adding_size, (void *)descriptor);
    }
    unsigned number = kind_count++;
    if (!own.kind || number >= MOST_KINDS)
        gc_die("GC_new_kind: out of memory, or past the limit of %d", MOST_KINDS - FIRST_OWN_KIND);
    own_kinds[number] = own;
    gc_kinds[own.kind].number = (int)number;
    gc_kinds[own.kind].interpreted = gc_descriptor_interprets(descriptor);
    GC_alloc_unlock();
    return number;
}
GC_ALIAS(GC_new_kind_inner, GC_new_kind);

static struct own_kind *numbered(int number)
{
    gc_own_thread();
    if (number < 0 || number >= MOST_KINDS || !own_kinds[number].kind)
        gc_die("there is no libgc kind %d", number);
    return &own_kinds[number];
}

/* If kinds have run short, the layout repeats in a long object, which only keeps more. */
static jd_kind kind_for(int number, size_t bytes)
{
    struct own_kind *own = numbered(number);
    if (!own->is_short || is_short(bytes))
        return own->kind;
    if (!AO_load(&own->for_longer) && gc_core_kinds_left() > MOST_KINDS) {
        GC_alloc_lock();
        jd_kind kind = own->for_longer ? JD_NO_KIND : define("custom", own->descriptor, 0);
        if (kind) {
            gc_kinds[kind] = gc_kinds[own->kind];
            AO_store_release(&own->for_longer, kind); /* pairs with the acquire below */
        }
        GC_alloc_unlock();
    }
    jd_kind longer = (jd_kind)AO_load_acquire(&own->for_longer);
    return longer ? longer : own->kind;
}

void *GC_generic_malloc(size_t bytes, int number)
{
    return gc_alloc(kind_for(number, bytes), bytes);
}
GC_ALIAS(GC_generic_malloc_ignore_off_page, GC_generic_malloc);
GC_ALIAS(GC_generic_or_special_malloc, GC_generic_malloc);
GC_ALIAS(GC_debug_generic_or_special_malloc, GC_generic_malloc);
GC_ALIAS(GC_malloc_kind, GC_generic_malloc);
GC_ALIAS(GC_malloc_kind_global, GC_generic_malloc);

GC_EXPORT void *GC_generic_malloc_uncollectable(size_t bytes, int number)
{
    if (number == GC_POINTER_FREE || number == GC_NORMAL)
        number = number == GC_NORMAL ? GC_UNCOLLECTABLE : GC_UNCOLLECTABLE_DATA;
    jd_kind kind = kind_for(number, bytes);
    gc_kinds[kind].some_pinned = true;
    return gc_pin(gc_alloc(kind, bytes));
}

GC_EXPORT void GC_generic_malloc_many(size_t bytes, int number, void **list)
{
    jd_kind kind = kind_for(number, bytes - (bytes && GC_all_interior_pointers));
    if (!gc_kinds[kind].all_pinned && !gc_kinds[kind].disclaim)
        gc_alloc_many(kind, bytes, list);
    else if ((*list = gc_alloc(kind, bytes)))
        *(void **)*list = NULL;
}

void GC_register_disclaim_proc(int number, gc_object_test_fn *disclaim, int keeps_referents)
{
    const struct own_kind *own = numbered(number);
    if (number < FIRST_OWN_KIND)
        gc_die("GC_register_disclaim_proc: kind %d does not come from GC_new_kind", number);
    GC_alloc_lock();
    gc_disclaim_set(own->kind, disclaim, keeps_referents);
    if (own->for_longer)
        gc_disclaim_set((jd_kind)own->for_longer, disclaim, keeps_referents);
    GC_alloc_unlock();
}

/* ---- gcj: an object's first word leads to its type, whose second word is the descriptor. ---- */

GC_EXPORT int GC_gcj_kind, GC_gcj_debug_kind;

GC_EXPORT void GC_init_gcj_malloc(int number, gc_procedure_fn *procedure)
{
    gc_own_thread();
    GC_alloc_lock();
    if (!GC_gcj_kind) {
        gc_procedure_set((unsigned)number, procedure);
        unsigned long debug = gc_procedure_descriptor((unsigned)number, GCJ_DEBUG_ARGUMENT);
        GC_gcj_debug_kind = (int)GC_new_kind(NULL, debug, false, true);
        GC_gcj_kind = (int)GC_new_kind(NULL, gc_descriptor_in_type(sizeof(void *)), false, true);
    }
    GC_alloc_unlock();
}

static void *allocate_with_type(size_t bytes, void *type, int number)
{
    if (!number)
        gc_die("GC_gcj_malloc: GC_init_gcj_malloc must be called first");
    void **object = GC_generic_malloc(bytes, number);
    if (object)
        *object = type;
    return object;
}

GC_EXPORT void *GC_gcj_malloc(size_t bytes, void *type)
{
    return allocate_with_type(bytes, type, GC_gcj_kind);
}
GC_ALIAS(GC_gcj_malloc_ignore_off_page, GC_gcj_malloc);

GC_EXPORT void *GC_debug_gcj_malloc(size_t bytes, void *type)
{
    return allocate_with_type(bytes, type, GC_gcj_debug_kind);
}
