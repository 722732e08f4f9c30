#include "recording/load_rows.h"

#include "layout/region.h"
#include "recording/sparse.h"

/* An overhead may be above 1. The limit only keeps nonsense out of later arithmetic. */
#define MAX_FRACTION 1000

/* The next_ functions take a row's columns one after another, in the order of recording/sqlite/schema.c. */
static uint64_t next_integer(struct loader *loader)
{
    return (uint64_t)sqlite3_column_int64(loader->row, loader->column++);
}

static double next_fraction(struct loader *loader)
{
    double value = sqlite3_column_double(loader->row, loader->column++);

    return value > 0 ? MIN(value, MAX_FRACTION) : 0;
}

static const char *next_text(struct loader *loader)
{
    const char *text = (const char *)sqlite3_column_text(loader->row, loader->column++);

    return g_string_chunk_insert_const(loader->recording->strings, text ? text : "");
}

static GBytes *next_blob(struct loader *loader)
{
    return database_blob(loader->row, loader->column++);
}

static GBytes *next_histogram(struct loader *loader)
{
    GBytes *bytes = next_blob(loader);

    if (!sparse_is_sound(bytes, HISTOGRAM_BUCKETS))
        loader_reject(loader, "a histogram is malformed");
    return bytes;
}

static uint32_t next_id(struct loader *loader, enum table_id table, void *object)
{
    return loader_register(loader, table, (uint32_t)next_integer(loader), object);
}

static void *resolve_optional(struct loader *loader, enum table_id table, uint32_t id)
{
    return id ? loader_resolve(loader, table, id) : NULL;
}

static void load_info(struct loader *loader)
{
    struct recording_info *info = &loader->recording->info;

    next_id(loader, TABLE_INFO, info);
    loader->recording->finished = next_integer(loader);
    info->started_us = (int64_t)next_integer(loader);
    info->duration_ns = next_integer(loader);
    info->scope = (enum recording_scope)next_integer(loader);
    info->command = next_text(loader);
    info->pid = (uint32_t)next_integer(loader);
    info->cgroup = next_text(loader);
    info->mode = (enum recording_mode)next_integer(loader);
    info->every = (uint32_t)next_integer(loader);
    info->budget = next_fraction(loader);
    info->burst_share = next_fraction(loader);
    info->overhead = next_fraction(loader);
    info->host = next_text(loader);
    info->tsc_hz = next_integer(loader);
    info->tick_hz = (uint32_t)next_integer(loader);
    info->why_no_ticks = next_text(loader);
    info->region_filter = next_text(loader);
    info->ending = next_text(loader);
    info->interval = next_integer(loader);
    info->has_targets = next_integer(loader);
    loader->recording->identity = next_text(loader);
    info->has_traces = next_integer(loader);
    info->trace_filter = next_text(loader);
    if (loader->known_start && info->started_us != loader->known_start)
        loader_reject(loader, "it was replaced while it was being read");
    if (info->scope >= SCOPE_COUNT || info->mode >= MODE_COUNT)
        loader_reject(loader, "it was made in no known way");
}

static void load_source(struct loader *loader)
{
    struct recording_source *source = append_zeroed(loader->recording->sources, sizeof *source);

    source->id = next_id(loader, TABLE_SOURCES, source);
    source->identity = next_text(loader);
    source->path = next_text(loader);
    source->host = next_text(loader);
    source->finished = next_integer(loader);
    source->started_us = (int64_t)next_integer(loader);
    source->duration_ns = next_integer(loader);
    source->tick_hz = (uint32_t)next_integer(loader);
    source->burst_share = next_fraction(loader);
    if (source->id != loader->recording->sources->len)
        loader_reject(loader, "its sources are not numbered in order");
}

/* The source is 0 in a recording that is not merged, and otherwise must exist. */
static uint32_t next_source(struct loader *loader)
{
    uint32_t id = (uint32_t)next_integer(loader);

    if (id || loader->recording->sources->len)
        loader_resolve(loader, TABLE_SOURCES, id);
    return id;
}

static void load_event(struct loader *loader)
{
    struct recording_event *event = append_zeroed(loader->recording->events, sizeof *event);

    event->id = next_id(loader, TABLE_EVENTS, event);
    event->name = next_text(loader);
    event->period = next_integer(loader);
    event->is_instructions = next_integer(loader);
    if (event->is_instructions)
        loader->recording->retired = event;
    if (event->id != loader->recording->events->len || event->id > RECORDING_MAX_EVENTS)
        loader_reject(loader, "its events are not numbered in order");
}

static void load_name(struct loader *loader)
{
    uint64_t region = next_integer(loader);

    g_hash_table_insert(loader->recording->names, GSIZE_TO_POINTER(region), (void *)next_text(loader));
}

/* Whether the row is about a module that an earlier reading has already parsed. */
static bool is_known_module(const struct loader *loader)
{
    void *id = GUINT_TO_POINTER((uint32_t)sqlite3_column_int64(loader->row, 0));
    const struct module *module = g_hash_table_lookup(loader->by_id[TABLE_MODULES], id);

    return module && module->index < loader->known_modules;
}

static void load_module(struct loader *loader)
{
    if (is_known_module(loader))
        return;

    struct module *module = append_zeroed(loader->recording->modules, sizeof *module);

    module->index = loader->recording->modules->len - 1;
    module->id = next_id(loader, TABLE_MODULES, module);
    module->identity = next_text(loader);
    module->path = next_text(loader);

    size_t length = strcspn(module->identity, PART_IDENTITY_SEPARATOR);
    g_autofree char *whole = g_strndup(module->identity, length);

    if (module->identity[length])
        module->whole = g_string_chunk_insert_const(loader->recording->strings, whole);
    loader->recording->has_all_modules |= module->whole != NULL;
}

/*
 * This table and that of probes have no objects of their own. Their ids are registered, with the loader as a
 * dummy, only to refuse a second row.
 */
static void load_contents(struct loader *loader)
{
    if (is_known_module(loader))
        return;

    struct module *module = loader_resolve(loader, TABLE_MODULES, next_id(loader, TABLE_CONTENTS, loader));

    if (loader->failure)
        return;

    g_autoptr(GBytes) notes = next_blob(loader);
    g_autoptr(GBytes) code = next_blob(loader);
    g_autoptr(GBytes) lines = next_blob(loader);
    module->is_damaged = !module_parse(module, notes, code, lines, loader->recording->strings);
}

static void load_process(struct loader *loader)
{
    struct recording_process *process = append_zeroed(loader->recording->processes, sizeof *process);

    process->id = next_id(loader, TABLE_PROCESSES, process);
    process->parent = (uint32_t)next_integer(loader);
    process->pid = (uint32_t)next_integer(loader);
    process->name = next_text(loader);
    process->whole = next_integer(loader);
    process->still_running = next_integer(loader);
    process->counted_ns = next_integer(loader);
    process->source = next_source(loader);
}

static void load_thread(struct loader *loader)
{
    struct thread *thread = append_zeroed(loader->recording->threads, sizeof *thread);

    thread->record.id = next_id(loader, TABLE_THREADS, thread);
    thread->record.process = (uint32_t)next_integer(loader);
    thread->record.tid = (uint32_t)next_integer(loader);
    thread->record.name = next_text(loader);
    thread->record.sharers = (uint32_t)next_integer(loader);
    thread->process = loader_resolve(loader, TABLE_PROCESSES, thread->record.process);
}

static void add_sample(struct loader *loader, const struct recording_set *record)
{
    struct set *context = loader_resolve(loader, TABLE_SETS, record->parent);

    if (record->sample > RECORDING_SAMPLES)
        loader_reject(loader, "a context has too many samples");
    if (loader->failure)
        return;
    if (!context->samples)
        context->samples = g_new0(struct sample, RECORDING_SAMPLES);

    struct sample *sample = &context->samples[record->sample - 1];
    sample->entries += record->entries;
    sample->cycles += record->cycles;
    g_hash_table_insert(loader->process_of_set, GUINT_TO_POINTER(record->id),
                        (void *)context->thread->process);
    g_hash_table_insert(loader->samples, GUINT_TO_POINTER(record->id), sample);
}

static void add_context(struct loader *loader, const struct recording_set *record)
{
    struct set *set = append_zeroed(loader->recording->sets, sizeof *set);

    set->record = *record;
    set->index = loader->recording->sets->len - 1;
    set->latencies = next_histogram(loader);
    set->thread = loader_resolve(loader, TABLE_THREADS, record->thread);
    set->parent = resolve_optional(loader, TABLE_SETS, record->parent);
    set->depth = set->parent ? set->parent->depth + 1 : 0;
    if (set->depth > RECORDING_MAX_DEPTH || !set->parent != (record->region == REGION_NONE))
        loader_reject(loader, "a chain of regions is malformed");
    loader_register(loader, TABLE_SETS, record->id, set);
    if (set->thread)
        g_hash_table_insert(loader->process_of_set, GUINT_TO_POINTER(record->id),
                            (void *)set->thread->process);
}

static void load_set(struct loader *loader)
{
    struct recording_set record;

    record.id = (uint32_t)next_integer(loader);
    record.thread = (uint32_t)next_integer(loader);
    record.parent = (uint32_t)next_integer(loader);
    record.region = next_integer(loader);
    record.sample = (uint32_t)next_integer(loader);
    record.entries = next_integer(loader);
    record.counted_entries = next_integer(loader);
    record.cycles = next_integer(loader);
    record.inherited = next_integer(loader);
    record.open_at_start = next_integer(loader);
    record.open_at_end = next_integer(loader);
    if (record.sample)
        add_sample(loader, &record);
    else
        add_context(loader, &record);
}

static void load_probes(struct loader *loader)
{
    struct set *set = loader_resolve(loader, TABLE_SETS, next_id(loader, TABLE_PROBES, loader));

    if (loader->failure)
        return;
    set->probed_entries = next_integer(loader);
    set->probed_latencies = next_histogram(loader);
}

static void load_counters(struct loader *loader)
{
    uint32_t id = (uint32_t)next_integer(loader);
    struct sample *sample = g_hash_table_lookup(loader->samples, GUINT_TO_POINTER(id));
    struct set *set = sample ? NULL : loader_resolve(loader, TABLE_SETS, id);
    const struct module *module = loader_resolve(loader, TABLE_MODULES, (uint32_t)next_integer(loader));

    if (loader->failure)
        return;

    struct counters **list = sample ? &sample->counters : &set->counters;
    struct counters counters = {.module = module, .values = next_blob(loader), .next = *list};
    loader->recording->counter_bytes += g_bytes_get_size(counters.values);
    *list = g_memdup2(&counters, sizeof counters);
}

/* An annotated module's gates and runtime are in no block. */
static void find_block_in_part(struct ticks *ticks)
{
    ticks->block = notes_find_block(ticks->module->notes, ticks->record.address);
    if (ticks->block)
        return;
    ticks->module = NULL;
    ticks->record.place = TICK_OWN;
}

static void load_ticks(struct loader *loader)
{
    struct ticks *ticks = append_zeroed(loader->recording->ticks, sizeof *ticks);
    struct recording_ticks *record = &ticks->record;

    record->process = (uint32_t)next_integer(loader);
    record->set = (uint32_t)next_integer(loader);
    record->event = (uint32_t)next_integer(loader);
    record->place = (enum tick_place)next_integer(loader);
    record->module = (uint32_t)next_integer(loader);
    record->block = (uint32_t)next_integer(loader);
    record->file = next_text(loader);
    record->function = next_text(loader);
    record->address = next_integer(loader);
    record->count = next_integer(loader);
    ticks->process = loader_resolve(loader, TABLE_PROCESSES, record->process);
    ticks->set = resolve_optional(loader, TABLE_SETS, record->set);
    ticks->event = resolve_optional(loader, TABLE_EVENTS, record->event);
    ticks->module = resolve_optional(loader, TABLE_MODULES, record->module);
    if (record->place >= TICK_PLACE_COUNT)
        loader_reject(loader, "ticks are in no known place");
    /* Only ticks in a twin or a dormant body have a block. */
    if (record->place > TICK_DORMANT || !ticks->module || !ticks->module->notes)
        return;
    if (ticks->module->whole)
        find_block_in_part(ticks);
    else if (record->block < ticks->module->notes->block_count)
        ticks->block = &ticks->module->notes->blocks[record->block];
    else
        loader_reject(loader, "ticks are in no known block");
}

static void load_loss(struct loader *loader)
{
    struct recording_loss *loss = append_zeroed(loader->recording->losses, sizeof *loss);

    loss->process = resolve_optional(loader, TABLE_PROCESSES, (uint32_t)next_integer(loader));
    loss->name = next_text(loader);
    loss->detail = next_text(loader);
    loss->count = next_integer(loader);
    loss->source = next_source(loader);
}

static void load_transfer(struct loader *loader)
{
    struct transfer *transfer = append_zeroed(loader->recording->transfers, sizeof *transfer);
    struct recording_transfer *record = &transfer->record;

    record->id = (uint32_t)next_integer(loader);
    record->set = (uint32_t)next_integer(loader);
    record->module = (uint32_t)next_integer(loader);
    record->site = next_integer(loader);
    record->target_module = (uint32_t)next_integer(loader);
    record->target_file = next_text(loader);
    record->target_function = next_text(loader);
    record->target_offset = next_integer(loader);
    record->target_address = next_integer(loader);
    record->count = next_integer(loader);
    record->repeats = next_integer(loader);
    transfer->set = loader_resolve(loader, TABLE_SETS, record->set);
    transfer->module = loader_resolve(loader, TABLE_MODULES, record->module);
    transfer->target_module = resolve_optional(loader, TABLE_MODULES, record->target_module);
}

row_loader *const row_loaders[TABLE_COUNT] = {
    [TABLE_INFO] = load_info,          [TABLE_EVENTS] = load_event,      [TABLE_NAMES] = load_name,
    [TABLE_MODULES] = load_module,     [TABLE_CONTENTS] = load_contents, [TABLE_PROCESSES] = load_process,
    [TABLE_THREADS] = load_thread,     [TABLE_SETS] = load_set,          [TABLE_PROBES] = load_probes,
    [TABLE_COUNTERS] = load_counters,  [TABLE_TICKS] = load_ticks,       [TABLE_LOSSES] = load_loss,
    [TABLE_TRANSFERS] = load_transfer, [TABLE_SOURCES] = load_source,
};
