#include "collect/store/stored_modules.h"

struct stored_modules stored_modules_start(struct snapshot_output *output, bool has_ticks)
{
    return (struct stored_modules){.output = output,
                                   .has_ticks = has_ticks,
                                   .pending = g_hash_table_new(NULL, NULL),
                                   .written = g_hash_table_new(NULL, NULL),
                                   .in_earlier_files = g_hash_table_new(NULL, NULL)};
}

void stored_modules_clear(struct stored_modules *stored)
{
    g_hash_table_unref(stored->pending);
    g_hash_table_unref(stored->in_earlier_files);
    g_hash_table_unref(stored->written);
    g_clear_error(&stored->first_unreadable);
}

/* The address resolver never waits for a module, so the parts that it will need are awaited here too. */
static bool await_parts(const struct stored_modules *stored, const struct module_file *file,
                        uint64_t patience_ns)
{
    bool has_targets = stored->output->request->transfers;
    bool is_over = module_reading_await(file->reading, MODULE_CONTENTS, patience_ns);

    if (stored->has_ticks || has_targets)
        is_over &= module_reading_await(file->reading, MODULE_FACTS, patience_ns);
    if (has_targets)
        is_over &= module_reading_await(file->reading, MODULE_TWINS, patience_ns);
    return is_over;
}

static void ask_for(struct stored_modules *stored, const struct module_file *file)
{
    g_hash_table_add(stored->pending, (void *)file);
    await_parts(stored, file, 0);
}

/* Returns the module's number in the recording, or 0 if it could not be read. */
static uint32_t store_module(struct stored_modules *stored, const struct module_file *file)
{
    struct snapshot_output *output = stored->output;
    const char *label = image_label(file->image);
    g_autoptr(GError) error = NULL;
    g_autoptr(ModuleContents) contents = module_reading_take_contents(file->reading, &error);

    stored->has_twins |= file->has_twins;
    if (!contents) {
        loss_counts_add(output->loss_counts, LOSS_UNREADABLE_MODULE, error->message, 1);
        if (!stored->first_unreadable)
            stored->first_unreadable = g_steal_pointer(&error);
        return 0;
    }
    uint32_t number = recording_add_module(output->writer, contents->identity, label);
    if (contents->lacks_clock)
        g_hash_table_add(output->without_clock, GUINT_TO_POINTER(number));
    if (output->request->traces) {
        loss_counts_add(output->loss_counts, LOSS_NO_THIRD_BODY, label, contents->untraceable);
        output->traces.has_untraceable |= contents->untraceable != 0;
    }
    if (g_hash_table_add(stored->written, GUINT_TO_POINTER(number))) {
        recording_put_contents(output->writer, number, contents->notes, contents->code, contents->lines);
        loss_counts_add(output->loss_counts, LOSS_LINES, contents->why_no_lines,
                        contents->why_no_lines != NULL);
    }
    stored->count++;
    return number;
}

void stored_modules_add(struct stored_modules *stored, const GPtrArray *files)
{
    for (GArray *numbers = stored->output->module_numbers; numbers->len < files->len;) {
        ask_for(stored, files->pdata[numbers->len]);
        g_array_append_vals(numbers, &(uint32_t){0}, 1);
    }
}

void stored_modules_need(struct stored_modules *stored, const struct module_file *file)
{
    if (g_hash_table_remove(stored->in_earlier_files, file))
        ask_for(stored, file);
}

void stored_modules_need_all(struct stored_modules *stored, const GArray *processes)
{
    for (guint i = 0; i < processes->len && g_hash_table_size(stored->in_earlier_files); i++) {
        const GPtrArray *own = g_array_index(processes, struct process_state, i).files;

        for (guint j = 0; j < own->len; j++)
            stored_modules_need(stored, own->pdata[j]);
    }
}

static int compare_numbers(const void *left, const void *right)
{
    return (int)((const struct module_file *)left)->number - (int)((const struct module_file *)right)->number;
}

void stored_modules_write(struct stored_modules *stored, uint64_t patience_ns)
{
    g_autoptr(GList) files = g_list_sort(g_hash_table_get_keys(stored->pending), compare_numbers);

    for (const GList *link = files; link; link = link->next) {
        const struct module_file *file = link->data;

        if (!await_parts(stored, file, patience_ns))
            continue;
        g_array_index(stored->output->module_numbers, uint32_t, file->number - 1) =
            store_module(stored, file);
        g_hash_table_remove(stored->pending, file);
    }
}

bool stored_modules_are_pending(const struct stored_modules *stored, const struct process_state *process)
{
    for (guint i = 0; g_hash_table_size(stored->pending) && i < process->files->len; i++) {
        if (g_hash_table_contains(stored->pending, process->files->pdata[i]))
            return true;
    }
    return false;
}

void stored_modules_begin_file(struct stored_modules *stored, const GPtrArray *files)
{
    GArray *numbers = stored->output->module_numbers;

    g_hash_table_remove_all(stored->written);
    for (guint i = 0; i < numbers->len; i++) {
        if (g_array_index(numbers, uint32_t, i))
            g_hash_table_add(stored->in_earlier_files, files->pdata[i]);
        g_array_index(numbers, uint32_t, i) = 0;
    }
}
