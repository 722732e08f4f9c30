#include "early_calls.h"

#include <Zydis/Zydis.h>
#include <unistd.h>

/* Appends the functions that `caller` names and that are not in `found` yet. */
static void add_callees(const struct image *image, const struct notes *notes, const struct function *caller,
                        GHashTable *found, GPtrArray *pending)
{
    size_t size = caller->code.end - caller->code.start;
    g_autofree uint8_t *bytes = g_malloc(size + 1);
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    uint64_t offset = 0;

    if (!image_file_offset(image, caller->code.start, &offset) ||
        pread(image_fd(image), bytes, size, (off_t)offset) != (ssize_t)size)
        return;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (size_t at = 0;
         ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes + at, size - at, &instruction));) {
        at += instruction.length;
        if (!instruction.raw.imm[0].is_relative)
            continue;
        uint64_t target = caller->code.start + at + instruction.raw.imm[0].value.u;
        const struct function *callee = notes_find_function(notes, target);

        if (callee && callee->code.start == target && g_hash_table_add(found, (void *)callee))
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
