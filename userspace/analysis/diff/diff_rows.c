#include "analysis/diff/diff_rows.h"

#include "analysis/diff/diff_files.h"
#include "analysis/names/demangle.h"
#include "arch/instruction.h"

#include <string.h>

struct row_matcher {
    const struct grouping *grouping;
    const GPtrArray *metrics;
    GStringChunk *strings;
    GHashTable *file_names;        /* see analysis/diff/diff_files.h */
    GHashTable *files[SIDE_COUNT]; /* by the name of a function: the set of files that have one */
    struct keyed_list owners;
    struct keyed_list matches;
    GPtrArray *pairs;
};

/* The entries of all owners that have the same names. */
struct named_owner {
    struct key key;
    uint64_t entries[SIDE_COUNT];
    uint64_t partial_entries[SIDE_COUNT];
};

struct match {
    struct key key;
    struct pair *pair;
};

/* Equal texts give the same pointer, so names can be compared and used in keys by their addresses. */
static const char *keep(const struct row_matcher *matcher, const char *text)
{
    return g_string_chunk_insert_const(matcher->strings, text);
}

static const char *file_name(const struct row_matcher *matcher, struct source_line source)
{
    return source.file ? g_hash_table_lookup(matcher->file_names, source.file) : keep(matcher, "(unknown)");
}

/* Drops the hash that ThinLTO appends to a static function that it exports, which changes with the source. */
static const char *function_name(const struct row_matcher *matcher, const struct function *function)
{
    const char *suffix = strstr(function->name, ".llvm.");
    g_autofree char *name =
        g_strndup(function->name, suffix ? (size_t)(suffix - function->name) : strlen(function->name));

    return keep(matcher, name);
}

static const char *file_of(const struct row_matcher *matcher, const struct place *place)
{
    return file_name(matcher, lines_find(place->module->lines, place->function->code.start));
}

static void free_files(void *files)
{
    g_hash_table_unref(files);
}

static GHashTable *index_files(const struct row_matcher *matcher, const struct join *join)
{
    GHashTable *index = g_hash_table_new_full(NULL, NULL, NULL, free_files);

    for (guint i = 0; matcher->grouping->by[BY_FUNCTION] && i < join->rows.items->len; i++) {
        const struct place *place = ((const struct row *)join->rows.items->pdata[i])->place;

        if (place->foreign)
            continue;

        void *name = (void *)function_name(matcher, place->function);
        if (!g_hash_table_contains(index, name))
            g_hash_table_insert(index, name, g_hash_table_new(NULL, NULL));
        g_hash_table_add(g_hash_table_lookup(index, name), (void *)file_of(matcher, place));
    }
    return index;
}

static gboolean is_missing_from(void *file, void *value G_GNUC_UNUSED, void *files)
{
    return !g_hash_table_contains(files, file);
}

/*
 * Whether functions of one name are paired by their source files. That needs the same files on both sides,
 * since a function without a partner would escape the comparison. Otherwise they are summed.
 */
static bool files_tell_apart(const struct row_matcher *matcher, const char *function)
{
    GHashTable *old = g_hash_table_lookup(matcher->files[SIDE_OLD], function);
    GHashTable *new = g_hash_table_lookup(matcher->files[SIDE_NEW], function);

    return old && new &&g_hash_table_size(old) > 1 && g_hash_table_size(old) == g_hash_table_size(new) &&
           !g_hash_table_find(old, is_missing_from, new);
}

/* Also fills in the owner's dimensions of `names`. */
static struct named_owner *name_owner(struct row_matcher *matcher, const struct owner *owner,
                                      const char **names)
{
    const bool *by = matcher->grouping->by;

    names[BY_REGION] = by[BY_REGION] ? keep(matcher, owner->region_name) : NULL;
    names[BY_THREAD] = by[BY_THREAD] ? keep(matcher, owner->thread->record.name) : NULL;
    names[BY_PROCESS] = by[BY_PROCESS] ? keep(matcher, owner->process->name) : NULL;
    names[BY_HOST] = by[BY_HOST] ? keep(matcher, owner->host) : NULL;
    /* The whole process has the key 0, since a marker may have the same name as its row. */
    return keyed_list_get(&matcher->owners,
                          KEY(owner->region == REGION_NONE ? 0 : (uintptr_t)names[BY_REGION],
                              (uintptr_t)names[BY_THREAD], (uintptr_t)names[BY_PROCESS],
                              (uintptr_t)names[BY_HOST]));
}

static void name_place(const struct row_matcher *matcher, const struct place *place, struct pair *pair)
{
    const bool *by = matcher->grouping->by;
    g_autoptr(GString) text = g_string_new(NULL);

    if (by[BY_FUNCTION]) {
        pair->names[BY_FUNCTION] = function_name(matcher, place->function);
        pair->file = files_tell_apart(matcher, pair->names[BY_FUNCTION]) ? file_of(matcher, place) : NULL;
    }
    if (by[BY_MODULE]) {
        g_autofree char *name =
            g_path_get_basename(place->foreign ? foreign_file(place->foreign) : place->module->path);

        pair->names[BY_MODULE] = keep(matcher, name);
    }
    if (by[BY_FILE])
        pair->names[BY_FILE] = file_name(matcher, place->source);
    if (by[BY_LINE]) {
        g_string_printf(text, "%s:%u", file_name(matcher, place->source), place->source.line);
        pair->names[BY_LINE] =
            place->source.file ? keep(matcher, text->str) : file_name(matcher, place->source);
    }
    if (by[BY_OP]) {
        instruction_append_op(g_string_truncate(text, 0), place->op);
        pair->names[BY_OP] = keep(matcher, text->str);
    }
}

static void count_entries(struct row_matcher *matcher, const struct diff_input *input, enum side side)
{
    const GPtrArray *owners = input->join->owners->owners.items;
    bool attached = input->extent != EXTENT_RUN;

    for (guint i = 0; i < owners->len; i++) {
        const struct owner *owner = owners->pdata[i];
        const char *names[DIMENSION_COUNT];
        struct named_owner *named = name_owner(matcher, owner, names);

        named->entries[side] += owner->entries;
        for (guint j = 0; attached && j < owner->sets->len; j++) {
            const struct recording_set *set = &((const struct set *)owner->sets->pdata[j])->record;

            named->partial_entries[side] += !set->inherited && (set->open_at_start || set->open_at_end);
        }
    }
}

static struct pair *find_pair(struct row_matcher *matcher, const struct row *row)
{
    struct pair named = {0};
    const struct named_owner *owner = name_owner(matcher, row->owner, named.names);

    name_place(matcher, row->place, &named);

    /* A key has only four words, so the names of the code are first made into one. */
    const struct match *module = keyed_list_get(
        &matcher->matches, KEY(0, 0, (uintptr_t)named.names[BY_MODULE], (uintptr_t)named.names[BY_FILE]));
    const struct match *function =
        keyed_list_get(&matcher->matches,
                       KEY(1, (uintptr_t)named.names[BY_FUNCTION], (uintptr_t)named.file, (uintptr_t)module));
    struct match *match = keyed_list_get(&matcher->matches,
                                         KEY((uintptr_t)owner, (uintptr_t)function,
                                             (uintptr_t)named.names[BY_LINE], (uintptr_t)named.names[BY_OP]));
    if (match->pair)
        return match->pair;
    if (matcher->grouping->by[BY_REGION])
        named.per = row->owner->region == REGION_NONE ? PER_TOTAL : PER_ENTRY;
    else
        named.per = grouping_has_whole_functions(matcher->grouping) ? PER_CALL : PER_TOTAL;
    for (int side = 0; side < SIDE_COUNT; side++) {
        named.sides[side].sums = g_new0(struct metric_sum, matcher->metrics->len);
        named.sides[side].entries = named.per == PER_ENTRY ? owner->entries[side] : 0;
        named.sides[side].partial_entries = named.per == PER_ENTRY ? owner->partial_entries[side] : 0;
    }
    match->pair = g_memdup2(&named, sizeof named);
    g_ptr_array_add(matcher->pairs, match->pair);
    return match->pair;
}

/*
 * Errors are added in full, and not in quadrature, since the rows may have been scaled from the same sample.
 */
static void add_error(struct metric_sum *sum, struct cell error)
{
    sum->error = sum->error < 0 || error.type == CELL_EMPTY ? -1 : sum->error + (double)error.integer;
}

/* `sides` says for each of the report's rows what it is added to, or has NULL for a row that is left out. */
static void add_metric(const struct row_matcher *matcher, const struct diff_input *input,
                       struct pair_side **sides, guint index)
{
    const struct table *rows = input->rows;
    g_autofree char *error_name = g_strconcat(matcher->metrics->pdata[index], "_error", NULL);
    const struct column *values = table_find_column(rows, matcher->metrics->pdata[index], NULL);
    const struct column *errors = table_find_column(rows, error_name, NULL);

    for (guint i = 0; i < rows->rows->len; i++) {
        if (!sides[i])
            continue;

        struct metric_sum *sum = &sides[i]->sums[index];
        struct cell value = table_cell(rows, i, values);
        sides[i]->lacks_counts |= value.type == CELL_EMPTY;
        sum->total += value.type == CELL_EMPTY ? 0 : value.integer;
        if (row_basis(input->join->recording, rows->rows->pdata[i]) != BASIS_COUNTED)
            add_error(sum, errors ? table_cell(rows, i, errors) : cell_empty());
    }
}

static void add_rows(struct row_matcher *matcher, const struct diff_input *input, enum side side)
{
    const GPtrArray *rows = input->rows->rows;
    g_autofree struct pair_side **sides = g_new0(struct pair_side *, rows->len + 1);

    for (guint i = 0; i < rows->len; i++) {
        const struct row *row = rows->pdata[i];

        /* Foreign code has a row only if a tick happened to fall in it, and never has counts. */
        if (row->place->foreign)
            continue;

        struct pair *pair = find_pair(matcher, row);
        sides[i] = &pair->sides[side];
        sides[i]->present = true;
        if (pair->per == PER_CALL)
            sides[i]->entries += row->total[QUANTITY_CALLS];
    }
    for (guint i = 0; i < matcher->metrics->len; i++)
        add_metric(matcher, input, sides, i);
}

static void free_pair(void *data)
{
    struct pair *pair = data;

    for (int side = 0; side < SIDE_COUNT; side++)
        g_free(pair->sides[side].sums);
    g_free(pair);
}

GPtrArray *diff_pair_rows(const struct diff_input inputs[SIDE_COUNT], const GPtrArray *metrics,
                          GStringChunk *strings)
{
    g_autoptr(GHashTable) file_names =
        diff_name_files(inputs[SIDE_OLD].join->recording, inputs[SIDE_NEW].join->recording, strings);
    struct row_matcher matcher = {
        .file_names = file_names,
        .grouping = &inputs->join->grouping,
        .metrics = metrics,
        .strings = strings,
        .owners = keyed_list_new(sizeof(struct named_owner), g_free),
        .matches = keyed_list_new(sizeof(struct match), g_free),
        .pairs = g_ptr_array_new_with_free_func(free_pair),
    };

    for (int side = 0; side < SIDE_COUNT; side++) {
        matcher.files[side] = index_files(&matcher, inputs[side].join);
        count_entries(&matcher, &inputs[side], side);
    }
    for (int side = 0; side < SIDE_COUNT; side++)
        add_rows(&matcher, &inputs[side], side);
    for (int side = 0; side < SIDE_COUNT; side++)
        g_hash_table_unref(matcher.files[side]);
    keyed_list_clear(&matcher.matches);
    keyed_list_clear(&matcher.owners);
    return matcher.pairs;
}

char *pair_label(const struct pair *pair, const struct grouping *grouping)
{
    GString *label = g_string_new(NULL);

    for (size_t i = 0; i < grouping->count; i++) {
        enum dimension dimension = grouping->order[i];

        g_string_append(label, i ? "/" : "");
        if (dimension == BY_FUNCTION)
            demangle_append(label, pair->names[dimension]);
        else
            g_string_append(label, pair->names[dimension]);
    }
    if (pair->file)
        g_string_append_printf(label, " (%s)", pair->file);
    return g_string_free(label, FALSE);
}
