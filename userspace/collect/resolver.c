#include "collect/resolver.h"

#include "collect/tick_table.h"
#include "elf/symbols.h"

#define LABEL_VDSO "[vdso]"
#define LABEL_ANONYMOUS "[anonymous code]"
#define LABEL_UNKNOWN "[unknown file]"

struct resolver {
    GHashTable *symbols; /* by code_file */
    GHashTable *tables;  /* by module_file */
};

struct resolver *resolver_new(void)
{
    struct resolver *resolver = g_new(struct resolver, 1);

    resolver->symbols = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)symbols_free);
    resolver->tables = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    return resolver;
}

void resolver_free(struct resolver *resolver)
{
    g_hash_table_unref(resolver->symbols);
    g_hash_table_unref(resolver->tables);
    g_free(resolver);
}

static const GArray *table_of(struct resolver *resolver, const struct module_file *file)
{
    GArray *table = g_hash_table_lookup(resolver->tables, file);

    if (!table) {
        table = tick_table_build(file, NULL);
        table = table ? table : g_array_new(FALSE, FALSE, sizeof(struct trace_range));
        g_hash_table_insert(resolver->tables, (void *)file, table);
    }
    return table;
}

/* For a tick that came before the BPF programs knew of its module. */
static void find_block(struct resolver *resolver, const struct module_file *file, uint64_t file_offset,
                       struct trace_key *key)
{
    uint64_t start = image_executable_range(file->image).start;
    uint64_t start_offset = 0;
    uint64_t check = 0;

    if (!image_file_offset(file->image, start, &start_offset) ||
        !image_file_offset(file->image, start + (file_offset - start_offset), &check) || check != file_offset)
        return;
    struct trace_range range =
        tick_table_find(table_of(resolver, file), (uint32_t)(file_offset - start_offset));
    key->table = (__u16)file->number;
    key->kind = range.kind;
    key->index = range.block;
}

static const struct symbols *symbols_of(struct resolver *resolver, const struct code_file *file)
{
    struct symbols *symbols = g_hash_table_lookup(resolver->symbols, file);

    if (!symbols) {
        symbols = file->module ? symbols_read(image_fd(file->module->image), file->module->debug_fd)
                               : symbols_read(file->fd, file->debug_fd);
        g_hash_table_insert(resolver->symbols, (void *)file, symbols);
    }
    return symbols;
}

static const char *label_of(const struct mapping *mapping)
{
    return mapping->is_vdso ? LABEL_VDSO : mapping->inode ? LABEL_UNKNOWN : LABEL_ANONYMOUS;
}

bool resolver_resolve(struct resolver *resolver, uint32_t module_count, struct code_map *map,
                      struct trace_count *count)
{
    struct trace_key *key = &count->key;
    struct span span;

    if (key->kind != TRACE_TICK_OTHER)
        return true;
    count->file = count->function = NULL;
    count->function_address = 0;
    if (!code_map_find(map, key->address, key->index, &span))
        span = (struct span){0};
    if (!span.file) {
        count->file = label_of(&span.mapping);
        return span.mapping.end != 0;
    }
    uint64_t file_offset = key->address - span.mapping.start + span.mapping.offset;
    const struct module_file *module = span.file->module;
    if (module && !key->table && module->number <= MIN(module_count, UINT16_MAX))
        find_block(resolver, module, file_offset, key);
    if (key->kind != TRACE_TICK_OTHER)
        return true;

    const struct symbol *symbol = symbols_find(symbols_of(resolver, span.file), file_offset);
    count->file = span.file->name;
    count->function = symbol ? symbol->name : NULL;
    count->function_address = symbol ? symbol->address : 0;
    return !module || module->number <= module_count;
}
