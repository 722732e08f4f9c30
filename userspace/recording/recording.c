#include "recording/recording.h"

#include "base/number.h"

#include <stdlib.h>

bool module_parse(struct module *module, GBytes *note_bytes, GBytes *code, GBytes *line_bytes,
                  GStringChunk *strings)
{
    g_autoptr(Notes) notes = notes_parse(note_bytes, NULL);
    g_autoptr(Lines) lines = lines_parse(line_bytes, strings, NULL);

    if (!notes || !lines || g_bytes_get_size(code) != notes->code_size)
        return false;
    module->notes = g_steal_pointer(&notes);
    module->code = g_bytes_ref(code);
    module->lines = g_steal_pointer(&lines);
    return true;
}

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

        g_bytes_unref(counters->values);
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

struct recording *recording_new(const char *path)
{
    struct recording *recording = g_new0(struct recording, 1);

    recording->strings = g_string_chunk_new(4096);
    recording->path = g_string_chunk_insert(recording->strings, path);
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
    return recording;
}

void recording_drop_rows(struct recording *recording)
{
    GPtrArray *const tables[] = {recording->events,    recording->processes, recording->threads,
                                 recording->sets,      recording->ticks,     recording->losses,
                                 recording->transfers, recording->sources};

    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        g_ptr_array_set_size(tables[i], 0);
    g_hash_table_remove_all(recording->brief_paths);
    recording->retired = NULL;
    recording->counter_bytes = 0;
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
    return COMPARE(*(const uint32_t *)id, (*(struct recording_process *const *)element)->id);
}

/* The processes were read in the order of their ids. */
const struct recording_process *recording_parent(const struct recording *recording,
                                                 const struct recording_process *process)
{
    struct recording_process *const *parent =
        bsearch(&process->parent, recording->processes->pdata, recording->processes->len, sizeof(void *),
                compare_id_to_process);

    return parent ? *parent : NULL;
}
