/*
 * The profile is flat, with a line for each instruction. It has no calls, since their inclusive costs are not
 * known.
 *
 * A join with a row for each instruction would take gigabytes. So the rows are blocks, which are decoded
 * again here to give each instruction its part. Only copies and rep instructions have rows of their own,
 * since their bytes do not follow from the block's executions.
 */
#include "output/exports/callgrind.h"

#include "analysis/names/demangle.h"
#include "base/number.h"
#include "base/text.h"
#include "output/buffers/decimal.h"

#include <inttypes.h>
#include <stdio.h>

#define UNKNOWN_FILE "???"

struct callgrind_writer {
    GString *text;
    GArray *shares; /* of one block */
    uint64_t totals[METRIC_COUNT];
    /* The numbers of the names that have been written so far: */
    GHashTable *modules;
    GHashTable *files;
    GHashTable *functions;
    /* What the last line belonged to: */
    const struct function *function;
    const char *file;
};

/* An event's name may have only letters and digits, so read_bytes becomes readBytes. */
static void append_event(GString *text, enum metric metric)
{
    for (const char *next = metric_name(metric); *next; next++)
        g_string_append_c(text, *next == '_' ? g_ascii_toupper(*++next) : *next);
}

/* The format lets zeros at the end of a line be left out. */
static void append_costs(GString *text, const uint64_t *costs, bool keeps_zeros)
{
    int count = METRIC_COUNT;

    while (!keeps_zeros && count > 1 && costs[count - 1] == 0)
        count--;
    for (int i = 0; i < count; i++) {
        g_string_append_c(text, ' ');
        append_integer(text, costs[i]);
    }
    g_string_append_c(text, '\n');
}

static void append_line(GString *text, const char *lead, const char *value)
{
    g_string_append(text, lead);
    text_append_printable(text, value, "");
    g_string_append_c(text, '\n');
}

/* The header has the totals, so it is made last. */
static void prepend_header(const struct export_job *job, const uint64_t *totals)
{
    g_autoptr(GString) text = g_string_new(NULL);

    g_string_append(text, "# callgrind format\nversion: 1\ncreator: dbmbpf\n");
    append_line(text, "cmd: ", job->remarks->title);
    for (guint i = 0; i < job->remarks->notices->len; i++)
        append_line(text, "desc: Notice: ", g_array_index(job->remarks->notices, struct notice, i).text);
    g_string_append(text, "positions: instr line\n");
    for (int i = 0; i < METRIC_COUNT; i++) {
        append_event(g_string_append(text, "event: "), i);
        append_line(text, " : ", metric_name(i));
    }
    g_string_append(text, "events:");
    for (int i = 0; i < METRIC_COUNT; i++)
        append_event(g_string_append_c(text, ' '), i);
    append_costs(g_string_append(text, "\nsummary:"), totals, false);
    g_string_prepend_len(job->bytes, text->str, (gssize)text->len);
}

/*
 * Writes "FIELD=(NUMBER) NAME" the first time, and only the number afterwards. The number is optional in the
 * format, but without it a name that starts with a bracket would be taken for one.
 */
static void append_name(GString *text, const char *field, GHashTable *numbers, const void *key,
                        const char *name)
{
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, key));

    if (number) {
        g_string_append_printf(text, "%s=(%u)\n", field, number);
        return;
    }
    number = g_hash_table_size(numbers) + 1;
    g_hash_table_insert(numbers, (void *)key, GUINT_TO_POINTER(number));
    g_string_append_printf(text, "%s=(%u)", field, number);
    append_line(text, " ", *name ? name : UNKNOWN_FILE);
}

static void change_file(struct callgrind_writer *writer, const char *field, const char *file)
{
    append_name(writer->text, field, writer->files, file, file ? file : UNKNOWN_FILE);
    writer->file = file;
}

static void change_function(struct callgrind_writer *writer, const struct place *place)
{
    g_autoptr(GString) name = g_string_new(NULL);

    demangle_append(name, place->function->name);
    g_string_append_c(writer->text, '\n');
    append_name(writer->text, "ob", writer->modules, place->module, place->module->path);
    change_file(writer, "fl", lines_find(place->module->lines, place->function->code.start).file);
    append_name(writer->text, "fn", writer->functions, place->function, name->str);
    writer->function = place->function;
}

static void append_instruction(struct callgrind_writer *writer, const struct place *place, uint64_t address,
                               const uint64_t *costs)
{
    struct source_line source = lines_find(place->module->lines, address);
    bool is_new_file = source.file != writer->file;
    char position[sizeof "0xffffffffffffffff "];

    if (!metrics_any(costs))
        return;
    if (place->function != writer->function)
        change_function(writer, place);
    if (source.file != writer->file)
        change_file(writer, "fi", source.file);
    g_string_append_len(writer->text, position,
                        snprintf(position, sizeof position, "0x%" PRIx64 " ", address));
    append_integer(writer->text, source.line);
    /* callgrind_annotate warns if an event has no figure in any source that it finds, as libc's often are
     * not. */
    append_costs(writer->text, costs, is_new_file && place->module->whole);
    metrics_add(writer->totals, costs);
}

static void append_block(struct callgrind_writer *writer, const struct place *place, uint64_t executions)
{
    mix_of_block(place->module->notes, place->module->code, place->block, writer->shares);
    for (guint i = 0; i < writer->shares->len; i++) {
        const struct share *share = &g_array_index(writer->shares, struct share, i);
        uint64_t costs[METRIC_COUNT];

        for (int metric = 0; metric < METRIC_COUNT; metric++)
            costs[metric] = executions * share->amounts[metric];
        if (share->counter == NO_COUNTER)
            append_instruction(writer, place, share->address, costs);
    }
}

static int compare_places(const void *left, const void *right)
{
    const struct place *a = (*(struct row *const *)left)->place, *b = (*(struct row *const *)right)->place;

    if (a->module != b->module)
        return COMPARE(a->module->index, b->module->index);
    return a->block != b->block ? COMPARE(a->block, b->block) : COMPARE(a->site, b->site);
}

bool export_callgrind(struct export_job *job, GError **error)
{
    const struct grouping grouping = {.by[BY_BLOCK] = true, .of_instructions = true};
    g_autoptr(Join) join = join_new(job->recording, &grouping, error);

    if (!join)
        return false;

    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    g_ptr_array_extend(rows, join->rows.items, NULL, NULL);
    g_ptr_array_sort(rows, compare_places);

    g_autoptr(GArray) shares = g_array_new(FALSE, FALSE, sizeof(struct share));
    g_autoptr(GHashTable) modules = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) files = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) functions = g_hash_table_new(NULL, NULL);
    struct callgrind_writer writer = {
        .text = job->bytes, .shares = shares, .modules = modules, .files = files, .functions = functions};
    for (guint i = 0; i < rows->len; i++) {
        const struct row *row = rows->pdata[i];

        if (row->place->site)
            append_instruction(&writer, row->place, row->place->site, row->total);
        else
            append_block(&writer, row->place, row->total[QUANTITY_EXECUTIONS]);
    }
    export_add_notices(job, join);
    prepend_header(job, writer.totals);
    return true;
}
