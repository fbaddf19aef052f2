/* A profile as pprof's protocol buffer, uncompressed. The fields of a message may come in any
 * order, so each location is written when it is first met, and the table of strings last. */
#include "inspect/profile.h"

#include <string.h>

/* The numbers of the fields in pprof's profile.proto. */
enum { SAMPLE_TYPE = 1, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING_TABLE, DROP_FRAMES };
enum { PERIOD_TYPE = 11, PERIOD };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE };
enum { MAPPING_ID = 1, MAPPING_START, MAPPING_LIMIT, MAPPING_OFFSET, MAPPING_FILE };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1 };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYSTEM_NAME };

enum { WIRE_NUMBER = 0, WIRE_BYTES = 2, NUMBER_FIELD_BYTES = 11 };

struct message {
    size_t length;
    unsigned char bytes[(JDI_CALLERS_MAX + 4) * NUMBER_FIELD_BYTES]; /* a sample is the longest */
};

struct writer {
    FILE *file;
    const struct jdi_profile_sites *sites;
    bool complete;
    size_t functions; /* their ids leave no gaps, as pprof numbers its own from their count */
    struct jdi_interned strings;
    struct jdi_interned locations; /* of frames; an id is a number plus one */
    struct jdi_vector ranges;      /* of struct jdi_code_range, without paths; ids likewise */
};

static void put_varint(struct message *message, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        message->bytes[message->length++] = (unsigned char)(value | 0x80);
    message->bytes[message->length++] = (unsigned char)value;
}

static void put_number(struct message *message, unsigned field, uint64_t value)
{
    put_varint(message, field << 3 | WIRE_NUMBER);
    put_varint(message, value);
}

static void put_header(struct message *message, unsigned field, size_t length)
{
    put_varint(message, field << 3 | WIRE_BYTES);
    put_varint(message, length);
}

static void write_bytes(FILE *file, unsigned field, const void *bytes, size_t length)
{
    struct message header = {0};
    put_header(&header, field, length);
    fwrite(header.bytes, 1, header.length, file);
    fwrite(bytes, 1, length, file);
}

static size_t string_number(struct writer *writer, const char *text)
{
    size_t number = 0;
    writer->complete &= jdi_intern(&writer->strings, text, strlen(text), &number);
    return number;
}

static void write_type(struct writer *writer, unsigned field, const char *name, const char *unit)
{
    struct message type = {0};
    put_number(&type, TYPE_NAME, string_number(writer, name));
    put_number(&type, TYPE_UNIT, string_number(writer, unit));
    write_bytes(writer->file, field, type.bytes, type.length);
}

static void write_mapping(const struct jdi_code_range *range, void *argument)
{
    struct writer *writer = argument;
    struct jdi_code_range *copy = jdi_vector_add(&writer->ranges, sizeof *copy);
    if (!copy) {
        writer->complete = false;
        return;
    }
    *copy = (struct jdi_code_range){.start = range->start, .end = range->end};
    struct message mapping = {0};
    put_number(&mapping, MAPPING_ID, writer->ranges.count);
    put_number(&mapping, MAPPING_START, range->start);
    put_number(&mapping, MAPPING_LIMIT, range->end);
    put_number(&mapping, MAPPING_OFFSET, range->offset);
    put_number(&mapping, MAPPING_FILE, string_number(writer, range->path));
    write_bytes(writer->file, MAPPING, mapping.bytes, mapping.length);
}

static size_t mapping_id(const struct writer *writer, uintptr_t address)
{
    const struct jdi_code_range *ranges = writer->ranges.items;
    for (size_t i = 0; i < writer->ranges.count; i++)
        if (address >= ranges[i].start && address < ranges[i].end)
            return i + 1;
    return 0;
}

/* pprof finds C's names in the files. Exported ones are given too, for files that are stripped. */
static void write_location(struct writer *writer, size_t id, uintptr_t frame)
{
    struct message location = {0}, line = {0}, function = {0};
    const char *name;
    put_number(&location, LOCATION_ID, id);
    if (frame & JDI_NAMED_FRAME) {
        name = jdi_interned_at(&writer->sites->names, frame & ~JDI_NAMED_FRAME);
    } else {
        uintptr_t call = frame - 1; /* the return address may belong to the next line */
        put_number(&location, LOCATION_MAPPING, mapping_id(writer, call));
        put_number(&location, LOCATION_ADDRESS, call);
        name = jdi_function_at(call);
    }
    if (name) {
        size_t function_id = ++writer->functions;
        put_number(&function, FUNCTION_ID, function_id);
        put_number(&function, FUNCTION_NAME, string_number(writer, name));
        if (!(frame & JDI_NAMED_FRAME)) /* which lets pprof demangle it */
            put_number(&function, FUNCTION_SYSTEM_NAME, string_number(writer, name));
        write_bytes(writer->file, FUNCTION, function.bytes, function.length);
        put_number(&line, LINE_FUNCTION, function_id);
        put_header(&location, LOCATION_LINE, line.length);
        put_number(&location, LINE_FUNCTION, function_id);
    }
    write_bytes(writer->file, LOCATION, location.bytes, location.length);
}

static size_t location_id(struct writer *writer, uintptr_t frame)
{
    size_t known = jdi_interned_count(&writer->locations), number = 0;
    writer->complete &= jdi_intern(&writer->locations, &frame, sizeof frame, &number);
    if (number == known)
        write_location(writer, number + 1, frame);
    return number + 1;
}

/* How many frames lie in the collector's own shared library. If it is part of the program, which is
 * mapping 1, DROP_FRAMES removes them by name. */
static size_t own_frames(const struct writer *writer, const uintptr_t *frames, size_t depth)
{
    size_t own = mapping_id(writer, (uintptr_t)jdi_callers), count = 0;
    while (own > 1 && count + 1 < depth && mapping_id(writer, frames[count]) == own)
        count++;
    return count;
}

static void write_sample(struct writer *writer, size_t stack)
{
    const struct jdi_profile_sites *sites = writer->sites;
    const uintptr_t *frames = jdi_interned_at(&sites->stacks, stack);
    size_t depth = jdi_interned_length(&sites->stacks, stack) / sizeof *frames;
    struct message sample = {0};
    for (size_t i = own_frames(writer, frames, depth); i < depth; i++)
        put_number(&sample, SAMPLE_LOCATION, location_id(writer, frames[i]));

    struct jdi_profile_totals totals = ((struct jdi_profile_totals *)sites->totals.items)[stack];
    put_number(&sample, SAMPLE_VALUE, (uint64_t)totals.allocated_objects);
    put_number(&sample, SAMPLE_VALUE, (uint64_t)totals.allocated_bytes);
    put_number(&sample, SAMPLE_VALUE, (uint64_t)totals.live_objects);
    put_number(&sample, SAMPLE_VALUE, (uint64_t)totals.live_bytes);
    write_bytes(writer->file, SAMPLE, sample.bytes, sample.length);
}

bool jdi_profile_print(FILE *file, const struct jdi_profile_sites *sites, size_t every)
{
    struct writer writer = {.file = file, .sites = sites, .complete = true};
    string_number(&writer, ""); /* must be the first */
    write_type(&writer, SAMPLE_TYPE, "alloc_objects", "count");
    write_type(&writer, SAMPLE_TYPE, "alloc_space", "bytes");
    write_type(&writer, SAMPLE_TYPE, "inuse_objects", "count");
    write_type(&writer, SAMPLE_TYPE, "inuse_space", "bytes");
    write_type(&writer, PERIOD_TYPE, "space", "bytes");

    struct message numbers = {0};
    put_number(&numbers, PERIOD, every);
    put_number(&numbers, DROP_FRAMES, string_number(&writer, "jd_alloc|jd_abi_.*|jdi_.*"));
    fwrite(numbers.bytes, 1, numbers.length, file);

    jdi_each_code_range(write_mapping, &writer);
    for (size_t i = 0; i < jdi_interned_count(&sites->stacks); i++)
        write_sample(&writer, i);
    for (size_t i = 0; i < jdi_interned_count(&writer.strings); i++)
        write_bytes(file, STRING_TABLE, jdi_interned_at(&writer.strings, i),
                    jdi_interned_length(&writer.strings, i));

    jdi_interned_free(&writer.strings);
    jdi_interned_free(&writer.locations);
    jdi_vector_free(&writer.ranges);
    return writer.complete;
}
