/* libgc's descriptors, which say where an object keeps its pointers, and mark procedures.
 *
 * A mark procedure may write, and may follow memory outside the heap, where no page is tracked. So
 * it runs only in pauses, and in each that the program sees for every old object of its kind. */
#include "libgc/dropin.h"

enum {
    TAG_BITS = 2,
    MOST_PROCEDURES = 64,
    FIRST_PROCEDURE = 8, /* those below it are for the program to name */
    TYPE_BIAS = 16,      /* in a descriptor that leads through the object's first word */
};

/* Under the allocation lock. */
static gc_procedure_fn *procedures[MOST_PROCEDURES];
static unsigned procedure_count = FIRST_PROCEDURE;
static struct jdi_vector long_bitmaps; /* of words: a count of bits, those bits, and so on */
bool gc_has_procedures;

static gc_procedure_fn by_long_bitmap;

void gc_procedure_set(unsigned number, gc_procedure_fn *procedure)
{
    if (number >= MOST_PROCEDURES)
        gc_die("there is no room for mark procedure %u: GC_new_proc gives %d to %d", number,
               FIRST_PROCEDURE, MOST_PROCEDURES - 1);
    procedures[number] = procedure;
    gc_has_procedures |= procedure && procedure != by_long_bitmap;
}

GC_EXPORT unsigned GC_new_proc(gc_procedure_fn *procedure)
{
    GC_alloc_lock();
    unsigned number = procedure_count++;
    gc_procedure_set(number, procedure);
    GC_alloc_unlock();
    return number;
}
GC_ALIAS(GC_new_proc_inner, GC_new_proc);

unsigned long gc_procedure_descriptor(unsigned number, unsigned long argument)
{
    return (argument * MOST_PROCEDURES + number) << TAG_BITS | GC_BY_PROCEDURE;
}

GC_EXPORT jd_tracer *GC_mark_and_push(void *object, jd_tracer *top, void *limit, void **slot)
{
    (void)limit;
    gc_core_trace_word(top, slot, object);
    return top;
}

static bool has_bit(const unsigned long *bitmap, size_t bit)
{
    return bitmap[bit / 64] >> bit % 64 & 1;
}

static void trace_bits(jd_tracer *tracer, void **object, const unsigned long *bitmap, size_t words)
{
    for (size_t i = 0; i < words; i++)
        if (has_bit(bitmap, i))
            gc_core_trace_word(tracer, &object[i], object[i]);
}

static jd_tracer *by_long_bitmap(void *object, jd_tracer *top, void *limit, unsigned long index)
{
    (void)limit;
    const unsigned long *bitmap = (unsigned long *)long_bitmaps.items + index;
    trace_bits(top, object, bitmap + 1, JDI_MIN(bitmap[0], GC_size(object) / sizeof(void *)));
    return top;
}

static bool append(unsigned long word)
{
    unsigned long *place = jdi_vector_add(&long_bitmaps, sizeof *place);
    if (place)
        *place = word;
    return place != NULL;
}

static unsigned long describe_long(const unsigned long *bitmap, size_t words)
{
    static unsigned procedure;
    GC_alloc_lock();
    procedure = procedure ? procedure : GC_new_proc(by_long_bitmap);
    size_t index = long_bitmaps.count;
    bool stored = append(words);
    for (size_t i = 0; stored && i < (words + 63) / 64; i++)
        stored = append(bitmap[i]);
    GC_alloc_unlock();
    return stored ? gc_procedure_descriptor(procedure, index) : words * sizeof(void *);
}

GC_EXPORT unsigned long GC_make_descriptor(const unsigned long *bitmap, size_t words)
{
    while (words > 0 && !has_bit(bitmap, words - 1))
        words--;
    size_t pointers = 0;
    for (size_t i = 0; i < words; i++)
        pointers += has_bit(bitmap, i);
    if (words > GC_BITMAP_WORDS)
        return pointers == words ? words * sizeof(void *) : describe_long(bitmap, words);
    unsigned long descriptor = GC_BY_BITMAP;
    for (size_t i = 0; i < words; i++)
        descriptor |= (unsigned long)has_bit(bitmap, i) << (63 - i);
    return descriptor;
}

bool gc_descriptor_bitmap(unsigned long descriptor, uint64_t *bitmap)
{
    size_t words = descriptor / sizeof(void *);
    *bitmap = 0;
    if ((descriptor & GC_DESCRIPTOR_TAG) == GC_BY_LENGTH && words <= 64) {
        *bitmap = words == 64 ? UINT64_MAX : ((uint64_t)1 << words) - 1;
        return true;
    }
    if ((descriptor & GC_DESCRIPTOR_TAG) != GC_BY_BITMAP)
        return false;
    for (unsigned long bits = descriptor - GC_BY_BITMAP; bits; bits &= bits - 1)
        *bitmap |= (uint64_t)1 << (63 - __builtin_ctzl(bits));
    return true;
}

bool gc_descriptor_interprets(unsigned long descriptor)
{
    if ((descriptor & GC_DESCRIPTOR_TAG) == GC_BY_PROCEDURE)
        return procedures[(descriptor >> TAG_BITS) % MOST_PROCEDURES] != by_long_bitmap;
    return (descriptor & GC_DESCRIPTOR_TAG) == GC_PER_OBJECT;
}

unsigned long gc_descriptor_in_type(size_t offset)
{
    return (0 - offset - TYPE_BIAS) | GC_PER_OBJECT;
}

/* The descriptor that the object holds, or that its type does. A new object has none yet. */
static unsigned long own_descriptor(jd_tracer *tracer, char *object, unsigned long descriptor)
{
    long place = (long)(descriptor - GC_PER_OBJECT);
    if (place >= 0)
        return *(unsigned long *)(object + place);
    char *type = *(char **)object;
    gc_core_trace_word(tracer, object, type); /* pauses read it even once the object is garbage */
    return type ? *(unsigned long *)(type - place - TYPE_BIAS) : GC_BY_LENGTH;
}

static void call_procedure(jd_tracer *tracer, void *object, unsigned long call)
{
    gc_procedure_fn *procedure = procedures[call % MOST_PROCEDURES];
    if (!procedure)
        gc_die("a descriptor names mark procedure %lu, which was never set",
               call % MOST_PROCEDURES);
    struct gc_marker outer = gc_marker;
    gc_marker = (struct gc_marker){.tracer = tracer};
    procedure(object, tracer, (void *)UINTPTR_MAX, call / MOST_PROCEDURES);
    gc_marker = outer;
}

void gc_descriptor_trace(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    unsigned long descriptor = (uintptr_t)data;
    uint64_t bitmap;
    if (gc_pause_is_hidden)
        return;
    if ((descriptor & GC_DESCRIPTOR_TAG) == GC_PER_OBJECT)
        descriptor = own_descriptor(tracer, object, descriptor);
    if ((descriptor & GC_DESCRIPTOR_TAG) == GC_BY_PROCEDURE)
        call_procedure(tracer, object, descriptor >> TAG_BITS);
    else if (gc_descriptor_bitmap(descriptor, &bitmap))
        trace_bits(tracer, object, &bitmap, JDI_MIN(bytes / sizeof(void *), 64));
    else
        jd_trace_range(tracer, object, JDI_MIN(bytes, descriptor));
}
