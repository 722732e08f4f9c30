/*
 * Rows keep their counts and get new numbers. Only measures of time change: cycles are scaled to one clock
 * rate, ticks to one tick rate, and pieces are moved to a common start.
 */
#include "recording/merge/copy.h"

#include "recording/merge/modules.h"
#include "recording/pieces.h"
#include "recording/sparse.h"
#include "recording/sqlite/database.h"

#include <string.h>

/* The state while one input is copied. */
struct input_copy {
    struct merge *merge;
    struct recording_writer *writer;
    const struct recording_info *info; /* of the merged recording */
    const struct recording *input;
    const GPtrArray *modules; /* struct merged_module, by index */
    GHashTable *ids;          /* the new number of each source, process, thread and set that is taken */
};

/* 0 for NULL, and for what is not taken. */
static uint32_t id_of(const struct input_copy *copy, const void *object)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(copy->ids, object));
}

static uint32_t new_id(struct input_copy *copy, enum table_id table, const void *object)
{
    uint32_t id = ++copy->merge->last_id[table];

    g_hash_table_insert(copy->ids, (void *)object, GUINT_TO_POINTER(id));
    return id;
}

static const struct merged_module *merged(const struct input_copy *copy, const struct module *module)
{
    return copy->modules->pdata[module->index];
}

static uint32_t module_id(const struct input_copy *copy, const struct module *module)
{
    return module ? merged(copy, module)->id : 0;
}

/* value * to / from, rounded. A `from` of 0 is an unknown rate, and leaves the value as it is. */
static uint64_t scale(uint64_t value, uint64_t to, uint64_t from)
{
    return from ? (uint64_t)MIN(((unsigned __int128)value * to + from / 2) / from, UINT64_MAX) : value;
}

/* From the input's cycles to those of the merged recording. */
static uint64_t to_cycles(const struct input_copy *copy, uint64_t cycles)
{
    return scale(cycles, copy->info->tsc_hz, copy->input->info.tsc_hz);
}

static void copy_sources(struct input_copy *copy, const struct recording *planned)
{
    struct recording_info *info = &copy->merge->plan.info;

    for (guint i = 0; i < MIN(copy->input->sources->len, planned->sources->len); i++) {
        struct recording_source source = *recording_source(copy->input, i + 1);

        if (!merge_plan_takes(&copy->merge->plan, planned->sources->pdata[i]))
            continue;
        source.id = new_id(copy, TABLE_SOURCES, copy->input->sources->pdata[i]);
        recording_put_source(copy->writer, &source);
        /* A source that is still being written may have grown since the first pass. */
        info->duration_ns = MAX(info->duration_ns, source_delay_ns(info, &source) + source.duration_ns);
    }
}

static void copy_names(const struct input_copy *copy)
{
    GHashTableIter names;
    void *region, *name;

    for (g_hash_table_iter_init(&names, copy->input->names); g_hash_table_iter_next(&names, &region, &name);)
        recording_put_name(copy->writer, GPOINTER_TO_SIZE(region), name);
}

static void copy_processes(struct input_copy *copy)
{
    const GPtrArray *processes = copy->input->processes;

    /* All get their ids first, since a parent may come after its child. */
    for (guint i = 0; i < processes->len; i++) {
        const struct recording_process *process = processes->pdata[i];

        if (id_of(copy, recording_source(copy->input, process->source)))
            new_id(copy, TABLE_PROCESSES, process);
    }
    for (guint i = 0; i < processes->len; i++) {
        struct recording_process record = *(const struct recording_process *)processes->pdata[i];

        record.id = id_of(copy, processes->pdata[i]);
        record.parent = id_of(copy, recording_parent(copy->input, &record));
        record.source = id_of(copy, recording_source(copy->input, record.source));
        if (record.id)
            recording_put_process(copy->writer, &record);
    }
}

static void copy_threads(struct input_copy *copy)
{
    for (guint i = 0; i < copy->input->threads->len; i++) {
        const struct thread *thread = copy->input->threads->pdata[i];
        struct recording_thread record = thread->record;

        record.process = id_of(copy, thread->process);
        if (!record.process)
            continue;
        record.id = new_id(copy, TABLE_THREADS, thread);
        recording_put_thread(copy->writer, &record);
    }
}

/* Checks the counters as it copies them, so that an error can still name the file that is damaged. */
static bool copy_counters(const struct input_copy *copy, uint32_t set, const struct counters *list,
                          GError **error)
{
    for (; list; list = list->next) {
        const struct merged_module *module = merged(copy, list->module);

        if (!sparse_is_sound(list->values, module->is_stored ? module->counter_count : UINT32_MAX))
            return fail_damaged(error, "its counters are malformed");
        recording_put_sparse_counters(copy->writer, set, module->id, list->values);
    }
    return true;
}

static bool copy_samples(struct input_copy *copy, const struct set *set, GError **error)
{
    for (uint32_t i = 0; set->samples && i < RECORDING_SAMPLES; i++) {
        const struct sample *sample = &set->samples[i];
        const struct recording_set record = {
            .id = new_id(copy, TABLE_SETS, sample),
            .thread = id_of(copy, set->thread),
            .parent = id_of(copy, set),
            .region = set->record.region,
            .sample = i + 1,
            .entries = sample->entries,
            .cycles = to_cycles(copy, sample->cycles),
        };

        recording_put_set(copy->writer, &record, NULL);
        if (!copy_counters(copy, record.id, sample->counters, error))
            return false;
    }
    return true;
}

static void scale_histogram(__u64 *buckets, GBytes *histogram, uint64_t to, uint64_t from)
{
    memset(buckets, 0, HISTOGRAM_BUCKETS * sizeof *buckets);
    for (struct sparse_reader reader = sparse_start(histogram, HISTOGRAM_BUCKETS); sparse_next(&reader);)
        buckets[histogram_bucket(scale(histogram_middle((uint32_t)reader.index), to, from))] += reader.value;
}

static bool copy_set(struct input_copy *copy, const struct set *set, GError **error)
{
    struct recording_set record = set->record;
    __u64 buckets[HISTOGRAM_BUCKETS];

    record.thread = id_of(copy, set->thread);
    if (!record.thread)
        return true;
    record.id = new_id(copy, TABLE_SETS, set);
    record.parent = id_of(copy, set->parent);
    record.cycles = to_cycles(copy, record.cycles);
    if (set->parent && !record.parent)
        return fail_damaged(error, "a chain of regions is malformed");
    scale_histogram(buckets, set->latencies, copy->info->tsc_hz, copy->input->info.tsc_hz);
    recording_put_set(copy->writer, &record, buckets);
    if (set->probed_latencies) {
        scale_histogram(buckets, set->probed_latencies, 1, 1);
        recording_put_probes(copy->writer, record.id, set->probed_entries, buckets);
    }
    return copy_counters(copy, record.id, set->counters, error) && copy_samples(copy, set, error);
}

static bool copy_sets(struct input_copy *copy, GError **error)
{
    for (guint i = 0; i < copy->input->sets->len; i++) {
        if (!copy_set(copy, copy->input->sets->pdata[i], error))
            return false;
    }
    return true;
}

/*
 * Scales a count of ticks by to / from. The remainder is carried to the next place, so that places with only
 * a tick or two do not all round down to nothing.
 */
static uint64_t thin_out(uint64_t count, uint64_t to, uint64_t from, uint64_t *carry)
{
    unsigned __int128 amount = (unsigned __int128)count * to + *carry;

    if (!from)
        return count;
    *carry = (uint64_t)(amount % from);
    return (uint64_t)(amount / from);
}

static bool copy_ticks(const struct input_copy *copy, GError **error)
{
    uint64_t carries[RECORDING_MAX_EVENTS + 1] = {0};

    for (guint i = 0; i < copy->input->ticks->len; i++) {
        const struct ticks *ticks = copy->input->ticks->pdata[i];
        const struct recording_event *event =
            ticks->event ? merge_plan_event(&copy->merge->plan, ticks->event) : NULL;
        const struct merged_module *module = ticks->module ? merged(copy, ticks->module) : NULL;
        struct recording_ticks record = ticks->record;

        record.process = id_of(copy, ticks->process);
        if (!record.process || (ticks->event && !event))
            continue;
        if (record.place <= TICK_DORMANT && module && module->is_stored &&
            record.block >= module->block_count)
            return fail_damaged(error, "ticks are in no known block");
        record.set = id_of(copy, ticks->set);
        record.module = module_id(copy, ticks->module);
        record.event = event ? event->id : 0;
        record.count = event
                           ? thin_out(record.count, ticks->event->period, event->period, &carries[event->id])
                           : thin_out(record.count, copy->info->tick_hz, copy->input->info.tick_hz, carries);
        if (record.count)
            recording_add_ticks(copy->writer, &record);
    }
    return true;
}

static void copy_losses(const struct input_copy *copy)
{
    for (guint i = 0; i < copy->input->losses->len; i++) {
        const struct recording_loss *loss = copy->input->losses->pdata[i];
        uint32_t source = id_of(copy, recording_source(copy->input, loss->source));

        if (source)
            recording_put_source_loss(copy->writer, source, id_of(copy, loss->process), loss->name,
                                      loss->detail, loss->count);
    }
}

static void copy_transfers(struct input_copy *copy)
{
    for (guint i = 0; copy->info->has_targets && i < copy->input->transfers->len; i++) {
        const struct transfer *transfer = copy->input->transfers->pdata[i];
        struct recording_transfer record = transfer->record;

        record.set = id_of(copy, transfer->set);
        if (!record.set)
            continue;
        record.id = ++copy->merge->last_id[TABLE_TRANSFERS];
        record.module = module_id(copy, transfer->module);
        record.target_module = module_id(copy, transfer->target_module);
        recording_put_transfer(copy->writer, &record);
    }
}

/* Encodes a piece's changes again, with the new ids. Those of a set or module that is missing are dropped. */
static bool renumber_changes(const struct input_copy *copy, const struct piece_reader *reader,
                             struct cursor *changes, GByteArray *bytes, GError **error)
{
    struct change change = {0}, resolved = {0}, last = {0};
    uint32_t set_id = 0, merged_id = 0;

    g_byte_array_set_size(bytes, 0);
    while (changes_next(changes, &change)) {
        if (!set_id || change.set != resolved.set || change.module != resolved.module) {
            const struct set *set = NULL;
            const struct module *module = NULL;

            if (!pieces_resolve(reader, &change, &set, &module, error))
                return false;
            resolved = change;
            set_id = id_of(copy, set);
            merged_id = module_id(copy, module);
        }
        if (set_id && merged_id)
            changes_append(bytes, &last, (struct change){set_id, merged_id, change.counter, change.gain});
    }
    return cursor_check(changes, "a piece of its intervals", error);
}

static bool copy_pieces(const struct input_copy *copy, GError **error)
{
    if (!copy->info->interval || !copy->input->last_piece)
        return true;

    g_autoptr(PieceReader) reader = pieces_open(copy->input, PIECES_BY_THREAD, error);
    g_autoptr(GByteArray) changes = g_byte_array_new();
    /*
     * The delay is negative if the input starts with a source that is not taken. The pieces that are taken
     * start later than that, so adding it modulo 2^64 is right.
     */
    int64_t delay_us = (int64_t)((uint64_t)copy->input->info.started_us - (uint64_t)copy->info->started_us);
    uint64_t delay = (uint64_t)((__int128)delay_us * copy->info->tsc_hz / G_USEC_PER_SEC);
    GError *failure = NULL;

    for (struct stored_piece *piece; reader && (piece = pieces_next(reader, &failure));) {
        struct recording_piece record = piece->record;

        record.thread = id_of(copy, piece->thread);
        if (!record.thread)
            continue;
        if (!renumber_changes(copy, reader, &piece->changes, changes, error))
            return false;
        record.start = to_cycles(copy, record.start) + delay;
        record.end = to_cycles(copy, record.end) + delay;
        record.module = module_id(copy, piece->module);
        recording_add_piece(copy->writer, &record, changes);
    }
    if (failure)
        g_propagate_error(error, failure);
    return reader && !failure;
}

bool merge_copy_input(struct merge *merge, const struct recording *planned, GError **error)
{
    g_autoptr(Recording) input =
        recording_read_tables(planned->path, ALL_TABLES & ~TABLE_BIT(TABLE_CONTENTS), error);

    if (!input)
        return false;
    if (!g_str_equal(input->identity, planned->identity))
        return fail_replaced(error);

    g_autoptr(GPtrArray) modules = merged_modules_add(merge->modules, merge->writer, input, error);
    g_autoptr(GHashTable) ids = g_hash_table_new(NULL, NULL);
    struct input_copy copy = {merge, merge->writer, &merge->plan.info, input, modules, ids};
    if (!modules)
        return false;
    copy_sources(&copy, planned);
    copy_names(&copy);
    copy_processes(&copy);
    copy_threads(&copy);
    copy_losses(&copy);
    if (!copy_sets(&copy, error))
        return false;
    copy_transfers(&copy);
    return copy_ticks(&copy, error) && copy_pieces(&copy, error);
}
