#include "twin_calls.h"

#include "arch/patch.h"
#include "linked_code.h"
#include "recursions.h"

/*
 * `bytes` holds the code of `range`. Calls of the functions in `gated`, which may be NULL, keep going through
 * their gates. Returns whether anything changed.
 */
static bool redirect_in_range(const struct notes *notes, GHashTable *gated, struct address_range range,
                              uint8_t *bytes)
{
    g_autoptr(GArray) calls = linked_code_find_calls(notes, range, bytes);
    bool changed = false;

    for (guint i = 0; i < calls->len; i++) {
        const struct linked_call *call = &g_array_index(calls, struct linked_call, i);

        if (call->callee->refusal != NOTE_COUNTED || !call->callee->block_count ||
            (gated && g_hash_table_contains(gated, call->callee)))
            continue;
        changed |= patch_branch_target(bytes + (call->branch.address - range.start), &call->branch,
                                       notes->blocks[call->callee->first_block].twin.start);
    }
    return changed;
}

static bool redirect_in_function(const struct image *image, const struct notes *notes,
                                 const struct function *function, GHashTable *recursions, GError **error)
{
    /* A call can only be a part of a recursion if its caller and its callee both are. */
    GHashTable *gated = g_hash_table_contains(recursions, function) ? recursions : NULL;
    struct address_range twin = function->twin;
    g_autofree uint8_t *bytes = linked_code_read_range(image, twin, error);
    bool changed = false;

    if (!bytes)
        return false;
    /* Block by block, so that data in one block's inline assembly does not hide the calls of the next. */
    for (uint32_t i = 0; i < function->block_count; i++) {
        struct address_range block = notes->blocks[function->first_block + i].twin;

        changed |= redirect_in_range(notes, gated, block, bytes + (block.start - twin.start));
    }
    changed |= redirect_in_range(notes, gated, function->third_body,
                                 bytes + (function->third_body.start - twin.start));
    return !changed || linked_code_write(image, twin.start, bytes, twin.end - twin.start, error);
}

bool twin_calls_redirect(const struct image *image, const struct notes *notes, GError **error)
{
    g_autoptr(GHashTable) recursions = recursions_find(image, notes, error);

    if (!recursions)
        return false;
    for (uint32_t i = 0; i < notes->function_count; i++) {
        const struct function *function = &notes->functions[i];

        if (function->refusal == NOTE_COUNTED &&
            !redirect_in_function(image, notes, function, recursions, error))
            return false;
    }
    return true;
}
