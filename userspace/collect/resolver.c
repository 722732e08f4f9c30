#include "collect/resolver.h"

#include "collect/tick_table.h"
#include "collect/twin_map.h"
#include "elf/symbols.h"

#define LABEL_VDSO "[vdso]"
#define LABEL_ANONYMOUS "[anonymous code]"
#define LABEL_UNKNOWN "[unknown file]"
#define LABEL_UNMAPPED "[unknown code]"
#define LABEL_OWN "[dbmbpf]"

struct resolver {
    GHashTable *symbols; /* by code_file */
    GHashTable *tables;  /* by module_file, like the next */
    GHashTable *twins;
    bool has_feed;
};

struct resolver *resolver_new(bool has_feed)
{
    struct resolver *resolver = g_new(struct resolver, 1);

    resolver->symbols = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)symbols_free);
    resolver->tables = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    resolver->twins = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)twin_map_free);
    resolver->has_feed = has_feed;
    return resolver;
}

void resolver_free(struct resolver *resolver)
{
    g_hash_table_unref(resolver->symbols);
    g_hash_table_unref(resolver->tables);
    g_hash_table_unref(resolver->twins);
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

static bool find_address(const struct module_file *file, uint64_t file_offset, uint64_t *address)
{
    uint64_t start = image_executable_range(file->image).start;
    uint64_t start_offset = 0;
    uint64_t check = 0;

    if (!image_file_offset(file->image, start, &start_offset))
        return false;
    *address = start + (file_offset - start_offset);
    return image_file_offset(file->image, *address, &check) && check == file_offset;
}

static struct trace_range find_range(struct resolver *resolver, const struct module_file *file,
                                     uint64_t address)
{
    return tick_table_find(table_of(resolver, file),
                           (uint32_t)(address - image_executable_range(file->image).start));
}

/* For a tick that came before the BPF programs knew of its module. */
static void find_block(struct resolver *resolver, const struct module_file *file, uint64_t file_offset,
                       struct trace_key *key)
{
    uint64_t address = 0;

    if (!find_address(file, file_offset, &address))
        return;
    struct trace_range range = find_range(resolver, file, address);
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

/* NULL if its notes cannot be read, which the store has found too. */
static struct twin_map *twins_of(struct resolver *resolver, const struct module_file *file)
{
    if (!g_hash_table_contains(resolver->twins, file))
        g_hash_table_insert(resolver->twins, (void *)file, twin_map_new(file, NULL));
    return g_hash_table_lookup(resolver->twins, file);
}

bool resolver_find_site(struct resolver *resolver, const struct module_file *file, uint64_t caller,
                        struct recording_transfer *transfer, bool *is_return)
{
    const struct twin_map *twins = twins_of(resolver, file);

    transfer->site = twins ? twin_map_site(twins, caller, is_return) : 0;
    return transfer->site != 0;
}

/* False for code of the module that has no note. An address that is left out might be a twin's. */
static bool find_in_module(struct resolver *resolver, const struct module_file *file, uint32_t number,
                           uint64_t file_offset, bool is_return, struct recording_transfer *transfer)
{
    struct twin_map *twins = number ? twins_of(resolver, file) : NULL;
    uint64_t address = 0;

    if (!twins || !find_address(file, file_offset, &address)) {
        transfer->target_file = LABEL_UNKNOWN;
        return true;
    }
    transfer->target_address = twin_map_target(twins, address, is_return);
    if (transfer->target_address)
        transfer->target_module = number;
    else if (find_range(resolver, file, address).kind != TRACE_TICK_OTHER)
        transfer->target_file = LABEL_OWN;
    return transfer->target_module || transfer->target_file;
}

static void find_in_plain_code(struct resolver *resolver, const struct code_file *file, uint64_t file_offset,
                               struct recording_transfer *transfer)
{
    const struct symbols *symbols = symbols_of(resolver, file);
    const struct symbol *symbol = symbols_find(symbols, file_offset);

    transfer->target_file = file->name;
    transfer->target_address = symbols_address(symbols, file_offset);
    transfer->target_function = symbol ? symbol->name : symbols_find_stub(symbols, transfer->target_address);
    transfer->target_offset = symbol ? transfer->target_address - symbol->address : 0;
}

bool resolver_find_target(struct resolver *resolver, const GArray *numbers, struct code_map *map,
                          const struct transfer_pair *pair, bool is_return,
                          struct recording_transfer *transfer)
{
    struct span span;
    bool is_mapped = code_map_find(map, pair->target, pair->generation, &span);

    if (!is_mapped || !span.file) {
        transfer->target_file = is_mapped            ? label_of(&span.mapping)
                                : resolver->has_feed ? LABEL_ANONYMOUS
                                                     : LABEL_UNMAPPED;
        transfer->target_address = pair->target;
        return is_mapped;
    }
    uint64_t file_offset = pair->target - span.mapping.start + span.mapping.offset;
    const struct module_file *module = span.file->module;
    bool is_stored = module && module->number <= numbers->len;
    uint32_t number = is_stored ? g_array_index(numbers, uint32_t, module->number - 1) : 0;

    if (!module || !find_in_module(resolver, module, number, file_offset, is_return, transfer))
        find_in_plain_code(resolver, span.file, file_offset, transfer);
    return !module || is_stored;
}
