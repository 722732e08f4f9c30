#include "analysis/diff/diff_rows.h"

#include "analysis/diff/diff_files.h"
#include "analysis/mix/instruction.h"
#include "analysis/names/demangle.h"

#include <string.h>

struct matcher {
    const struct grouping *grouping;
    const GPtrArray *metrics;
    GStringChunk *strings;
    GHashTable *file_names;        /* see analysis/diff/diff_files.h */
    GHashTable *files[SIDE_COUNT]; /* by the name of a function: the set of files that have one */
    struct keyed_list scopes;
    struct keyed_list matches;
    GPtrArray *pairs;
};

/* The scopes of one name. */
struct named_scope {
    struct key key;
    uint64_t entries[SIDE_COUNT];
    uint64_t partial_entries[SIDE_COUNT];
};

struct match {
    struct key key;
    struct pair *pair;
};

static const char *keep(const struct matcher *matcher, const char *text)
{
    return g_string_chunk_insert_const(matcher->strings, text);
}

static const char *file_name(const struct matcher *matcher, struct source_line source)
{
    return source.file ? g_hash_table_lookup(matcher->file_names, source.file) : keep(matcher, "(unknown)");
}

/* ThinLTO appends a hash of the source file to a static function that it exports. */
static const char *function_name(const struct matcher *matcher, const struct function *function)
{
    const char *suffix = strstr(function->name, ".llvm.");
    g_autofree char *name =
        g_strndup(function->name, suffix ? (size_t)(suffix - function->name) : strlen(function->name));

    return keep(matcher, name);
}

static const char *file_of(const struct matcher *matcher, const struct place *place)
{
    return file_name(matcher, lines_find(place->module->lines, place->function->code.start));
}

static void free_files(void *files)
{
    g_hash_table_unref(files);
}

static GHashTable *index_files(const struct matcher *matcher, const struct join *join)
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

/* Only if every one finds its like, since one without would escape the comparison. Otherwise they are summed.
 */
static bool files_tell_apart(const struct matcher *matcher, const char *function)
{
    GHashTable *old = g_hash_table_lookup(matcher->files[SIDE_OLD], function);
    GHashTable *new = g_hash_table_lookup(matcher->files[SIDE_NEW], function);

    return old && new &&g_hash_table_size(old) > 1 && g_hash_table_size(old) == g_hash_table_size(new) &&
           !g_hash_table_find(old, is_missing_from, new);
}

static struct named_scope *name_scope(struct matcher *matcher, const struct scope *scope, const char **names)
{
    const bool *by = matcher->grouping->by;

    names[BY_REGION] = by[BY_REGION] ? keep(matcher, scope->region_name) : NULL;
    names[BY_THREAD] = by[BY_THREAD] ? keep(matcher, scope->thread->record.name) : NULL;
    names[BY_PROCESS] = by[BY_PROCESS] ? keep(matcher, scope->process->name) : NULL;
    names[BY_HOST] = by[BY_HOST] ? keep(matcher, scope->host) : NULL;
    /* A marker may be named like the row of the whole process. */
    return keyed_list_get(&matcher->scopes,
                          KEY(scope->region == REGION_NONE ? 0 : (uintptr_t)names[BY_REGION],
                              (uintptr_t)names[BY_THREAD], (uintptr_t)names[BY_PROCESS],
                              (uintptr_t)names[BY_HOST]));
}

static void name_place(const struct matcher *matcher, const struct place *place, struct pair *pair)
{
    const bool *by = matcher->grouping->by;
    g_autoptr(GString) text = g_string_new(NULL);

    if (by[BY_FUNCTION]) {
        pair->names[BY_FUNCTION] = function_name(matcher, place->function);
        pair->file = files_tell_apart(matcher, pair->names[BY_FUNCTION]) ? file_of(matcher, place) : NULL;
    }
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

static void count_entries(struct matcher *matcher, const struct diff_input *input, enum side side)
{
    const GPtrArray *scopes = input->join->scopes->scopes.items;
    bool attached = input->extent != EXTENT_RUN;

    for (guint i = 0; i < scopes->len; i++) {
        const struct scope *scope = scopes->pdata[i];
        const char *names[DIMENSION_COUNT];
        struct named_scope *named = name_scope(matcher, scope, names);

        named->entries[side] += scope->entries;
        for (guint j = 0; attached && j < scope->sets->len; j++) {
            const struct recording_set *set = &((const struct set *)scope->sets->pdata[j])->record;

            named->partial_entries[side] += !set->inherited && (set->open_at_start || set->open_at_end);
        }
    }
}

static struct pair *find_pair(struct matcher *matcher, const struct row *row)
{
    struct pair named = {0};
    const struct named_scope *scope = name_scope(matcher, row->scope, named.names);

    name_place(matcher, row->place, &named);

    const struct match *function =
        keyed_list_get(&matcher->matches, KEY(0, (uintptr_t)named.names[BY_FUNCTION], (uintptr_t)named.file));
    struct match *match = keyed_list_get(&matcher->matches,
                                         KEY((uintptr_t)scope, (uintptr_t)function,
                                             (uintptr_t)named.names[BY_LINE], (uintptr_t)named.names[BY_OP]));
    if (match->pair)
        return match->pair;
    if (matcher->grouping->by[BY_REGION])
        named.per = row->scope->region == REGION_NONE ? PER_TOTAL : PER_ENTRY;
    else
        named.per = grouping_has_whole_functions(matcher->grouping) ? PER_CALL : PER_TOTAL;
    for (int side = 0; side < SIDE_COUNT; side++) {
        named.halves[side].figures = g_new0(struct figure, matcher->metrics->len);
        named.halves[side].entries = named.per == PER_ENTRY ? scope->entries[side] : 0;
        named.halves[side].partial_entries = named.per == PER_ENTRY ? scope->partial_entries[side] : 0;
    }
    match->pair = g_memdup2(&named, sizeof named);
    g_ptr_array_add(matcher->pairs, match->pair);
    return match->pair;
}

/* Rows may have been scaled from one sample, so their errors are not taken to be independent. */
static void add_error(struct figure *figure, struct cell error)
{
    figure->error =
        figure->error < 0 || error.type == CELL_EMPTY ? -1 : figure->error + (double)error.integer;
}

static void add_metric(const struct matcher *matcher, const struct diff_input *input, struct half **halves,
                       guint index)
{
    const struct table *rows = input->rows;
    g_autofree char *error_name = g_strconcat(matcher->metrics->pdata[index], "_error", NULL);
    const struct column *values = table_find_column(rows, matcher->metrics->pdata[index], NULL);
    const struct column *errors = table_find_column(rows, error_name, NULL);

    for (guint i = 0; i < rows->rows->len; i++) {
        if (!halves[i])
            continue;

        struct figure *figure = &halves[i]->figures[index];
        struct cell value = table_cell(rows, i, values);
        halves[i]->lacks_counts |= value.type == CELL_EMPTY;
        figure->total += value.type == CELL_EMPTY ? 0 : value.integer;
        if (row_basis(input->join->recording, rows->rows->pdata[i]) != BASIS_COUNTED)
            add_error(figure, errors ? table_cell(rows, i, errors) : cell_empty());
    }
}

static void add_rows(struct matcher *matcher, const struct diff_input *input, enum side side)
{
    const GPtrArray *rows = input->rows->rows;
    g_autofree struct half **halves = g_new0(struct half *, rows->len + 1);

    for (guint i = 0; i < rows->len; i++) {
        const struct row *row = rows->pdata[i];

        /* Other code has a row only if a tick happened to fall in it, and never has counts. */
        if (row->place->foreign)
            continue;

        struct pair *pair = find_pair(matcher, row);
        halves[i] = &pair->halves[side];
        halves[i]->present = true;
        if (pair->per == PER_CALL)
            halves[i]->entries += row->total[TALLY_CALLS];
    }
    for (guint i = 0; i < matcher->metrics->len; i++)
        add_metric(matcher, input, halves, i);
}

static void free_pair(void *data)
{
    struct pair *pair = data;

    for (int side = 0; side < SIDE_COUNT; side++)
        g_free(pair->halves[side].figures);
    g_free(pair);
}

GPtrArray *diff_pair_rows(const struct diff_input inputs[SIDE_COUNT], const GPtrArray *metrics,
                          GStringChunk *strings)
{
    g_autoptr(GHashTable) file_names =
        diff_name_files(inputs[SIDE_OLD].join->recording, inputs[SIDE_NEW].join->recording, strings);
    struct matcher matcher = {
        .file_names = file_names,
        .grouping = &inputs->join->grouping,
        .metrics = metrics,
        .strings = strings,
        .scopes = keyed_list_new(sizeof(struct named_scope), g_free),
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
    keyed_list_clear(&matcher.scopes);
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
