#include "resolver_callees.h"

#include "linked_code.h"

/* Adds to `found` the functions that `caller` calls, and to `pending` those of them that are new. */
static void add_callees(const struct image *image, const struct notes *notes, const struct function *caller,
                        GHashTable *found, GPtrArray *pending)
{
    g_autofree uint8_t *bytes = linked_code_read_range(image, caller->code, NULL);

    if (!bytes)
        return;
    g_autoptr(GArray) calls = linked_code_find_calls(notes, caller->code, bytes);

    for (guint i = 0; i < calls->len; i++) {
        const struct function *callee = g_array_index(calls, struct linked_call, i).callee;

        if (g_hash_table_add(found, (void *)callee))
            g_ptr_array_add(pending, (void *)callee);
    }
}

/* Returns a set of struct function. */
static GHashTable *find_callees(const struct image *image, const struct notes *notes)
{
    GHashTable *found = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) pending = g_ptr_array_new();

    for (uint32_t i = 0; i < notes->function_count; i++) {
        if (notes->functions[i].refusal == NOTE_REFUSED_RESOLVER)
            g_ptr_array_add(pending, &notes->functions[i]);
    }
    for (guint i = 0; i < pending->len; i++)
        add_callees(image, notes, pending->pdata[i], found, pending);
    return found;
}

bool resolver_callees_flag(const struct image *image, const struct notes *notes, GError **error)
{
    g_autoptr(GHashTable) callees = find_callees(image, notes);

    for (uint32_t i = 0; i < notes->function_count; i++) {
        const struct function *function = &notes->functions[i];
        uint8_t flags = function->flags | NOTE_FUNCTION_EARLY;

        if (g_hash_table_contains(callees, function) &&
            !linked_code_write(image, function->flags_address, &flags, sizeof flags, error))
            return false;
    }
    return true;
}
