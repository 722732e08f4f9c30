#include "output/backends/backend_code.h"

#include "analysis/mix/mix.h"
#include "analysis/names/demangle.h"
#include "arch/instruction.h"
#include "base/text.h"

struct backend_codes {
    GHashTable *by_block;  /* of struct owned_code */
    GHashTable *printable; /* by the address of the original name */
    GHashTable *demangled; /* by the address of the symbol */
    GStringChunk *ops;
    GArray *shares;
};

struct owned_code {
    struct dbmbpf_code code;
    GPtrArray *instructions;
};

static const enum dbmbpf_kind kinds[METRIC_COUNT + 1] = {
    [METRIC_INTEGER_OPS] = DBMBPF_INTEGER_OP,
    [METRIC_FLOAT_OPS] = DBMBPF_FLOAT_OP,
    [METRIC_VECTOR_OPS] = DBMBPF_VECTOR_OP,
    [METRIC_CONVERSION_OPS] = DBMBPF_CONVERSION_OP,
    [METRIC_COND] = DBMBPF_COND,
    [METRIC_JUMP] = DBMBPF_JUMP,
    [METRIC_INDIRECT_JUMP] = DBMBPF_INDIRECT_JUMP,
    [METRIC_CALL] = DBMBPF_CALL,
    [METRIC_INDIRECT_CALL] = DBMBPF_INDIRECT_CALL,
    [METRIC_RETURN] = DBMBPF_RETURN,
    [METRIC_REP] = DBMBPF_REP,
    [METRIC_NOP] = DBMBPF_NOP,
    [METRIC_NONE] = DBMBPF_OTHER,
};

static void free_code(void *data)
{
    g_ptr_array_unref(((struct owned_code *)data)->instructions);
    g_free(data);
}

struct backend_codes *backend_codes_new(void)
{
    struct backend_codes *codes = g_new(struct backend_codes, 1);

    codes->by_block = g_hash_table_new_full(NULL, NULL, NULL, free_code);
    codes->printable = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    codes->demangled = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    codes->ops = g_string_chunk_new(1024);
    codes->shares = g_array_new(FALSE, FALSE, sizeof(struct share));
    return codes;
}

void backend_codes_free(struct backend_codes *codes)
{
    g_hash_table_unref(codes->by_block);
    g_hash_table_unref(codes->printable);
    g_hash_table_unref(codes->demangled);
    g_string_chunk_free(codes->ops);
    g_array_unref(codes->shares);
    g_free(codes);
}

/* Returns make(name), which is worked out only once for each name. */
static const char *remember(GHashTable *made, const char *name, char *(*make)(const char *name))
{
    char *text = g_hash_table_lookup(made, name);

    if (!text) {
        text = make(name);
        g_hash_table_insert(made, (void *)name, text);
    }
    return text;
}

const char *backend_name(struct backend_codes *codes, const char *name)
{
    return remember(codes->printable, name, text_printable);
}

static char *demangle(const char *symbol)
{
    g_autoptr(GString) name = g_string_new(NULL);

    demangle_append(name, symbol);
    return text_printable(name->str);
}

static struct dbmbpf_instruction *describe(struct backend_codes *codes, const struct module *module,
                                           const struct block *block, const struct share *share)
{
    const struct function *function = &module->notes->functions[block->function];
    const uint8_t *bytes = function_code_at(function, module->code, share->address);
    struct source_line source = lines_find(module->lines, share->address);
    g_autoptr(GString) op = g_string_new(NULL);
    struct instruction decoded;

    /* mix_of_block() has decoded this instruction already, so this cannot fail. */
    instruction_decode(bytes, block->code.end - share->address, function->has_frame_pointer, &decoded);
    instruction_append_op(op, decoded.op);

    bool is_operation = decoded.computation != COMPUTES_NOTHING;
    struct dbmbpf_instruction instruction = {
        .address = share->address,
        .bytes = bytes,
        .length = decoded.length,
        .op = g_string_chunk_insert_const(codes->ops, op->str),
        .kind =
            kinds[is_operation ? metric_of_computation(decoded.computation) : metric_of_kind(decoded.kind)],
        .is_operation = is_operation,
        .inputs = is_operation ? instruction_count_inputs(bytes, decoded.length) : 0,
        .read_bytes = share->amounts[METRIC_READ_BYTES],
        .written_bytes = share->amounts[METRIC_WRITTEN_BYTES],
        .file = source.file ? backend_name(codes, source.file) : NULL,
        .line = source.line,
    };
    return g_memdup2(&instruction, sizeof instruction);
}

static struct owned_code *decode(struct backend_codes *codes, const struct module *module,
                                 const struct block *block)
{
    const char *symbol = module->notes->functions[block->function].name;
    struct owned_code *owned = g_new(struct owned_code, 1);

    owned->instructions = g_ptr_array_new_with_free_func(g_free);
    mix_of_block(module->notes, module->code, block, codes->shares);
    for (guint i = 0; i < codes->shares->len; i++) {
        const struct share *share = &g_array_index(codes->shares, struct share, i);

        if (share->counter == NO_COUNTER)
            g_ptr_array_add(owned->instructions, describe(codes, module, block, share));
    }
    owned->code = (struct dbmbpf_code){
        .module = backend_name(codes, module->path),
        .function = remember(codes->demangled, symbol, demangle),
        .symbol = backend_name(codes, symbol),
        .address = block->code.start,
        .instructions = (void *)owned->instructions->pdata,
        .instruction_count = owned->instructions->len,
    };
    return owned;
}

const struct dbmbpf_code *backend_code(struct backend_codes *codes, const struct module *module,
                                       const struct block *block)
{
    struct owned_code *owned = g_hash_table_lookup(codes->by_block, block);

    if (!owned) {
        owned = decode(codes, module, block);
        g_hash_table_insert(codes->by_block, (void *)block, owned);
    }
    return &owned->code;
}
