#include "early_calls.h"

#include "code.h"

/* Appends the functions that `caller` names and that are not in `found` yet. */
static void add_callees(const struct image *image, const struct notes *notes, const struct function *caller,
                        GHashTable *found, GPtrArray *pending)
{
    size_t size = caller->code.end - caller->code.start;
    g_autofree uint8_t *bytes = g_malloc(size + 1);

    if (!code_read(image, caller->code.start, bytes, size, NULL))
        return;
    g_autoptr(GArray) branches = code_find_branches(caller->code, bytes);

    for (guint i = 0; i < branches->len; i++) {
        const struct function *callee = code_callee(notes, &g_array_index(branches, struct outline, i));

        if (callee && g_hash_table_add(found, (void *)callee))
            g_ptr_array_add(pending, (void *)callee);
    }
}

GHashTable *early_calls_find(const struct image *image, const struct notes *notes)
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
