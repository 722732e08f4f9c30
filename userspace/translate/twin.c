#include "translate/twin.h"

#include "base/number.h"

/*
 * A view has room for so many times the module's code, or times LARGEST_TRANSLATED_BYTES. That takes
 * addresses but no memory. A fully translated module usually needs about a third of it.
 */
#define HOT_FACTOR 8
#define COLD_FACTOR 4
#define ENTRY_FACTOR 2
#define RUN_FACTOR 3
#define LARGEST_TRANSLATED_BYTES (24U << 20)
/* Small modules can be far denser in calls and signals. */
#define SPARE_BYTES (64U << 10)
#define SPARE_FACTOR 3
#define MOST_SPARE_BYTES (1U << 20)
#define PAGE_BYTES 4096

/* Each bucket of the index of blocks stands for so many addresses. */
#define BLOCK_BUCKET_BYTES 64
/* How far twin_ignores_flags() looks. */
#define MOST_STEPS_AHEAD 24

struct block_mention {
    uint32_t fragment;
    uint32_t block;
    uint32_t next;
};

struct twin_index {
    uint32_t *entry_buckets;
    GHashTable *links; /* the number of the last, by link_key() */
    uint32_t *block_buckets;
    GArray *mentions;
};

static uint32_t whole_pages(uint64_t bytes)
{
    return (uint32_t)((bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES);
}

static struct twin_shape shape_for(const struct code_segment *segment)
{
    uint64_t spare = MIN(SPARE_BYTES + (uint64_t)SPARE_FACTOR * segment->size, MOST_SPARE_BYTES);
    uint32_t unit = whole_pages(MIN(segment->size + spare, LARGEST_TRANSLATED_BYTES));
    struct twin_shape shape = {
        .file_offset = segment->file_offset,
        .code_size = segment->size,
        .counters_size = whole_pages(unit / 2),
        .reach_before = (uint32_t)MIN(segment->reach_before, UINT32_MAX),
        .reach_after = (uint32_t)MIN(segment->reach_after, UINT32_MAX),
        .entries =
            whole_pages(sizeof(struct twin_header) + (segment->size / TWIN_BUCKET_BYTES + 1) * sizeof(__u32)),
    };

    shape.runs = shape.entries + ENTRY_FACTOR * unit;
    shape.hot_code = shape.runs + RUN_FACTOR * unit;
    shape.cold_code = shape.hot_code + HOT_FACTOR * unit;
    shape.size = shape.cold_code + COLD_FACTOR * unit;
    return shape;
}

struct twin *twin_new(const struct code_segment *segment)
{
    static const guint row_sizes[TWIN_TABLE_COUNT] = {
        [TWIN_HOT_CODE] = 1,
        [TWIN_COLD_CODE] = 1,
        [TWIN_RELOCATIONS] = sizeof(uint32_t),
        [TWIN_RUNS] = sizeof(struct twin_run),
        [TWIN_ENTRIES] = sizeof(struct twin_entry),
        [TWIN_PATCHES] = sizeof(uint32_t),
        [TWIN_LINKS] = sizeof(struct twin_link),
        [TWIN_FRAGMENTS] = sizeof(struct twin_fragment),
        [TWIN_BLOCKS] = sizeof(struct twin_block),
        [TWIN_SITES] = sizeof(struct twin_site),
        [TWIN_CROSSINGS] = sizeof(struct twin_crossing),
    };
    struct twin *twin = g_new0(struct twin, 1);
    GArray **tables = twin->tables;

    twin->segment = segment;
    twin->shape = shape_for(segment);
    for (int i = 0; i < TWIN_TABLE_COUNT; i++)
        tables[i] = g_array_new(FALSE, FALSE, row_sizes[i]);
    twin->hot = (struct twin_code){twin->shape.hot_code, tables[TWIN_HOT_CODE], tables[TWIN_RELOCATIONS],
                                   tables[TWIN_RUNS]};
    twin->cold =
        (struct twin_code){twin->shape.cold_code, tables[TWIN_COLD_CODE], tables[TWIN_RELOCATIONS], NULL};
    return twin;
}

void twin_free(struct twin *twin)
{
    if (!twin)
        return;
    if (twin->index) {
        g_free(twin->index->entry_buckets);
        g_hash_table_unref(twin->index->links);
        g_free(twin->index->block_buckets);
        g_array_unref(twin->index->mentions);
        g_free(twin->index);
    }
    for (int i = 0; i < TWIN_TABLE_COUNT; i++)
        g_array_unref(twin->tables[i]);
    g_free(twin);
}

void twin_check_room(struct twin *twin)
{
    const struct twin_shape *shape = &twin->shape;

    twin->is_full |=
        twin_code_next(&twin->hot) > shape->cold_code || twin_code_next(&twin->cold) > shape->size ||
        twin->tables[TWIN_ENTRIES]->len > (shape->runs - shape->entries) / sizeof(struct twin_entry) ||
        twin->tables[TWIN_RUNS]->len > (shape->hot_code - shape->runs) / sizeof(struct twin_run) ||
        twin->counter_count > shape->counters_size / sizeof(uint64_t);
}

/* ---- The module's code ---- */

enum escape_reason twin_decode(const struct twin *twin, int64_t address, struct step *step)
{
    const struct code_segment *segment = twin->segment;

    if (address < 0 || address >= segment->size)
        return ESCAPE_GENERATED_CODE;
    uint32_t size = MIN(STEP_MAX_BYTES, segment->size - (uint32_t)address);
    const uint8_t *bytes = code_segment_bytes(segment, (uint32_t)address, size);
    enum escape_reason reason = bytes ? step_decode(bytes, size, (uint32_t)address, step) : ESCAPE_MODULE;

    if (reason)
        return reason;
    /* A view is placed within reach of the file's segments and their surroundings, where the vDSO has its
     * data. */
    if (step->target < -(int64_t)twin->shape.reach_before - TWIN_SPARE_REACH ||
        step->target > (int64_t)twin->shape.reach_after + TWIN_SPARE_REACH)
        return ESCAPE_INSTRUCTION;
    if (step->kind == STEP_CALL && twin->shape.is_annotated && step->target >= STEP_HOOK_TAG_BYTES &&
        (bytes =
             code_segment_bytes(segment, (uint32_t)step->target - STEP_HOOK_TAG_BYTES, STEP_HOOK_TAG_BYTES)))
        step_find_hook(step, bytes);
    return ESCAPE_NONE;
}

static bool ignores_group(const struct twin *twin, int64_t address, bool is_other_group)
{
    struct step step;

    for (int i = 0; i < MOST_STEPS_AHEAD && twin_decode(twin, address, &step) == ESCAPE_NONE; i++) {
        enum step_flags effect = is_other_group ? step.other_flags : step.flags;

        if (effect != STEP_KEEPS_FLAGS)
            return effect == STEP_SETS_FLAGS && step.kind == STEP_PLAIN;
        if (step.kind != STEP_PLAIN && step.kind != STEP_JUMP && step.kind != STEP_CALL)
            break;
        address = step.kind == STEP_PLAIN ? step_end(&step) : step.target;
    }
    return false;
}

bool twin_ignores_flags(const struct twin *twin, int64_t address)
{
    return ignores_group(twin, address, false);
}

bool twin_ignores_all_flags(const struct twin *twin, int64_t address)
{
    return ignores_group(twin, address, false) && ignores_group(twin, address, true);
}

/* ---- The index ---- */

static void *link_key(uint32_t address, uint32_t kind)
{
    return GSIZE_TO_POINTER((uint64_t)address * ENTRY_KIND_COUNT + kind);
}

static void mention_blocks(struct twin *twin, uint32_t number)
{
    const struct twin_fragment *fragment = TWIN_ROW(twin, TWIN_FRAGMENTS, struct twin_fragment, number);
    struct twin_index *index = twin->index;

    for (uint32_t i = fragment->first_block; i < fragment->first_block + fragment->block_count; i++) {
        const struct twin_block *block = TWIN_ROW(twin, TWIN_BLOCKS, struct twin_block, i);

        for (uint32_t bucket = block->start / BLOCK_BUCKET_BYTES;
             bucket <= (block->end - 1) / BLOCK_BUCKET_BYTES; bucket++) {
            struct block_mention mention = {number, i, index->block_buckets[bucket]};

            index->block_buckets[bucket] = g_array_append_val(index->mentions, mention)->len;
        }
    }
}

static struct twin_index *index_of(struct twin *twin)
{
    if (twin->index)
        return twin->index;
    struct twin_index *index = twin->index = g_new(struct twin_index, 1);

    *index = (struct twin_index){
        .entry_buckets = g_new0(uint32_t, twin->segment->size / TWIN_BUCKET_BYTES + 1),
        .links = g_hash_table_new(NULL, NULL),
        .block_buckets = g_new0(uint32_t, twin->segment->size / BLOCK_BUCKET_BYTES + 1),
        .mentions = g_array_new(FALSE, FALSE, sizeof(struct block_mention)),
    };
    for (guint i = 0; i < twin->tables[TWIN_ENTRIES]->len; i++)
        index
            ->entry_buckets[TWIN_ROW(twin, TWIN_ENTRIES, struct twin_entry, i)->address / TWIN_BUCKET_BYTES] =
            i + 1;
    for (guint i = 0; i < twin->tables[TWIN_LINKS]->len; i++) {
        const struct twin_link *link = TWIN_ROW(twin, TWIN_LINKS, struct twin_link, i);

        g_hash_table_insert(index->links, link_key(link->address, link->kind), GUINT_TO_POINTER(i + 1));
    }
    for (guint i = 0; i < twin->tables[TWIN_FRAGMENTS]->len; i++)
        mention_blocks(twin, i);
    return index;
}

const struct twin_entry *twin_get_entry(struct twin *twin, uint32_t address, enum twin_entry_kind kind)
{
    return twin_find_entry(index_of(twin)->entry_buckets, (const void *)twin->tables[TWIN_ENTRIES]->data,
                           address, kind);
}

void twin_add_entry(struct twin *twin, uint32_t address, enum twin_entry_kind kind, uint32_t value)
{
    uint32_t *bucket = &index_of(twin)->entry_buckets[address / TWIN_BUCKET_BYTES];
    struct twin_entry entry = {address, kind, value, *bucket};

    *bucket = g_array_append_val(twin->tables[TWIN_ENTRIES], entry)->len;
}

static uint32_t last_link(struct twin *twin, uint32_t address, enum twin_entry_kind kind)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(index_of(twin)->links, link_key(address, kind)));
}

const struct twin_link *twin_get_link(struct twin *twin, uint32_t address, enum twin_entry_kind kind)
{
    uint32_t number = last_link(twin, address, kind);

    return number ? TWIN_ROW(twin, TWIN_LINKS, struct twin_link, number - 1) : NULL;
}

void twin_add_link(struct twin *twin, struct twin_link link)
{
    link.next = last_link(twin, link.address, link.kind);
    g_hash_table_insert(twin->index->links, link_key(link.address, link.kind),
                        GUINT_TO_POINTER(g_array_append_val(twin->tables[TWIN_LINKS], link)->len));
}

void twin_note_fragment(struct twin *twin)
{
    if (twin->index)
        mention_blocks(twin, twin->tables[TWIN_FRAGMENTS]->len - 1);
}

static bool has_step_at(const struct twin *twin, const struct twin_block *block, uint32_t address)
{
    uint32_t next = block->start;
    struct step step;

    if (address >= block->end)
        return false;
    while (next < address && twin_decode(twin, next, &step) == ESCAPE_NONE)
        next = step_end(&step);
    return next == address;
}

const struct twin_block *twin_find_block(struct twin *twin, uint32_t address, uint32_t *fragment)
{
    const struct twin_index *index = index_of(twin);

    for (uint32_t number = index->block_buckets[address / BLOCK_BUCKET_BYTES]; number;) {
        const struct block_mention *mention =
            &g_array_index(index->mentions, struct block_mention, number - 1);
        const struct twin_block *block = TWIN_ROW(twin, TWIN_BLOCKS, struct twin_block, mention->block);

        if (has_step_at(twin, block, address)) {
            *fragment = mention->fragment;
            return block;
        }
        number = mention->next;
    }
    return NULL;
}
