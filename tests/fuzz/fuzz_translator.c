/* Fuzzes the translator: from reading an ELF file's code to the notes that describe its twin. */
#include "harness.h"
#include "recording/sparse.h"
#include "translate/part_notes.h"
#include "translate/parts.h"
#include "translate/translate.h"
#include "translate/view.h"

#define REQUESTS 40

/* Half of the requests are for code that the twin leads to, and the rest for any address at all. */
static void request(struct twin *twin, GRand *random)
{
    guint links = twin->tables[TWIN_LINKS]->len;
    uint32_t address = g_rand_int(random) % twin->segment->size;
    enum twin_entry_kind kind = g_rand_int(random) % (ENTRY_CROSSING + 1);

    if (links && g_rand_boolean(random)) {
        const struct twin_link *link =
            TWIN_ROW(twin, TWIN_LINKS, struct twin_link, g_rand_int(random) % links);

        address = link->address;
        kind = link->kind;
    }
    translate(twin, address, kind);
    g_assert(twin->is_full || twin_get_entry(twin, address, kind));
}

/* Whatever the file holds, the notes that the translator makes of it must be sound. */
static void describe(const struct twin *twin, struct parts *parts, GRand *random)
{
    g_autoptr(GByteArray) output = g_byte_array_new();
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) code = NULL;
    struct sparse_writer writer = {.bytes = g_byte_array_new()};

    for (uint32_t i = 0; i < twin->counter_count; i++)
        sparse_put(&writer, i, g_rand_int(random) % 3);
    g_autoptr(GBytes) counters = g_byte_array_free_to_bytes(writer.bytes);

    parts_split(parts, counters, output);
    g_autoptr(GBytes) part = parts_close(parts);

    if (g_bytes_get_size(part))
        g_bytes_unref(part_notes_write(part, twin->segment, "input", -1, &code, &error));
    g_assert_no_error(error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(CodeSegment) segment = code_segment_open(harness_file(data, size), 0, UINT64_MAX, NULL);
    g_autofree char *identity = segment ? code_segment_identity(segment, NULL) : NULL;

    if (!identity)
        return 0;
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)size);
    g_autoptr(Twin) twin = twin_new(segment);
    struct parts *parts = parts_new(twin);
    struct view *view = view_new(twin, 0, 0, NULL);

    twin->shape.is_annotated = size % 2;
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < REQUESTS; i++)
            request(twin, random);
        view_update(view);
        describe(twin, parts, random);
    }
    view_close(view);
    view_free(view);
    parts_free(parts);
    return 0;
}
