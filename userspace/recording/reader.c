#include "recording/reader.h"

#include "recording/database.h"
#include "recording/load.h"

#include <stdlib.h>

void module_clear(struct module *module)
{
    notes_free(module->notes);
    g_bytes_unref(module->code);
    lines_free(module->lines);
}

static void free_module(void *module)
{
    module_clear(module);
    g_free(module);
}

static void free_counters(struct counters *list)
{
    while (list) {
        g_autofree struct counters *counters = list;

        g_bytes_unref(counters->slots);
        list = counters->next;
    }
}

static void free_set(void *data)
{
    struct set *set = data;

    free_counters(set->counters);
    for (int i = 0; set->samples && i < RECORDING_SAMPLES; i++)
        free_counters(set->samples[i].counters);
    g_free(set->samples);
    g_bytes_unref(set->latencies);
    g_bytes_unref(set->probed_latencies);
    g_free(set);
}

static void survey_twins(struct recording *recording)
{
    bool twins = false, twinless = false;

    for (guint i = 0; i < recording->modules->len; i++) {
        struct module *module = recording->modules->pdata[i];

        for (uint32_t j = 0; module->notes && j < module->notes->function_count; j++) {
            twins |= module->notes->functions[j].refusal == NOTE_COUNTED;
            module->has_twinless_blocks |= module->notes->functions[j].refusal == NOTE_REFUSED_NOTES_ONLY;
        }
        twinless |= module->has_twinless_blocks;
    }
    recording->lacks_twins = twinless && !twins;
}

static struct recording *read_from(const char *path, GBytes *bytes,
                                   const struct recording_descriptors *descriptors, unsigned tables,
                                   GError **error)
{
    g_autoptr(Recording) recording = g_new0(struct recording, 1);

    recording->strings = g_string_chunk_new(4096);
    recording->path = g_string_chunk_insert(recording->strings, path);
    recording->bytes = bytes;
    recording->descriptors = descriptors;
    recording->sources = g_ptr_array_new_with_free_func(g_free);
    recording->events = g_ptr_array_new_with_free_func(g_free);
    recording->brief_paths = g_hash_table_new(NULL, NULL);
    recording->names = g_hash_table_new(NULL, NULL);
    recording->modules = g_ptr_array_new_with_free_func(free_module);
    recording->processes = g_ptr_array_new_with_free_func(g_free);
    recording->threads = g_ptr_array_new_with_free_func(g_free);
    recording->sets = g_ptr_array_new_with_free_func(free_set);
    recording->ticks = g_ptr_array_new_with_free_func(g_free);
    recording->losses = g_ptr_array_new_with_free_func(g_free);
    recording->transfers = g_ptr_array_new_with_free_func(g_free);
    if (!recording_load(recording, tables, error))
        return NULL;
    survey_twins(recording);
    return g_steal_pointer(&recording);
}

struct recording *recording_read_tables(const char *path, unsigned tables, GError **error)
{
    return read_from(path, NULL, NULL, tables, error);
}

struct recording *recording_read_bytes(const char *path, GBytes *bytes, GError **error)
{
    return read_from(path, bytes, NULL, ALL_TABLES, error);
}

struct recording *recording_read_descriptors(const char *path,
                                             const struct recording_descriptors *descriptors, GError **error)
{
    return read_from(path, NULL, descriptors, ALL_TABLES, error);
}

struct recording *recording_read(const char *path, GError **error)
{
    struct recording *recording = recording_read_tables(path, ALL_TABLES, error);

    if (!recording)
        g_prefix_error(error, "%s: ", path);
    return recording;
}

bool recording_refresh(struct recording *recording, GError **error)
{
    GPtrArray *const tables[] = {recording->events,    recording->processes, recording->threads,
                                 recording->sets,      recording->ticks,     recording->losses,
                                 recording->transfers, recording->sources};

    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        g_ptr_array_set_size(tables[i], 0);
    g_hash_table_remove_all(recording->brief_paths);
    recording->retired = NULL;
    recording->counter_bytes = 0;
    if (!recording_load(recording, ALL_TABLES & ~TABLE_BIT(TABLE_PIECES), error))
        return false;
    survey_twins(recording);
    return true;
}

void recording_free(struct recording *recording)
{
    if (!recording)
        return;
    g_ptr_array_unref(recording->sources);
    g_ptr_array_unref(recording->events);
    g_hash_table_unref(recording->names);
    g_hash_table_unref(recording->brief_paths);
    g_ptr_array_unref(recording->modules);
    g_ptr_array_unref(recording->processes);
    g_ptr_array_unref(recording->threads);
    g_ptr_array_unref(recording->sets);
    g_ptr_array_unref(recording->ticks);
    g_ptr_array_unref(recording->losses);
    g_ptr_array_unref(recording->transfers);
    g_string_chunk_free(recording->strings);
    g_free(recording);
}

static int compare_id_to_process(const void *id, const void *element)
{
    uint32_t a = *(const uint32_t *)id, b = (*(struct recording_process *const *)element)->id;

    return (a > b) - (a < b);
}

const struct recording_process *recording_parent(const struct recording *recording,
                                                 const struct recording_process *process)
{
    struct recording_process *const *parent =
        bsearch(&process->parent, recording->processes->pdata, recording->processes->len, sizeof(void *),
                compare_id_to_process);

    return parent ? *parent : NULL;
}
