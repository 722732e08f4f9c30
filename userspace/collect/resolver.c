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

static void find_block(struct resolver *resolver, const struct module_file *file, struct trace_key *key)
{
    GArray *table = g_hash_table_lookup(resolver->tables, file);

    if (!table) {
        table = tick_table_build(file, NULL);
        table = table ? table : g_array_new(FALSE, FALSE, sizeof(struct trace_range));
        g_hash_table_insert(resolver->tables, (void *)file, table);
    }
    struct trace_range range = tick_table_find(table, key->index);
    key->kind = range.kind;
    key->index = range.kind == TRACE_TICK_OTHER ? UINT32_MAX : range.block;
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

static void find_function(struct resolver *resolver, struct code_map *map, struct trace_count *count)
{
    struct span span;

    if (!code_map_find(map, count->key.address, count->key.index, &span)) {
        count->file = LABEL_ANONYMOUS;
        return;
    }
    if (!span.file) {
        count->file = span.mapping.is_vdso ? LABEL_VDSO
                      : span.mapping.inode ? LABEL_UNKNOWN
                                           : LABEL_ANONYMOUS;
        return;
    }
    const struct symbol *symbol = symbols_find(symbols_of(resolver, span.file),
                                               count->key.address - span.mapping.start + span.mapping.offset);
    count->file = span.file->name;
    count->function = symbol ? symbol->name : NULL;
    count->function_address = symbol ? symbol->address : 0;
}

void resolver_resolve(struct resolver *resolver, const GPtrArray *modules, struct code_map *map,
                      struct trace_count *count)
{
    if (count->key.kind == TRACE_TICK_UNPLACED)
        find_block(resolver, modules->pdata[count->key.table - 1], &count->key);
    if (count->key.kind == TRACE_TICK_OTHER)
        find_function(resolver, map, count);
}
