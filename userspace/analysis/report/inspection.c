#include "analysis/report/inspection.h"

#include "analysis/mix/mix.h"
#include "analysis/names/code_cells.h"
#include "analysis/names/demangle.h"
#include "arch/instruction.h"
#include "elf/note_walk.h"
#include "elf/refusal.h"

#include <string.h>

/*
 * The mix of the row that was last asked about. A row's cells are asked for one after another, so this saves
 * decoding its blocks again for each column.
 */
struct cached_mix {
    const struct block *first; /* the row is `count` blocks from this one on */
    uint32_t count;
    bool exact;
    uint64_t amounts[METRIC_COUNT];
    GArray *shares; /* of the last block */
};

struct inspection {
    const struct notes *notes;
    GBytes *code;
    bool *chosen; /* for each function, whether it is shown */
    struct cached_mix *mix;
    struct document *document;
};

/* Returns the sum of one execution of each of `count` blocks. */
static const struct cached_mix *mix_of(const struct inspection *inspection, const struct block *first,
                                       uint32_t count)
{
    struct cached_mix *mix = inspection->mix;

    if (mix->first == first && mix->count == count)
        return mix;
    *mix = (struct cached_mix){.first = first, .count = count, .exact = true, .shares = mix->shares};
    for (uint32_t i = 0; i < count; i++) {
        mix->exact &= mix_of_block(inspection->notes, inspection->code, first + i, mix->shares);
        for (guint j = 0; j < mix->shares->len; j++) {
            const struct share *share = &g_array_index(mix->shares, struct share, j);

            for (int metric = 0; share->counter == NO_COUNTER && metric < METRIC_COUNT; metric++)
                mix->amounts[metric] += share->amounts[metric];
        }
    }
    return mix;
}

static const struct notes *notes_of(const struct query *query)
{
    return ((const struct inspection *)query->context)->notes;
}

static const struct cached_mix *block_mix(const struct query *query)
{
    return mix_of(query->context, query->row, 1);
}

static const struct cached_mix *function_mix(const struct query *query)
{
    const struct function *function = query->row;

    return mix_of(query->context, notes_of(query)->blocks + function->first_block, function->block_count);
}

static const struct function *function_at(const struct query *query, uint32_t function)
{
    return &notes_of(query)->functions[function];
}

static struct cell size_cell(struct address_range range)
{
    return cell_integer(range.end - range.start);
}

/* Counts the opcodes in the order of their first use, as in "mov 3, add 1". */
static struct cell get_block_ops(const struct query *query)
{
    const GArray *shares = block_mix(query)->shares;
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < shares->len; i++) {
        const struct share *share = &g_array_index(shares, struct share, i);
        void *op = GUINT_TO_POINTER(share->op);

        if (share->counter == NO_COUNTER)
            g_hash_table_insert(counts, op,
                                GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(counts, op)) + 1));
    }
    for (guint i = 0; i < shares->len; i++) {
        uint32_t op = g_array_index(shares, struct share, i).op;
        void *count = NULL;

        if (!g_hash_table_steal_extended(counts, GUINT_TO_POINTER(op), NULL, &count))
            continue;
        g_string_append(query->scratch, query->scratch->len ? ", " : "");
        instruction_append_op(query->scratch, op);
        g_string_append_printf(query->scratch, " %zu", GPOINTER_TO_SIZE(count));
    }
    return cell_text(query->scratch->str);
}

/* Lists the edges and their targets, as in "fall 3, taken 7*". A star marks an edge that has a counter. */
static struct cell get_block_edges(const struct query *query)
{
    static const char *const kinds[NOTE_EDGE_KIND_COUNT] = {
        [NOTE_EDGE_FALL] = "fall",     [NOTE_EDGE_TAKEN] = "taken",   [NOTE_EDGE_EXIT] = "exit",
        [NOTE_EDGE_CALLED] = "called", [NOTE_EDGE_RESUME] = "resume", [NOTE_EDGE_CROSS] = "cross",
    };
    const struct block *block = query->row;

    for (uint32_t i = 0; i < block->edge_count; i++) {
        const struct edge *edge = &notes_of(query)->edges[block->first_edge + i];

        g_string_append_printf(query->scratch, "%s%s", i ? ", " : "", kinds[edge->kind]);
        if (edge->target != NO_BLOCK)
            g_string_append_printf(query->scratch, " %u", edge->target);
        g_string_append(query->scratch, edge->counter == NO_COUNTER ? "" : "*");
    }
    return cell_text(query->scratch->str);
}

CELL_GETTER(get_region, marker, cell_text(marker->region))
CELL_GETTER(get_region_file, marker, cell_text(marker->file))
CELL_GETTER(get_region_line, marker, cell_integer(marker->line))
CELL_GETTER(get_region_symbol, marker, cell_text(function_at(query, marker->function)->name))
CELL_GETTER(get_region_function, marker, cell_demangled(query, function_at(query, marker->function)->name))

CELL_GETTER(get_symbol, function, cell_text(function->name))
CELL_GETTER(get_demangled, function, cell_demangled(query, function->name))
CELL_GETTER(get_address, function, cell_address(query, function->code.start))
CELL_GETTER(get_size, function, size_cell(function->code))
CELL_GETTER(get_twin_size, function, size_cell(function->twin))
CELL_GETTER(get_blocks, function, cell_integer(function->block_count))
CELL_GETTER(get_counters, function, cell_integer(function->counter_count))
CELL_GETTER(get_reason, function, cell_text(refusal_reason(function->refusal)))
CELL_GETTER(get_remedy, function, cell_text(refusal_remedy(function->refusal)))

CELL_GETTER(get_block, block, cell_block(query, function_at(query, block->function), block, query->argument))
CELL_GETTER(get_block_symbol, block, cell_text(function_at(query, block->function)->name))
CELL_GETTER(get_block_number, block,
            cell_integer((uint64_t)(block - notes_of(query)->blocks) -
                         function_at(query, block->function)->first_block))
CELL_GETTER(get_block_address, block, cell_address(query, block->code.start))
CELL_GETTER(get_block_twin, block, block->twin.start ? cell_address(query, block->twin.start) : cell_empty())
CELL_GETTER(get_block_size, block, size_cell(block->code))
CELL_GETTER(get_block_counted, block, cell_flag(block->counter != NO_COUNTER))

/* For METRIC_NONE, the cell says whether the mix is exact. */
static struct cell mix_cell(const struct cached_mix *mix, int metric)
{
    return metric == METRIC_NONE ? cell_flag(mix->exact) : cell_integer(mix->amounts[metric]);
}

static struct cell get_function_mix(const struct query *query)
{
    return mix_cell(function_mix(query), query->argument);
}

static struct cell get_block_mix(const struct query *query)
{
    return mix_cell(block_mix(query), query->argument);
}

static void add_mix_columns(struct table *table, cell_getter *get)
{
    static const char *const headings[METRIC_COUNT] = {
        [METRIC_INSTRUCTIONS] = "instructions",
        [METRIC_LOADS] = "loads",
        [METRIC_STORES] = "stores",
        [METRIC_READ_BYTES] = "read",
        [METRIC_WRITTEN_BYTES] = "written",
    };

    for (int i = 0; i < METRIC_COUNT; i++) {
        /* Copies have no column, since their length is known only when they run. */
        if (i != METRIC_COPY_READ_BYTES && i != METRIC_COPY_WRITTEN_BYTES)
            table_add_column(table, (struct column){metric_name(i), headings[i], metric_unit(i), get, i});
    }
    table_add_column(table, (struct column){"exact", "exact", UNIT_FLAG, get, METRIC_NONE});
}

static void add_regions(struct inspection *inspection)
{
    static const struct column columns[] = {
        {"region", "region", UNIT_TEXT, get_region, 0},
        {"file", "file", UNIT_PATH, get_region_file, 0},
        {"line", "line", UNIT_ID, get_region_line, 0},
        {"function", NULL, UNIT_TEXT, get_region_symbol, 0},
        {"demangled", "function", UNIT_TEXT, get_region_function, 0},
    };
    struct table *table = document_add_table(inspection->document, "regions", inspection);

    TABLE_ADD_COLUMNS(table, columns);
    for (uint32_t i = 0; i < inspection->notes->marker_count; i++) {
        if (inspection->chosen[inspection->notes->markers[i].function])
            g_ptr_array_add(table->rows, &inspection->notes->markers[i]);
    }
}

static void add_functions(struct inspection *inspection)
{
    static const struct column names[] = {
        {"function", NULL, UNIT_TEXT, get_symbol, 0},
        {"demangled", "function", UNIT_TEXT, get_demangled, 0},
        {"address", "address", UNIT_TEXT, get_address, 0},
    };
    static const struct column sizes[] = {
        {"size", "size", UNIT_BYTES, get_size, 0},
        {"twin_size", "twin", UNIT_BYTES, get_twin_size, 0},
        {"blocks", "blocks", UNIT_COUNT, get_blocks, 0},
        {"counters", "counters", UNIT_COUNT, get_counters, 0},
    };
    static const struct column refusal[] = {
        {"reason", "reason", UNIT_TEXT, get_reason, 0},
        {"remedy", "remedy", UNIT_TEXT, get_remedy, 0},
    };
    struct table *counted = document_add_table(inspection->document, "functions", inspection);
    struct table *uncounted = document_add_table(inspection->document, "uncounted", inspection);

    TABLE_ADD_COLUMNS(counted, names);
    TABLE_ADD_COLUMNS(counted, sizes);
    add_mix_columns(counted, get_function_mix);
    TABLE_ADD_COLUMNS(uncounted, names);
    TABLE_ADD_COLUMNS(uncounted, refusal);
    for (uint32_t i = 0; i < inspection->notes->function_count; i++) {
        struct function *function = &inspection->notes->functions[i];

        if (inspection->chosen[i])
            g_ptr_array_add((function_has_blocks(function) ? counted : uncounted)->rows, function);
    }
}

static void add_blocks(struct inspection *inspection)
{
    static const struct column columns[] = {
        {"block", NULL, UNIT_TEXT, get_block, false},
        {NULL, "block", UNIT_PATH, get_block, true},
        {"function", NULL, UNIT_TEXT, get_block_symbol, 0},
        {"number", NULL, UNIT_ID, get_block_number, 0},
        {"address", NULL, UNIT_TEXT, get_block_address, 0},
        {"twin_address", NULL, UNIT_TEXT, get_block_twin, 0},
        {"size", NULL, UNIT_BYTES, get_block_size, 0},
        {"counted", NULL, UNIT_FLAG, get_block_counted, 0},
        {"edges", NULL, UNIT_TEXT, get_block_edges, 0},
    };
    struct table *table = document_add_table(inspection->document, INSPECTION_BLOCKS, inspection);

    TABLE_ADD_COLUMNS(table, columns);
    add_mix_columns(table, get_block_mix);
    table_add_column(table, (struct column){"ops", "ops", UNIT_TEXT, get_block_ops, 0});
    for (uint32_t i = 0; i < inspection->notes->block_count; i++) {
        if (inspection->chosen[inspection->notes->blocks[i].function])
            g_ptr_array_add(table->rows, &inspection->notes->blocks[i]);
    }
}

static void add_summary(struct inspection *inspection, const char *path, const char *build_id)
{
    const struct notes *notes = inspection->notes;
    struct table *facts = document_add_table(inspection->document, "summary", NULL);
    g_autoptr(GHashTable) regions = g_hash_table_new(g_str_hash, g_str_equal);
    uint64_t uncounted = 0, notes_only = 0, counter_count = 0, twin_size = 0;

    for (uint32_t i = 0; i < notes->marker_count; i++)
        g_hash_table_add(regions, (void *)notes->markers[i].region);
    for (uint32_t i = 0; i < notes->function_count; i++) {
        uncounted += !function_has_blocks(&notes->functions[i]);
        notes_only += notes->functions[i].refusal == NOTE_REFUSED_NOTES_ONLY;
        counter_count += notes->functions[i].counter_count;
        twin_size += notes->functions[i].twin.end - notes->functions[i].twin.start;
    }
    table_add_fact(facts, "file", UNIT_TEXT, cell_text(path));
    table_add_fact(facts, "build_id", UNIT_TEXT, cell_text(build_id));
    table_add_fact(facts, "regions", UNIT_COUNT, cell_integer(g_hash_table_size(regions)));
    table_add_fact(facts, "functions", UNIT_COUNT, cell_integer(notes->function_count - uncounted));
    table_add_fact(facts, "notes_only", UNIT_COUNT, cell_integer(notes_only));
    table_add_fact(facts, "uncounted", UNIT_COUNT, cell_integer(uncounted));
    table_add_fact(facts, "blocks", UNIT_COUNT, cell_integer(notes->block_count));
    table_add_fact(facts, "counters", UNIT_COUNT, cell_integer(counter_count));
    table_add_fact(facts, "code_size", UNIT_BYTES, cell_integer(notes->code_size));
    table_add_fact(facts, "twin_size", UNIT_BYTES, cell_integer(twin_size));
    if (notes_only)
        document_add_notice(
            inspection->document, "notes_only",
            "Functions built with --dbmbpf=notes have blocks but no twin or counters, so only "
            "record --mode sampled can measure them.");
}

/* A demangled name matches with or without its parameters. */
static bool has_name(const struct function *function, const char *name)
{
    g_autoptr(GString) demangled = g_string_new(NULL);

    demangle_append(demangled, function->name);
    return g_str_equal(function->name, name) ||
           (g_str_has_prefix(demangled->str, name) && strchr("(", demangled->str[strlen(name)]));
}

static bool choose_functions(struct inspection *inspection, const char *name, const char *path,
                             GError **error)
{
    bool found = !name;

    inspection->chosen = g_new(bool, inspection->notes->function_count);
    for (uint32_t i = 0; i < inspection->notes->function_count; i++) {
        inspection->chosen[i] = !name || has_name(&inspection->notes->functions[i], name);
        found |= inspection->chosen[i];
    }
    return found ||
           fail(error, DBMBPF_ERROR_NOT_FOUND,
                "%s has no note for a function '%s', which may have been inlined; --section functions "
                "lists them",
                path, name);
}

struct inspection *inspection_new(struct image *image, const char *function, GError **error)
{
    g_autoptr(Inspection) inspection = g_new0(struct inspection, 1);

    inspection->mix = g_new0(struct cached_mix, 1);
    inspection->mix->shares = g_array_new(FALSE, FALSE, sizeof(struct share));
    inspection->document = document_new();
    inspection->code = image_read_code(image, error);
    if (!inspection->code)
        return NULL;
    inspection->notes = image_notes(image, NULL);
    if (!choose_functions(inspection, function, image_label(image), error))
        return NULL;
    g_autofree char *build_id = notes_find_build_id(image_notes(image, NULL)->segments);
    add_summary(inspection, image_label(image), build_id ? build_id : "");
    add_regions(inspection);
    add_functions(inspection);
    add_blocks(inspection);
    return g_steal_pointer(&inspection);
}

void inspection_free(struct inspection *inspection)
{
    if (!inspection)
        return;
    document_free(inspection->document);
    g_array_unref(inspection->mix->shares);
    g_free(inspection->mix);
    g_free(inspection->chosen);
    g_bytes_unref(inspection->code);
    g_free(inspection);
}

struct document *inspection_document(const struct inspection *inspection)
{
    return inspection->document;
}
