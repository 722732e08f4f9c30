#include "analysis/bbv/vectors.h"

#include "analysis/bbv/timeline.h"
#include "analysis/counts/owners.h"
#include "analysis/names/brief_path.h"
#include "base/number.h"

#include <string.h>

#define MAX_REGIONS_LISTED 20
#define WORD_BITS 64

struct vectors {
    const struct recording *recording;
    bool global;
    struct timeline *timeline;
    GPtrArray *threads;
    GArray *blocks; /* of struct vector_block, by id less 1 */
    GPtrArray *ids; /* for each module, the id or 0 of each block */
    /* The interval that is still growing: */
    struct interval open;
    GHashTable *contributors;  /* the threads that have added to it */
    uint64_t first_end_ns;     /* the end of its first period */
    struct vector_entry *sums; /* by id */
    uint64_t *present;         /* a bit for each id that is in `sums` */
    /* The one that was closed last: */
    struct interval closed;
    struct vector_entry *entries;
};

static bool fail_no_region(const struct owners *owners, const char *region, GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);
    const GPtrArray *items = owners->owners.items;

    for (guint i = 0; i < MIN(items->len, MAX_REGIONS_LISTED); i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "", ((struct owner *)items->pdata[i])->region_name);
    if (items->len > MAX_REGIONS_LISTED)
        g_string_append(names, " and more, which dbmbpf report lists");
    return fail(error, DBMBPF_ERROR_NOT_FOUND, "no region '%s' was recorded; it has %s", region,
                items->len ? names->str : "none");
}

/* Sets `selected` for each set that was counted and is in the region. A parent comes before its children. */
static bool select_sets(const struct recording *recording, const char *region, bool *selected, GError **error)
{
    struct grouping grouping;
    bool found = !region;

    grouping_parse("region", &grouping, NULL);

    g_autoptr(Owners) owners = owners_new(recording, &grouping);
    for (guint i = 0; i < recording->sets->len; i++) {
        const struct set *set = recording->sets->pdata[i];
        const struct owner *owner = owners->chain_of_set[i]->owner;

        selected[i] = owner && (!region || g_str_equal(owner->region_name, region) ||
                                (set->parent && selected[set->parent->index]));
        found |= selected[i];
    }
    return found || fail_no_region(owners, region, error);
}

static uint32_t *id_of(const struct vectors *vectors, const struct module *module, const struct block *block)
{
    uint32_t *ids = vectors->ids->pdata[module->index];

    return &ids[block - module->notes->blocks];
}

static uint32_t count_instructions(const struct module *module, const struct block *block, GArray *shares)
{
    uint32_t count = 0;

    mix_of_block(module->notes, module->code, block, shares);
    for (guint i = 0; i < shares->len; i++) {
        const struct share *share = &g_array_index(shares, struct share, i);

        count += share->counter == NO_COUNTER ? share->amounts[METRIC_INSTRUCTIONS] : 0;
    }
    return count;
}

/* Adds the blocks that are new, under provisional ids, and sums every block's executions. */
static void list_blocks(struct vectors *vectors, struct gains gains)
{
    g_autoptr(GArray) shares = g_array_new(FALSE, FALSE, sizeof(struct share));

    for (size_t i = 0; i < gains.block_count; i++) {
        const struct block_gain *gain = &gains.blocks[i];
        uint32_t *id = id_of(vectors, gain->module, gain->block);

        if (*id == 0) {
            struct vector_block block = {gain->module, brief_path(vectors->recording, gain->module->path),
                                         gain->block, count_instructions(gain->module, gain->block, shares),
                                         0};

            *id = g_array_append_val(vectors->blocks, block)->len;
        }
        g_array_index(vectors->blocks, struct vector_block, *id - 1).executions += gain->executions;
    }
}

/* Ids must be the same in every run, so the order does not depend on where or when modules were loaded. */
static int compare_blocks(const void *left, const void *right)
{
    const struct vector_block *a = left, *b = right;

    if (a->module == b->module)
        return COMPARE(a->block, b->block);

    int order = strcmp(a->module_name, b->module_name);
    order = order ? order : strcmp(a->module->identity, b->module->identity);
    return order ? order : COMPARE(a->module->index, b->module->index);
}

/*
 * Sorts threads by creation, since the order of their first counts is a race. Process and thread IDs wrap
 * around, so they are compared by their distance from the first.
 */
static int compare_threads(const void *left, const void *right, void *recording)
{
    const struct recording_process *first = ((const struct recording *)recording)->processes->pdata[0];
    const struct thread *a = *(struct thread *const *)left, *b = *(struct thread *const *)right;
    uint32_t pid = a->process->pid;

    if (a->process->source != b->process->source)
        return COMPARE(a->process->source, b->process->source);
    if (pid != b->process->pid)
        return COMPARE(pid - first->pid, b->process->pid - first->pid);
    if (a->process != b->process)
        return COMPARE(a->process->id, b->process->id);
    return COMPARE(a->record.tid - pid, b->record.tid - pid);
}

static bool number_blocks(struct vectors *vectors, GError **error)
{
    const struct recording *recording = vectors->recording;

    for (guint i = 0; i < recording->modules->len; i++) {
        const struct module *module = recording->modules->pdata[i];

        g_ptr_array_add(vectors->ids, g_new0(uint32_t, module->notes ? module->notes->block_count : 0));
    }
    for (guint i = 0; i < recording->threads->len; i++) {
        struct gains gains;

        if (!timeline_total(vectors->timeline, recording->threads->pdata[i], &gains, error))
            return false;
        list_blocks(vectors, gains);
        if (gains.block_count)
            g_ptr_array_add(vectors->threads, recording->threads->pdata[i]);
    }
    g_ptr_array_sort_with_data(vectors->threads, compare_threads, (void *)recording);
    g_array_sort(vectors->blocks, compare_blocks);
    for (uint32_t id = 1; id <= vectors->blocks->len; id++)
        *id_of(vectors, vectors_block(vectors, id)->module, vectors_block(vectors, id)->block) = id;
    return true;
}

static struct timeline *open_timeline(const struct recording *recording,
                                      const struct vector_selection *selection, GError **error)
{
    g_autofree bool *selected = g_new0(bool, recording->sets->len + 1);

    if (!vectors_are_recorded(recording)) {
        fail(
            error, DBMBPF_ERROR_UNSUPPORTED,
            "it has no intervals, since it holds only a sample of what ran; record it again with --interval");
        return NULL;
    }
    if (!select_sets(recording, selection->region, selected, error))
        return NULL;
    return timeline_open(recording, selected, selection->global ? PIECES_BY_END : PIECES_BY_THREAD, error);
}

struct vectors *vectors_open(const struct recording *recording, const struct vector_selection *selection,
                             GError **error)
{
    struct timeline *timeline = open_timeline(recording, selection, error);

    if (!timeline) {
        g_prefix_error(error, "%s: ", recording->path);
        return NULL;
    }

    struct vectors *vectors = g_new0(struct vectors, 1);
    vectors->recording = recording;
    vectors->global = selection->global;
    vectors->timeline = timeline;
    vectors->threads = g_ptr_array_new();
    vectors->blocks = g_array_new(FALSE, FALSE, sizeof(struct vector_block));
    vectors->ids = g_ptr_array_new_with_free_func(g_free);
    vectors->contributors = g_hash_table_new(NULL, NULL);
    if (!number_blocks(vectors, error)) {
        g_prefix_error(error, "%s: ", recording->path);
        vectors_free(vectors);
        return NULL;
    }
    vectors->sums = g_new0(struct vector_entry, vectors->blocks->len + 1);
    vectors->present = g_new0(uint64_t, vectors->blocks->len / WORD_BITS + 1);
    vectors->entries = g_new(struct vector_entry, vectors->blocks->len + 1);
    return vectors;
}

void vectors_free(struct vectors *vectors)
{
    if (!vectors)
        return;
    timeline_free(vectors->timeline);
    g_ptr_array_unref(vectors->threads);
    g_array_unref(vectors->blocks);
    g_ptr_array_unref(vectors->ids);
    g_hash_table_unref(vectors->contributors);
    g_free(vectors->sums);
    g_free(vectors->present);
    g_free(vectors->entries);
    g_free(vectors);
}

uint32_t vectors_block_count(const struct vectors *vectors)
{
    return vectors->blocks->len;
}

const struct vector_block *vectors_block(const struct vectors *vectors, uint32_t id)
{
    return &g_array_index(vectors->blocks, struct vector_block, id - 1);
}

const GPtrArray *vectors_threads(const struct vectors *vectors)
{
    return vectors->threads;
}

/* If a block can only fall through, returns the block after it; otherwise NULL. */
static const struct block *fall_through(const struct notes *notes, const struct block *block)
{
    const struct block *next = NULL;

    for (uint32_t i = 0; i < block->edge_count; i++) {
        const struct edge *edge = &notes->edges[block->first_edge + i];

        if (edge->kind == NOTE_EDGE_TAKEN || edge->kind == NOTE_EDGE_EXIT)
            return NULL;
        if (edge->kind == NOTE_EDGE_FALL)
            next = &notes->blocks[notes->functions[block->function].first_block + edge->target];
    }
    return next && next > block ? next : NULL;
}

/*
 * The id of the block that the thread ran after the period, or 0. Blocks without instructions are passed
 * over.
 */
static uint32_t find_next_id(const struct vectors *vectors, const struct thread_period *period)
{
    const struct module *module = period->next_module;
    const struct block *block = period->next_block;

    while (block && *id_of(vectors, module, block) == 0)
        block = fall_through(module->notes, block);
    return block ? *id_of(vectors, module, block) : 0;
}

static void add_gains(struct vectors *vectors, struct gains gains)
{
    for (size_t i = 0; i < gains.block_count; i++) {
        const struct block_gain *gain = &gains.blocks[i];
        uint32_t id = *id_of(vectors, gain->module, gain->block);

        vectors->present[id / WORD_BITS] |= UINT64_C(1) << id % WORD_BITS;
        vectors->sums[id].executions += gain->executions;
        vectors->sums[id].instructions += gain->instructions;
    }
    for (size_t i = 0; i < gains.set_count; i++) {
        for (int metric = 0; metric < METRIC_COUNT; metric++)
            vectors->open.metrics[metric] += gains.sets[i].metrics[metric];
    }
}

static void add_period(struct vectors *vectors, const struct thread_period *period)
{
    struct interval *open = &vectors->open;
    bool first = g_hash_table_size(vectors->contributors) == 0;

    add_gains(vectors, period->gains);
    if (period->gains.block_count == 0)
        return;
    g_hash_table_add(vectors->contributors, (void *)period->thread);
    open->thread = vectors->global ? NULL : period->thread;
    open->start_ns = first ? period->start_ns : MIN(open->start_ns, period->start_ns);
    vectors->first_end_ns = first ? period->end_ns : vectors->first_end_ns;
    open->end_ns = MAX(open->end_ns, period->end_ns);
    open->by_clock = period->by_clock && (first || open->by_clock);
    open->next_id = g_hash_table_size(vectors->contributors) == 1 ? find_next_id(vectors, period) : 0;
}

/* Ends the growing interval and returns it, or NULL if it is empty. */
static const struct interval *close_interval(struct vectors *vectors, bool is_last)
{
    struct interval *closed = &vectors->closed;
    bool empty = g_hash_table_size(vectors->contributors) == 0;

    *closed = vectors->open;
    closed->is_last = is_last;
    closed->entries = vectors->entries;
    for (uint32_t word = 0; !empty && word <= vectors->blocks->len / WORD_BITS; word++) {
        for (uint64_t *bits = &vectors->present[word]; *bits; *bits &= *bits - 1) {
            uint32_t id = word * WORD_BITS + (uint32_t)__builtin_ctzll(*bits);

            vectors->sums[id].id = id;
            /* Only the counts of a damaged recording can wrap around to 0. */
            if (vectors->sums[id].instructions)
                vectors->entries[closed->entry_count++] = vectors->sums[id];
            vectors->sums[id] = (struct vector_entry){0};
        }
    }
    vectors->open = (struct interval){0};
    g_hash_table_remove_all(vectors->contributors);
    return closed->entry_count ? closed : NULL;
}

static bool is_full(const struct vectors *vectors)
{
    return vectors->open.metrics[METRIC_INSTRUCTIONS] >= vectors->recording->info.interval;
}

/* Adds a period to its thread's interval. Returns the interval if that completes it. */
static const struct interval *add_to_thread(struct vectors *vectors, const struct thread_period *period)
{
    add_period(vectors, period);
    if (period->is_last || is_full(vectors) || (period->by_clock && period->gains.block_count))
        return close_interval(vectors, period->is_last);
    return NULL;
}

/*
 * Adds a period to the interval of all threads. Returns the interval before, if the period starts a new one.
 * A full interval still takes the periods of other threads that ran at the same time, and all periods that
 * one tick cut.
 */
static const struct interval *add_to_all(struct vectors *vectors, const struct thread_period *period)
{
    bool is_later = period->start_ns >= vectors->first_end_ns ||
                    g_hash_table_contains(vectors->contributors, period->thread);
    bool closes = period->gains.block_count && is_full(vectors) && is_later &&
                  (period->by_clock || period->end_ns != vectors->open.end_ns);
    const struct interval *closed = closes ? close_interval(vectors, false) : NULL;

    add_period(vectors, period);
    return closed;
}

const struct interval *vectors_next(struct vectors *vectors, GError **error)
{
    GError *failure = NULL;

    for (const struct thread_period *period; (period = timeline_next(vectors->timeline, &failure));) {
        const struct interval *closed =
            vectors->global ? add_to_all(vectors, period) : add_to_thread(vectors, period);

        if (closed)
            return closed;
    }
    if (!failure)
        return close_interval(vectors, true);
    g_propagate_prefixed_error(error, failure, "%s: ", vectors->recording->path);
    return NULL;
}

bool vectors_lack_clock(const struct recording *recording)
{
    for (guint i = 0; i < recording->modules->len; i++) {
        const struct module *module = recording->modules->pdata[i];

        if (module->notes && notes_lack_clock(module->notes))
            return true;
    }
    return false;
}
