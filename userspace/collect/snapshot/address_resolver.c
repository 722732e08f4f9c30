#include "collect/snapshot/address_resolver.h"

#include "collect/modules/debug_search.h"
#include "collect/modules/tick_table.h"
#include "collect/workers/worker.h"
#include "elf/symbols.h"

#define LABEL_VDSO "[vdso]"
#define LABEL_ANONYMOUS "[anonymous code]"
#define LABEL_UNKNOWN "[unknown file]"
#define LABEL_UNMAPPED "[unknown code]"
#define LABEL_OWN "[dbmbpf]"

struct address_resolver {
    GHashTable *symbols;     /* by code_file; NULL for a file whose symbols could not be read */
    GHashTable *passed_over; /* the code_files whose symbols were past some process's budget */
    struct symbols *no_symbols;
    struct process_budget *budget;
    struct loss_counts *loss_counts;
    bool has_feed;
};

struct address_resolver *address_resolver_new(bool has_feed, struct loss_counts *loss_counts)
{
    struct address_resolver *resolver = g_new(struct address_resolver, 1);
    g_autoptr(GBytes) nothing = g_bytes_new_static("", 0);

    *resolver = (struct address_resolver){
        .symbols = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)symbols_free),
        .passed_over = g_hash_table_new(NULL, NULL),
        .no_symbols = symbols_decode(nothing),
        .loss_counts = loss_counts,
        .has_feed = has_feed,
    };
    return resolver;
}

void address_resolver_free(struct address_resolver *resolver)
{
    g_hash_table_unref(resolver->symbols);
    g_hash_table_unref(resolver->passed_over);
    symbols_free(resolver->no_symbols);
    g_free(resolver);
}

void address_resolver_charge_to(struct address_resolver *resolver, struct process_budget *budget)
{
    resolver->budget = budget;
}

/* Turns an offset in the module's file into the address that the file gives to that code. */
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

static struct tick_range find_range(const struct module_file *file, uint64_t address)
{
    const struct module_facts *facts = module_reading_facts(file->reading, NULL);

    return facts ? tick_table_find(facts->tick_table,
                                   (uint32_t)(address - image_executable_range(file->image).start))
                 : (struct tick_range){.kind = EBPF_TICK_OTHER};
}

/*
 * Does what the BPF program could not, for a tick that came before the module's tick table was in the kernel.
 */
static void find_block(const struct module_file *file, uint64_t file_offset, struct ebpf_key *key)
{
    uint64_t address = 0;

    if (!find_address(file, file_offset, &address))
        return;
    struct tick_range range = find_range(file, address);
    key->table = (__u16)file->number;
    key->kind = range.kind;
    key->index = range.block;
}

static void note_no_symbols(const struct address_resolver *resolver, const struct code_file *file,
                            const char *cause)
{
    g_autofree char *detail = g_strdup_printf("%s: %s", file->name, cause);

    loss_counts_add(resolver->loss_counts, LOSS_SYMBOLS, detail, 1);
}

static struct symbols *read_symbols(const struct address_resolver *resolver, const struct code_file *file)
{
    const struct module_file *module = file->module;
    uint64_t start_ns = worker_time_used();
    g_autoptr(GError) error = NULL;
    g_auto(Descriptor) debug = module ? -1 : debug_search(file->fd, file->root, file->inner_name);
    g_autoptr(GBytes) bytes =
        module ? module_job_read_symbols(image_fd(module->image), module->debug.own, &error)
               : module_job_read_symbols(file->fd, debug, &error);

    budget_charge_symbols(resolver->budget, worker_time_used() - start_ns,
                          bytes ? g_bytes_get_size(bytes) : 0);
    if (!bytes)
        note_no_symbols(resolver, file, error->message);
    return bytes ? symbols_decode(bytes) : NULL;
}

static const struct symbols *symbols_of(struct address_resolver *resolver, const struct code_file *file)
{
    if ((file->module || file->fd >= 0) && !g_hash_table_contains(resolver->symbols, file)) {
        if (budget_allows_symbols(resolver->budget))
            g_hash_table_insert(resolver->symbols, (void *)file, read_symbols(resolver, file));
        else if (g_hash_table_add(resolver->passed_over, (void *)file))
            note_no_symbols(resolver, file, "the other files of its process took too much time or memory");
    }
    const struct symbols *symbols = g_hash_table_lookup(resolver->symbols, file);
    return symbols ? symbols : resolver->no_symbols;
}

static const char *label_of(const struct mapping *mapping)
{
    return mapping->is_vdso ? LABEL_VDSO : mapping->inode ? LABEL_UNKNOWN : LABEL_ANONYMOUS;
}

/* False unless it fell in a twin or in the dispatcher. */
static bool find_in_translation(const struct snapshot_output *output, const struct mapping *mapping,
                                struct ebpf_count *count)
{
    struct part_place place = part_store_locate(output->parts, output->writer, mapping,
                                                count->key.address - mapping->start + mapping->offset);

    if (!place.is_translator_code)
        return false;
    count->key.kind = place.part ? EBPF_TICK_TWIN : EBPF_TICK_OVERHEAD;
    count->part = place.part;
    count->function_address = place.address;
    return true;
}

bool address_resolver_find_tick(const struct snapshot_output *output, uint32_t module_count,
                                struct code_map *map, struct ebpf_count *count)
{
    struct ebpf_key *key = &count->key;
    struct code_mapping code;

    if (key->kind != EBPF_TICK_OTHER)
        return true;
    count->file = count->function = NULL;
    count->function_address = 0;
    /* For this kind of tick, the key's `index` is the generation of the code map. */
    if (!code_map_find(map, key->address, key->index, &code))
        code = (struct code_mapping){0};
    if (output->parts && code.mapping.inode && find_in_translation(output, &code.mapping, count))
        return true;
    if (!code.file) {
        count->file = label_of(&code.mapping);
        return code.mapping.end != 0;
    }
    uint64_t file_offset = key->address - code.mapping.start + code.mapping.offset;
    const struct module_file *module = output->parts ? NULL : code.file->module;
    if (module && !key->table && module->number <= MIN(module_count, UINT16_MAX))
        find_block(module, file_offset, key);
    if (key->kind != EBPF_TICK_OTHER)
        return true;

    const struct elf_symbol *symbol = symbols_find(symbols_of(output->resolver, code.file), file_offset);
    count->file = code.file->name;
    count->function = symbol ? symbol->name : NULL;
    count->function_address = symbol ? symbol->address : 0;
    return !module || module->number <= module_count;
}

bool address_resolver_find_site(const struct module_file *file, uint64_t return_address,
                                struct recording_transfer *transfer, bool *is_return)
{
    const struct twin_map *twins = module_reading_twins(file->reading, MODULE_TWINS, NULL);

    transfer->site = twins ? twin_map_site(twins, return_address, is_return) : 0;
    return transfer->site != 0;
}

/*
 * Returns false for code without a note, which the caller then treats as plain code. Any other address that
 * has no place in a dormant body gets only a label, since it might be in a twin, and a recording never holds
 * those.
 */
static bool find_in_module(const struct module_file *file, uint32_t number, uint64_t file_offset,
                           bool is_return, struct recording_transfer *transfer)
{
    const struct twin_map *twins = number ? module_reading_twins(file->reading, MODULE_TWINS, NULL) : NULL;
    uint64_t address = 0;

    if (!twins || !find_address(file, file_offset, &address)) {
        transfer->target_file = LABEL_UNKNOWN;
        return true;
    }
    transfer->target_address = twin_map_target(twins, address, is_return);
    if (transfer->target_address)
        transfer->target_module = number;
    else if (find_range(file, address).kind != EBPF_TICK_OTHER)
        transfer->target_file = LABEL_OWN;
    return transfer->target_module || transfer->target_file;
}

static void find_in_plain_code(struct address_resolver *resolver, const struct code_file *file,
                               uint64_t file_offset, struct recording_transfer *transfer)
{
    const struct symbols *symbols = symbols_of(resolver, file);
    const struct elf_symbol *symbol = symbols_find(symbols, file_offset);

    transfer->target_file = file->name;
    transfer->target_address = symbols_address(symbols, file_offset);
    transfer->target_function = symbol ? symbol->name : symbols_find_stub(symbols, transfer->target_address);
    transfer->target_offset = symbol ? transfer->target_address - symbol->address : 0;
}

bool address_resolver_find_target(struct address_resolver *resolver, const GArray *numbers,
                                  struct code_map *map, const struct transfer_pair *pair, bool is_return,
                                  struct recording_transfer *transfer)
{
    struct code_mapping code;
    bool is_mapped = code_map_find(map, pair->target, pair->generation, &code);

    if (!is_mapped || !code.file) {
        transfer->target_file = is_mapped            ? label_of(&code.mapping)
                                : resolver->has_feed ? LABEL_ANONYMOUS
                                                     : LABEL_UNMAPPED;
        transfer->target_address = pair->target;
        return is_mapped;
    }
    uint64_t file_offset = pair->target - code.mapping.start + code.mapping.offset;
    const struct module_file *module = code.file->module;
    bool is_stored = module && module->number <= numbers->len;
    uint32_t number = is_stored ? g_array_index(numbers, uint32_t, module->number - 1) : 0;

    if (!module || !find_in_module(module, number, file_offset, is_return, transfer))
        find_in_plain_code(resolver, code.file, file_offset, transfer);
    return !module || number != 0;
}
