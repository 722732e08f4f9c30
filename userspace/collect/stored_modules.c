#include "collect/stored_modules.h"

#include "collect/module_file.h"

struct stored_modules stored_modules_start(struct ledger *ledger)
{
    return (struct stored_modules){.ledger = ledger, .left_behind = g_hash_table_new(NULL, NULL)};
}

void stored_modules_clear(struct stored_modules *stored)
{
    g_hash_table_unref(stored->left_behind);
    g_clear_error(&stored->first_unreadable);
}

static void tally_untraceable(struct ledger *ledger, const struct notes *notes, const char *label)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < notes->function_count; i++)
        count +=
            notes->functions[i].refusal == NOTE_COUNTED && !function_has_third_body(&notes->functions[i]);
    tally_add(ledger->tally, LOSS_NO_THIRD_BODY, label, count);
    ledger->traces.has_untraceable |= count != 0;
}

/* Returns its number in the recording, or 0. */
static uint32_t store_module(struct stored_modules *stored, const struct module_file *file)
{
    struct ledger *ledger = stored->ledger;
    g_autoptr(GError) error = NULL;
    g_autoptr(Image) image = module_file_open(file, &error);
    const char *identity = image ? image_identity(image, &error) : NULL;

    stored->has_twins |= file->has_twins;
    if (identity && image_notes(image, &error)) {
        uint32_t number = recording_add_module(ledger->writer, identity, image_label(image));

        if (notes_lack_clock(image_notes(image, NULL)))
            g_hash_table_add(ledger->without_clock, GUINT_TO_POINTER(number));
        if (ledger->request->traces)
            tally_untraceable(ledger, image_notes(image, NULL), image_label(image));
        if (recording_store_module(ledger->writer, number, image, file->debug_fd, &error) &&
            module_file_is_unchanged(file, &error)) {
            stored->count++;
            return number;
        }
    }
    tally_add(ledger->tally, LOSS_UNREADABLE_MODULE, error->message, 1);
    if (!stored->first_unreadable)
        stored->first_unreadable = g_steal_pointer(&error);
    return 0;
}

void stored_modules_add(struct stored_modules *stored, const GPtrArray *files)
{
    for (GArray *numbers = stored->ledger->modules; numbers->len < files->len;) {
        uint32_t number = store_module(stored, files->pdata[numbers->len]);

        g_array_append_val(numbers, number);
    }
}

void stored_modules_need(struct stored_modules *stored, const GPtrArray *files, uint32_t number)
{
    if (g_hash_table_remove(stored->left_behind, GUINT_TO_POINTER(number)))
        g_array_index(stored->ledger->modules, uint32_t, number - 1) =
            store_module(stored, files->pdata[number - 1]);
}

void stored_modules_need_all(struct stored_modules *stored, const GPtrArray *files, const GArray *processes)
{
    for (guint i = 0; i < processes->len && g_hash_table_size(stored->left_behind); i++) {
        const GPtrArray *own = g_array_index(processes, struct sighting, i).files;

        for (guint j = 0; j < own->len; j++) {
            const struct module_file *file = own->pdata[j];

            stored_modules_need(stored, files, file ? file->number : 0);
        }
    }
}

void stored_modules_leave_behind(struct stored_modules *stored)
{
    GArray *numbers = stored->ledger->modules;

    for (guint i = 0; i < numbers->len; i++) {
        if (g_array_index(numbers, uint32_t, i))
            g_hash_table_add(stored->left_behind, GUINT_TO_POINTER(i + 1));
        g_array_index(numbers, uint32_t, i) = 0;
    }
}
