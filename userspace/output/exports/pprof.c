/*
 * There is a sample for each source line in each chain of regions. pprof expects a call stack, which a
 * recording does not have, so the open regions stand in for the callers.
 */
#include "output/exports/pprof.h"

#include "analysis/names/demangle.h"
#include "base/text.h"
#include "elf/image.h"
#include "output/exports/proto_message.h"

#include <pprof.pb-c.h>
#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8
#define GZIP_CHUNK_BYTES 65536

/* A function or a location, with the ID that the profile knows it by. */
struct numbered_item {
    struct key key;
    uint64_t id;
};

struct pprof_writer {
    GString *bytes;
    GHashTable *strings; /* from each string to its index in the profile's table */
    struct keyed_list functions;
    struct keyed_list locations;
    GArray *stack; /* room for the locations of one sample */
};

/* Appends a profile that has only the given fields: see proto_message.h. */
#define PUT(writer, ...)                                                                                     \
    message_append(                                                                                          \
        (writer)->bytes,                                                                                     \
        &(Pprof__Profile){PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor), __VA_ARGS__}.base)

/* Returns the string's index, and writes the string if it is new. */
static int64_t put_string(struct pprof_writer *writer, const char *text)
{
    void *index = NULL;

    if (!g_hash_table_lookup_extended(writer->strings, text, NULL, &index)) {
        g_autofree char *printable = text_printable(text);

        index = GUINT_TO_POINTER(g_hash_table_size(writer->strings));
        g_hash_table_insert(writer->strings, g_strdup(text), index);
        PUT(writer, .n_strings = 1, .strings = &printable);
    }
    return GPOINTER_TO_UINT(index);
}

/* The order of the sample types. Bytes come last, because older readers show the last type first. */
static enum metric metric_at(int index)
{
    return index == METRIC_COUNT - 1 ? METRIC_BYTES : index + (index >= METRIC_BYTES);
}

static void put_sample_type(struct pprof_writer *writer, enum metric metric)
{
    Pprof__SampleType type = PPROF__SAMPLE_TYPE__INIT, *list = &type;

    type.name = put_string(writer, metric_name(metric));
    type.unit = put_string(writer, metric_unit(metric) == UNIT_BYTES ? "bytes" : "count");
    PUT(writer, .n_sample_types = 1, .sample_types = &list);
}

static void put_mapping(struct pprof_writer *writer, const struct module *module)
{
    Pprof__Mapping mapping = PPROF__MAPPING__INIT, *list = &mapping;
    g_autofree char *build_id = identity_build_id(module->identity);

    mapping.id = module->index + 1;
    mapping.path = put_string(writer, module->path);
    mapping.build_id = put_string(writer, build_id);
    mapping.has_functions = mapping.has_files = mapping.has_lines = true;
    PUT(writer, .n_mappings = 1, .mappings = &list);
}

static void put_comment(struct pprof_writer *writer, const char *text)
{
    int64_t comment = put_string(writer, text);

    PUT(writer, .n_comments = 1, .comments = &comment);
}

static void put_header(struct pprof_writer *writer, const struct export_job *job)
{
    const struct recording *recording = job->recording;

    put_string(writer, "");
    for (int i = 0; i < METRIC_COUNT; i++)
        put_sample_type(writer, metric_at(i));
    for (guint i = 0; i < recording->modules->len; i++)
        put_mapping(writer, recording->modules->pdata[i]);
    put_comment(writer, job->remarks->title);
    for (guint i = 0; i < job->remarks->notices->len; i++)
        put_comment(writer, g_array_index(job->remarks->notices, struct notice, i).text);

    int64_t default_type = put_string(writer, metric_name(METRIC_BYTES));
    PUT(writer, .started_ns = (int64_t)((uint64_t)recording->info.started_us * 1000),
        .duration_ns = (int64_t)recording->info.duration_ns, .default_type = default_type);
}

/* Sets `id` to the number of the key, counting from 1. Returns whether the key is new. */
static bool number(struct keyed_list *list, struct key key, uint64_t *id)
{
    struct numbered_item *item = keyed_list_get(list, key);
    bool is_new = item->id == 0;

    if (is_new)
        item->id = list->items->len;
    *id = item->id;
    return is_new;
}

static void put_function(struct pprof_writer *writer, uint64_t id, const char *name, const char *symbol,
                         const char *file)
{
    Pprof__Function function = PPROF__FUNCTION__INIT, *list = &function;

    function.id = id;
    function.name = put_string(writer, name);
    function.symbol = put_string(writer, symbol);
    function.file = put_string(writer, file ? file : "");
    PUT(writer, .n_functions = 1, .functions = &list);
}

static void put_location(struct pprof_writer *writer, uint64_t id, uint64_t mapping, uint64_t function,
                         uint32_t line_number)
{
    Pprof__Location location = PPROF__LOCATION__INIT, *list = &location;
    Pprof__Line line = PPROF__LINE__INIT;

    line.function = function;
    line.number = line_number;
    location.id = id;
    location.mapping = mapping;
    location.line = &line;
    PUT(writer, .n_locations = 1, .locations = &list);
}

/*
 * Returns the ID of a line's location. In pprof a function has one file, so a function with code inlined from
 * other files becomes several functions of the same name.
 */
static uint64_t locate_code(struct pprof_writer *writer, const struct place *place)
{
    uint64_t location = 0, function = 0;

    if (!number(&writer->locations, KEY((uintptr_t)place), &location))
        return location;
    if (number(&writer->functions, KEY((uintptr_t)place->function, (uintptr_t)place->source.file),
               &function)) {
        g_autoptr(GString) name = g_string_new(NULL);

        demangle_append(name, place->function->name);
        put_function(writer, function, name->str, place->function->name, place->source.file);
    }
    put_location(writer, location, place->module->index + 1, function, place->source.line);
    return location;
}

/*
 * Returns the ID of a region's location. Its function gets no symbol, or pprof would take the name for C++
 * and cut out whatever is in brackets.
 */
static uint64_t locate_region(struct pprof_writer *writer, const struct owner *owner)
{
    uint64_t location = 0, function = 0;

    if (number(&writer->locations, KEY(0, owner->region), &location)) {
        g_autofree char *name = g_strconcat("region ", owner->region_name, NULL);

        number(&writer->functions, KEY(0, owner->region), &function);
        put_function(writer, function, name, "", NULL);
        put_location(writer, location, 0, function, 0);
    }
    return location;
}

static void put_sample(struct pprof_writer *writer, const struct row *row)
{
    Pprof__Sample sample = PPROF__SAMPLE__INIT, *list = &sample;
    Pprof__Label label = PPROF__LABEL__INIT, *labels = &label;
    int64_t values[METRIC_COUNT];
    uint64_t location = locate_code(writer, row->place);

    g_array_append_val(g_array_set_size(writer->stack, 0), location);
    for (const struct owner *owner = row->owner; owner && owner->region != REGION_NONE;
         owner = owner->outer) {
        location = locate_region(writer, owner);
        g_array_append_val(writer->stack, location);
    }
    for (int i = 0; i < METRIC_COUNT; i++)
        values[i] = (int64_t)MIN(row->self[metric_at(i)], INT64_MAX);
    label.key = put_string(writer, "region");
    label.text = put_string(writer, row->owner->region_name);
    sample.n_locations = writer->stack->len;
    sample.locations = (void *)writer->stack->data;
    sample.n_values = METRIC_COUNT;
    sample.values = values;
    sample.n_labels = 1;
    sample.labels = &labels;
    PUT(writer, .n_samples = 1, .samples = &list);
}

static bool append_gzipped(GString *result, const GString *plain, GError **error)
{
    z_stream stream = {.next_in = (const Bytef *)plain->str, .avail_in = (uInt)plain->len};
    char chunk[GZIP_CHUNK_BYTES];

    if (plain->len > INT32_MAX)
        return fail(error, DBMBPF_ERROR_LIMIT,
                    "a pprof profile cannot hold more than 2 GiB; use --format csv");

    int status = deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
                              Z_DEFAULT_STRATEGY);
    while (status == Z_OK) {
        stream.next_out = (Bytef *)chunk;
        stream.avail_out = sizeof chunk;
        status = deflate(&stream, Z_FINISH);
        g_string_append_len(result, chunk, (gssize)(sizeof chunk - stream.avail_out));
    }
    deflateEnd(&stream);
    return status == Z_STREAM_END ||
           fail(error, DBMBPF_ERROR_SYSTEM, "cannot compress the profile: %s", zError(status));
}

bool export_pprof(struct export_job *job, GError **error)
{
    const struct grouping grouping = {.by = {[BY_REGION] = true, [BY_FUNCTION] = true, [BY_LINE] = true},
                                      .of_chains = true};
    g_autoptr(Join) join = join_new(job->recording, &grouping, error);

    if (!join)
        return false;

    g_autoptr(GString) plain = g_string_new(NULL);
    g_autoptr(GHashTable) strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GArray) stack = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    struct pprof_writer writer = {plain, strings, keyed_list_new(sizeof(struct numbered_item), g_free),
                                  keyed_list_new(sizeof(struct numbered_item), g_free), stack};

    export_add_notices(job, join);
    put_header(&writer, job);
    for (guint i = 0; i < join->rows.items->len; i++) {
        const struct row *row = join->rows.items->pdata[i];

        if (metrics_any(row->self))
            put_sample(&writer, row);
    }
    keyed_list_clear(&writer.functions);
    keyed_list_clear(&writer.locations);
    return append_gzipped(job->bytes, plain, error);
}
