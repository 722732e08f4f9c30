#include "recording/load.h"

#include "base/progress.h"
#include "elf/image.h"
#include "layout/region.h"
#include "recording/checksums.h"
#include "recording/database.h"
#include "recording/losses.h"
#include "recording/sparse.h"

#define MAX_FRACTION 1000

struct loader {
    struct recording *recording;
    GHashTable *by_id[TABLE_COUNT];
    GHashTable *samples;        /* by their numbers as sets */
    GHashTable *process_of_set; /* by number, also of samples */
    GHashTable *damaged;        /* see recording/checksums.h */
    guint known_modules;        /* from an earlier reading */
    int64_t known_start;        /* likewise, or 0 */
    sqlite3_stmt *row;
    int column;
    GError *failure;
};

/* The next_ functions take the columns of a row in turn. */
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

static void reject(struct loader *loader, const char *how)
{
    if (!loader->failure)
        fail_damaged(&loader->failure, how);
}

static GBytes *next_histogram(struct loader *loader)
{
    GBytes *bytes = next_blob(loader);
    struct sparse_reader reader = sparse_start(bytes, HISTOGRAM_BUCKETS);

    while (sparse_next(&reader))
        continue;
    if (reader.cursor.fault)
        reject(loader, "a histogram is malformed");
    return bytes;
}

static uint32_t register_id(struct loader *loader, enum table_id table, uint32_t id, void *object)
{
    if (id == 0 || !g_hash_table_insert(loader->by_id[table], GUINT_TO_POINTER(id), object))
        reject(loader, "a row has no number of its own");
    return id;
}

static uint32_t next_id(struct loader *loader, enum table_id table, void *object)
{
    return register_id(loader, table, (uint32_t)next_integer(loader), object);
}

static void *resolve(struct loader *loader, enum table_id table, uint32_t id)
{
    void *object = g_hash_table_lookup(loader->by_id[table], GUINT_TO_POINTER(id));

    if (!object)
        reject(loader, "a row refers to one that is missing");
    return object;
}

static void *resolve_optional(struct loader *loader, enum table_id table, uint32_t id)
{
    return id ? resolve(loader, table, id) : NULL;
}

static void *add_to(GPtrArray *array, size_t size)
{
    g_ptr_array_add(array, g_malloc0(size));
    return array->pdata[array->len - 1];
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
        reject(loader, "it was replaced while it was being read");
    if (info->scope >= SCOPE_COUNT || info->mode >= MODE_COUNT)
        reject(loader, "it was made in no known way");
}

static void load_source(struct loader *loader)
{
    struct recording_source *source = add_to(loader->recording->sources, sizeof *source);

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
        reject(loader, "its sources are not numbered in order");
}

static uint32_t next_source(struct loader *loader)
{
    uint32_t id = (uint32_t)next_integer(loader);

    if (id || loader->recording->sources->len)
        resolve(loader, TABLE_SOURCES, id);
    return id;
}

static void add_own_source(struct recording *recording)
{
    struct recording_source *source = add_to(recording->sources, sizeof *source);

    *source = (struct recording_source){
        .identity = recording->identity,
        .path = recording->path,
        .host = recording->info.host,
        .finished = recording->finished,
        .started_us = recording->info.started_us,
        .duration_ns = recording->info.duration_ns,
        .tick_hz = recording->info.tick_hz,
        .burst_share = recording->info.burst_share,
    };
}

static void load_event(struct loader *loader)
{
    struct recording_event *event = add_to(loader->recording->events, sizeof *event);

    event->id = next_id(loader, TABLE_EVENTS, event);
    event->name = next_text(loader);
    event->period = next_integer(loader);
    event->is_instructions = next_integer(loader);
    if (event->is_instructions)
        loader->recording->retired = event;
    if (event->id != loader->recording->events->len || event->id > RECORDING_MAX_EVENTS)
        reject(loader, "its events are not numbered in order");
}

static void load_name(struct loader *loader)
{
    uint64_t region = next_integer(loader);

    g_hash_table_insert(loader->recording->names, GSIZE_TO_POINTER(region), (void *)next_text(loader));
}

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

    struct module *module = add_to(loader->recording->modules, sizeof *module);

    module->index = loader->recording->modules->len - 1;
    module->id = next_id(loader, TABLE_MODULES, module);
    module->identity = next_text(loader);
    module->path = next_text(loader);
}

bool module_parse(struct module *module, GBytes *note_bytes, GBytes *code, GBytes *line_bytes,
                  GStringChunk *strings)
{
    g_autoptr(Notes) notes = notes_parse(note_bytes, NULL);
    g_autoptr(Lines) lines = lines_parse(line_bytes, strings, NULL);

    if (!notes || !lines || g_bytes_get_size(code) != notes->code_size)
        return false;
    module->notes = g_steal_pointer(&notes);
    module->code = g_bytes_ref(code);
    module->lines = g_steal_pointer(&lines);
    return true;
}

static void load_contents(struct loader *loader)
{
    if (is_known_module(loader))
        return;

    struct module *module = resolve(loader, TABLE_MODULES, next_id(loader, TABLE_CONTENTS, loader));

    if (loader->failure)
        return;

    g_autoptr(GBytes) notes = next_blob(loader);
    g_autoptr(GBytes) code = next_blob(loader);
    g_autoptr(GBytes) lines = next_blob(loader);
    module->is_damaged = !module_parse(module, notes, code, lines, loader->recording->strings);
}

static void load_process(struct loader *loader)
{
    struct recording_process *process = add_to(loader->recording->processes, sizeof *process);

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
    struct thread *thread = add_to(loader->recording->threads, sizeof *thread);

    thread->record.id = next_id(loader, TABLE_THREADS, thread);
    thread->record.process = (uint32_t)next_integer(loader);
    thread->record.tid = (uint32_t)next_integer(loader);
    thread->record.name = next_text(loader);
    thread->record.sharers = (uint32_t)next_integer(loader);
    thread->process = resolve(loader, TABLE_PROCESSES, thread->record.process);
}

static void add_sample(struct loader *loader, const struct recording_set *record)
{
    struct set *context = resolve(loader, TABLE_SETS, record->parent);

    if (record->sample > RECORDING_SAMPLES)
        reject(loader, "a context has too many samples");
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
    struct set *set = add_to(loader->recording->sets, sizeof *set);

    set->record = *record;
    set->index = loader->recording->sets->len - 1;
    set->latencies = next_histogram(loader);
    set->thread = resolve(loader, TABLE_THREADS, record->thread);
    set->parent = resolve_optional(loader, TABLE_SETS, record->parent);
    set->depth = set->parent ? set->parent->depth + 1 : 0;
    if (set->depth > RECORDING_MAX_DEPTH || !set->parent != (record->region == REGION_NONE))
        reject(loader, "a chain of regions is malformed");
    register_id(loader, TABLE_SETS, record->id, set);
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
    struct set *set = resolve(loader, TABLE_SETS, next_id(loader, TABLE_PROBES, loader));

    if (loader->failure)
        return;
    set->probed_entries = next_integer(loader);
    set->probed_latencies = next_histogram(loader);
}

static void load_counters(struct loader *loader)
{
    uint32_t id = (uint32_t)next_integer(loader);
    struct sample *sample = g_hash_table_lookup(loader->samples, GUINT_TO_POINTER(id));
    struct set *set = sample ? NULL : resolve(loader, TABLE_SETS, id);
    const struct module *module = resolve(loader, TABLE_MODULES, (uint32_t)next_integer(loader));

    if (loader->failure)
        return;

    struct counters **list = sample ? &sample->counters : &set->counters;
    struct counters counters = {.module = module, .slots = next_blob(loader), .next = *list};
    loader->recording->counter_bytes += g_bytes_get_size(counters.slots);
    *list = g_memdup2(&counters, sizeof counters);
}

static void load_ticks(struct loader *loader)
{
    struct ticks *ticks = add_to(loader->recording->ticks, sizeof *ticks);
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
    ticks->process = resolve(loader, TABLE_PROCESSES, record->process);
    ticks->set = resolve_optional(loader, TABLE_SETS, record->set);
    ticks->event = resolve_optional(loader, TABLE_EVENTS, record->event);
    ticks->module = resolve_optional(loader, TABLE_MODULES, record->module);
    if (record->place >= TICK_PLACE_COUNT)
        reject(loader, "ticks are in no known place");
    if (record->place > TICK_DORMANT || !ticks->module || !ticks->module->notes)
        return;
    if (record->block < ticks->module->notes->block_count)
        ticks->block = &ticks->module->notes->blocks[record->block];
    else
        reject(loader, "ticks are in no known block");
}

static void load_loss(struct loader *loader)
{
    struct recording_loss *loss = add_to(loader->recording->losses, sizeof *loss);

    loss->process = resolve_optional(loader, TABLE_PROCESSES, (uint32_t)next_integer(loader));
    loss->name = next_text(loader);
    loss->detail = next_text(loader);
    loss->count = next_integer(loader);
    loss->source = next_source(loader);
}

static void load_transfer(struct loader *loader)
{
    struct transfer *transfer = add_to(loader->recording->transfers, sizeof *transfer);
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
    transfer->set = resolve(loader, TABLE_SETS, record->set);
    transfer->module = resolve(loader, TABLE_MODULES, record->module);
    transfer->target_module = resolve_optional(loader, TABLE_MODULES, record->target_module);
}

static void (*const row_loaders[TABLE_COUNT])(struct loader *loader) = {
    [TABLE_INFO] = load_info,          [TABLE_EVENTS] = load_event,      [TABLE_NAMES] = load_name,
    [TABLE_MODULES] = load_module,     [TABLE_CONTENTS] = load_contents, [TABLE_PROCESSES] = load_process,
    [TABLE_THREADS] = load_thread,     [TABLE_SETS] = load_set,          [TABLE_PROBES] = load_probes,
    [TABLE_COUNTERS] = load_counters,  [TABLE_TICKS] = load_ticks,       [TABLE_LOSSES] = load_loss,
    [TABLE_TRANSFERS] = load_transfer, [TABLE_SOURCES] = load_source,
};

/* ---- Damage ---- */

static void *find(const struct loader *loader, enum table_id table, uint32_t id)
{
    return g_hash_table_lookup(loader->by_id[table], GUINT_TO_POINTER(id));
}

/* NULL if the owner is no part of a process, or is missing. */
static const struct recording_process *process_of_group(const struct loader *loader, const void *group)
{
    uint32_t owner = checksum_group_owner(group);
    const struct thread *thread = NULL;

    switch (checksum_group_table(group)) {
    case TABLE_THREADS:
    case TABLE_TICKS:
    case TABLE_LOSSES:
        return find(loader, TABLE_PROCESSES, owner);
    case TABLE_SETS:
        thread = find(loader, TABLE_THREADS, owner);
        return thread ? thread->process : NULL;
    case TABLE_PROBES:
    case TABLE_COUNTERS:
    case TABLE_TRANSFERS:
        return g_hash_table_lookup(loader->process_of_set, GUINT_TO_POINTER(owner));
    default:
        return NULL;
    }
}

/* The row in hand is damaged, or belongs to one that was left out. */
static bool is_left_out(const struct loader *loader, enum table_id table)
{
    const int set_of_ticks = 1;
    const void *group = checksum_group_of_row(table, loader->row);

    if (g_hash_table_contains(loader->damaged, group))
        return true;
    if (table == TABLE_TICKS && sqlite3_column_int64(loader->row, set_of_ticks))
        return !find(loader, TABLE_SETS, (uint32_t)sqlite3_column_int64(loader->row, set_of_ticks));
    return table > TABLE_PROCESSES && checksum_group_owner(group) && !process_of_group(loader, group);
}

/* Its counts need only its contents. */
static void add_nameless_module(struct loader *loader, uint32_t id)
{
    struct recording *recording = loader->recording;
    struct module *module = add_to(recording->modules, sizeof *module);
    g_autofree char *path = g_strdup_printf("(module %u)", id);
    g_autofree char *identity = identity_new("", (uint64_t)g_str_hash(recording->identity) << 32 | id);

    module->index = recording->modules->len - 1;
    module->id = register_id(loader, TABLE_MODULES, id, module);
    module->path = g_string_chunk_insert_const(recording->strings, path);
    module->identity = g_string_chunk_insert_const(recording->strings, identity);
}

/* Without a process it is charged to every source, since a merge may take only some of them. */
static void add_damage_loss(const struct loader *loader, const void *group)
{
    struct recording *recording = loader->recording;
    const char *name = group == checksum_group(TABLE_LOSSES, 0) ? LOSS_DAMAGED_LOSSES : LOSS_DAMAGED;
    struct recording_loss loss = {
        .process = process_of_group(loader, group),
        .name = g_string_chunk_insert_const(recording->strings, name),
        .detail = g_string_chunk_insert_const(recording->strings, schema[checksum_group_table(group)].name),
        .count = 1,
    };

    loss.source = loss.process ? loss.process->source : recording->sources->len;
    do
        g_ptr_array_add(recording->losses, g_memdup2(&loss, sizeof loss));
    while (!loss.process && loss.source-- > 1);
    recording->lacks_rows = true;
}

/* After the table's other rows were loaded. */
static void account_for_damage(struct loader *loader, enum table_id table)
{
    GHashTableIter groups;
    void *group;

    for (g_hash_table_iter_init(&groups, loader->damaged); g_hash_table_iter_next(&groups, &group, NULL);) {
        uint32_t owner = checksum_group_owner(group);

        if (checksum_group_table(group) != table)
            continue;
        if (table == TABLE_INFO || table == TABLE_SOURCES || table == TABLE_EVENTS)
            reject(loader, "its description does not match its checksum");
        if (loader->failure)
            return;

        struct module *module = table >= TABLE_MODULES ? find(loader, TABLE_MODULES, owner) : NULL;
        if (table == TABLE_MODULES && owner && !module)
            add_nameless_module(loader, owner);
        if (table == TABLE_CONTENTS && module)
            module->is_damaged = true;
        else
            add_damage_loss(loader, group);
    }
}

/* ---- Tables ---- */

static void load_table(struct loader *loader, sqlite3 *database, enum table_id table)
{
    g_autofree char *sql = g_strdup_printf("SELECT * FROM %s NOT INDEXED ORDER BY rowid", schema[table].name);
    g_autoptr(sqlite3_stmt) row = NULL;
    int result = sqlite3_prepare_v2(database, sql, -1, &row, NULL);
    g_auto(Progress) progress = progress_begin("reading rows", 0);

    loader->row = row;
    while (row && !loader->failure && (result = sqlite3_step(row)) == SQLITE_ROW) {
        loader->column = 0;
        if (g_hash_table_size(loader->damaged) == 0 || !is_left_out(loader, table))
            row_loaders[table](loader);
        progress_step(&progress);
    }
    if (!loader->failure && result != SQLITE_DONE)
        database_fail(database, &loader->failure);
    account_for_damage(loader, table);
}

static void find_last_rows(struct loader *loader, sqlite3 *database)
{
    g_autoptr(sqlite3_stmt) row = NULL;

    if (sqlite3_prepare_v2(database,
                           "SELECT (SELECT max(rowid) FROM pieces), (SELECT max(id) FROM trace_frames)", -1,
                           &row, NULL) != SQLITE_OK ||
        sqlite3_step(row) != SQLITE_ROW) {
        database_fail(database, &loader->failure);
        return;
    }
    loader->recording->last_piece = sqlite3_column_int64(row, 0);
    loader->recording->last_frame = sqlite3_column_int64(row, 1);
}

bool recording_load(struct recording *recording, unsigned tables, GError **error)
{
    g_autoptr(sqlite3) database = recording->bytes ? database_open_bytes(recording->bytes, tables, error)
                                  : recording->descriptors
                                      ? database_open_descriptors(recording->descriptors, tables, error)
                                      : database_open(recording->path, tables, error);
    g_autoptr(GHashTable) samples = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) process_of_set = g_hash_table_new(NULL, NULL);
    /* The tables from the pieces on are checked by their own readers. */
    g_autoptr(GHashTable) damaged =
        database ? checksums_find_damage(database, tables & (TABLE_BIT(TABLE_PIECES) - 1), error) : NULL;
    struct loader loader = {.recording = recording,
                            .process_of_set = process_of_set,
                            .damaged = damaged,
                            .samples = samples,
                            .known_modules = recording->modules->len,
                            .known_start = recording->info.started_us};

    if (!damaged)
        return false;
    /* A table refers only to those before it. */
    for (int i = 0; i < TABLE_COUNT; i++) {
        loader.by_id[i] = g_hash_table_new(NULL, NULL);
        for (guint j = 0; i == TABLE_MODULES && j < loader.known_modules; j++) {
            struct module *module = recording->modules->pdata[j];

            register_id(&loader, TABLE_MODULES, module->id, module);
        }
        if (!loader.failure && row_loaders[i] && (tables & TABLE_BIT(i)))
            load_table(&loader, database, i);
    }
    resolve(&loader, TABLE_INFO, 1);
    if (recording->sources->len == 0)
        add_own_source(recording);
    if (!loader.failure && (tables & TABLE_BIT(TABLE_PIECES)))
        find_last_rows(&loader, database);
    for (int i = 0; i < TABLE_COUNT; i++)
        g_hash_table_unref(loader.by_id[i]);
    if (loader.failure)
        g_propagate_error(error, loader.failure);
    return !loader.failure;
}
