#include "analysis/diff/diff_report.h"

#include "analysis/names/code_cells.h"
#include "analysis/report/name_list.h"
#include "analysis/report/report.h"
#include "base/text.h"

#include <math.h>

static const char *const verdict_names[VERDICT_COUNT] = {
    [VERDICT_REGRESSION] = "regression",
    [VERDICT_UNKNOWN] = "unknown",
    [VERDICT_NEW] = "new",
    [VERDICT_GONE] = "gone",
    [VERDICT_PASS] = "pass",
    [VERDICT_NONE] = "",
};

static const struct {
    const char *name;
    const char *lead;
} doubts[DOUBT_COUNT] = {
    [DOUBT_NONE] = {"", NULL},
    [DOUBT_UNSOUND] = {"unsound", NULL},
    [DOUBT_NO_COUNTS] = {"no_counts", "Without counts, for lack of a twin or of a sample"},
    [DOUBT_NO_ENTRIES] = {"no_entries",
                          "Running, but never entered, in a recording (--total needs no entries)"},
    [DOUBT_NO_ERROR] = {"no_error",
                        "Estimated with no known error, which takes enough samples, and one of the "
                        "metrics instructions, bytes, read_bytes and written_bytes"},
    [DOUBT_TOO_LOOSE] = {"too_loose", "The limit lies within the error, so record for longer or exactly"},
    [DOUBT_UNEQUAL_RUNS] = {"unequal_runs", "Without entries to go by, in recordings that do not cover "
                                            "equally many whole runs (--total compares them anyway)"},
    [DOUBT_UNEQUAL_LENGTH] =
        {"unequal_length", "The total and the figure per second disagree, as the recordings differ in length "
                           "(record both with one -d, or give --total if each saw the same job through)"},
};

static const char *const divisor_names[] = {
    [PER_TOTAL] = "total", [PER_ENTRY] = "entry", [PER_CALL] = "call", [PER_SECOND] = "second"};

static const char *metric_of(const struct diff *diff, const struct difference *difference)
{
    return diff->options->metrics->pdata[difference->metric];
}

static struct cell real_if(bool known, double value)
{
    return known ? cell_ratio(value, 1) : cell_empty();
}

static struct cell text_unless_empty(const char *text)
{
    return text && *text ? cell_text(text) : cell_empty();
}

static bool has_both(const struct difference *difference)
{
    return difference->amounts[SIDE_OLD].known && difference->amounts[SIDE_NEW].known;
}

/* Returns the relative change. The cell is empty if a side is unknown, or if the metric grew from zero. */
static struct cell change_of(const struct difference *difference)
{
    double old = difference->amounts[SIDE_OLD].value, new = difference->amounts[SIDE_NEW].value;

    return has_both(difference) ? cell_ratio(new - old, old == new ? 1 : old) : cell_empty();
}

static struct cell change_error_of(const struct difference *difference)
{
    struct amount old = difference->amounts[SIDE_OLD], new = difference->amounts[SIDE_NEW];

    if (!has_both(difference) || old.error < 0 || new.error < 0)
        return cell_empty();
    if (old.error == 0 && new.error == 0)
        return cell_ratio(0, 1);
    return cell_ratio(hypot(new.error *old.value, old.error * new.value), old.value * old.value);
}

/* The show_*() getters are for people, and the get_*() getters for programs. */
static struct cell show_change(const struct query *query)
{
    const struct difference *difference = query->row;
    struct cell change = change_of(difference);

    if (change.type == CELL_EMPTY)
        return has_both(difference) ? cell_text("from 0") : change;
    if (change.real == 0)
        return cell_text("0%");
    return cell_printf(query, fabs(change.real) < 1e-4 ? "%+.1g%%" : "%+.2f%%", 100 * change.real);
}

static struct cell show_change_error(const struct query *query)
{
    struct cell error = change_error_of(query->row);

    if (error.type == CELL_EMPTY)
        return cell_text(has_both(query->row) ? "±?" : "");
    return error.real > 0 ? error : cell_text("");
}

static struct cell show_amount(const struct query *query)
{
    const struct difference *difference = query->row;
    struct amount amount = difference->amounts[query->argument];
    bool is_bytes = g_str_has_suffix(metric_of(query->context, difference), "bytes");
    g_autofree char *text = is_bytes ? text_bytes(amount.value) : text_count(amount.value);

    return amount.known ? cell_printf(query, "%s", text) : cell_empty();
}

static struct cell get_total(const struct query *query)
{
    const struct difference *difference = query->row;
    const struct pair_side *pair_side = &difference->pair->sides[query->argument];

    return pair_side->present && !pair_side->lacks_counts
               ? cell_integer(pair_side->sums[difference->metric].total)
               : cell_empty();
}

static bool has_entries(const struct pair *pair)
{
    return pair->per == PER_ENTRY || pair->per == PER_CALL;
}

static struct cell get_entries(const struct query *query)
{
    const struct pair *pair = ((const struct difference *)query->row)->pair;
    const struct pair_side *pair_side = &pair->sides[query->argument];

    return pair_side->present && (pair_side->entries || has_entries(pair)) ? cell_integer(pair_side->entries)
                                                                           : cell_empty();
}

static struct cell get_limit(const struct query *query)
{
    long double limit = diff_limit(query->context, ((const struct difference *)query->row)->metric);

    return real_if(limit != DIFF_NO_LIMIT, (double)limit / 100);
}

#define AMOUNT (difference->amounts[query->argument])
CELL_GETTER(get_name, difference, cell_text(difference->pair->names[query->argument]))
CELL_GETTER(get_demangled, difference, cell_demangled(query, difference->pair->names[BY_FUNCTION]))
CELL_GETTER(get_file, difference, text_unless_empty(difference->pair->file))
CELL_GETTER(get_metric, difference, cell_text(metric_of(query->context, difference)))
CELL_GETTER(get_per, difference, cell_text(divisor_names[difference->pair->per]))
CELL_GETTER(get_amount, difference, real_if(AMOUNT.known, AMOUNT.value))
CELL_GETTER(get_error, difference, real_if(AMOUNT.known &&AMOUNT.error >= 0, AMOUNT.error))
CELL_GETTER(get_change, difference, change_of(difference))
CELL_GETTER(get_change_error, difference, change_error_of(difference))
CELL_GETTER(get_verdict, difference, text_unless_empty(verdict_names[difference->verdict]))
CELL_GETTER(show_verdict, difference, cell_text(verdict_names[difference->verdict]))
CELL_GETTER(get_doubt, difference, text_unless_empty(doubts[difference->doubt].name))
CELL_GETTER(get_rank, difference, cell_integer(difference->rank))

static const struct column figure_columns[] = {
    {"metric", "metric", UNIT_TEXT, get_metric, 0},
    {"per", "per", UNIT_TEXT, get_per, 0},
    {"old", NULL, UNIT_COUNT, get_amount, SIDE_OLD},
    {"new", NULL, UNIT_COUNT, get_amount, SIDE_NEW},
    {"change", NULL, UNIT_SHARE, get_change, 0},
    {NULL, "old", UNIT_COUNT, show_amount, SIDE_OLD},
    {NULL, "new", UNIT_COUNT, show_amount, SIDE_NEW},
    {NULL, "change", UNIT_COUNT, show_change, 0},
    {"old_error", NULL, UNIT_COUNT, get_error, SIDE_OLD},
    {"new_error", NULL, UNIT_COUNT, get_error, SIDE_NEW},
    {"change_error", NULL, UNIT_ERROR, get_change_error, 0},
    {"old_total", NULL, UNIT_COUNT, get_total, SIDE_OLD},
    {"new_total", NULL, UNIT_COUNT, get_total, SIDE_NEW},
};

static const struct column verdict_columns[] = {
    {"limit", NULL, UNIT_SHARE, get_limit, 0}, {"verdict", NULL, UNIT_TEXT, get_verdict, 0},
    {NULL, "", UNIT_TEXT, show_verdict, 0},    {"doubt", NULL, UNIT_TEXT, get_doubt, 0},
    {"rank", NULL, UNIT_ID, get_rank, 0},
};

static void add_columns(struct table *table, const struct diff *diff)
{
    const struct grouping *grouping = &diff->options->grouping;
    bool files = false, errors = false, entries = false;

    for (guint i = 0; i < diff->differences->len; i++) {
        const struct difference *difference = diff->differences->pdata[i];

        files |= difference->pair->file != NULL;
        errors |= difference->amounts[SIDE_OLD].error != 0 || difference->amounts[SIDE_NEW].error != 0;
        entries |= has_entries(difference->pair);
    }
    for (size_t i = 0; i < grouping->count; i++) {
        enum dimension dimension = grouping->order[i];
        const char *name = dimension_name(dimension);

        table_add_column(table, (struct column){name, dimension == BY_FUNCTION ? NULL : name, UNIT_TEXT,
                                                get_name, (int)dimension});
        if (dimension == BY_FUNCTION)
            table_add_column(table, (struct column){NULL, name, UNIT_TEXT, get_demangled, 0});
    }
    if (grouping->by[BY_FUNCTION]) {
        table_add_column(table, (struct column){"demangled", NULL, UNIT_TEXT, get_demangled, 0});
        table_add_column(table, (struct column){"file", files ? "file" : NULL, UNIT_TEXT, get_file, 0});
    }
    TABLE_ADD_COLUMNS(table, figure_columns);
    if (errors)
        table_add_column(table, (struct column){NULL, "", UNIT_ERROR, show_change_error, 0});
    table_add_column(table, (struct column){"old_entries", entries ? "old entries" : NULL, UNIT_COUNT,
                                            get_entries, SIDE_OLD});
    table_add_column(table, (struct column){"new_entries", entries ? "new entries" : NULL, UNIT_COUNT,
                                            get_entries, SIDE_NEW});
    TABLE_ADD_COLUMNS(table, verdict_columns);
}

/*
 * Adds a notice that lists the pairs with this verdict and doubt. A pair is named once, whatever its metrics.
 */
static void list_rows(struct document *document, const struct diff *diff, enum verdict verdict,
                      enum doubt doubt, const char *lead)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    struct name_list names = {0};

    for (guint i = 0; i < diff->differences->len; i++) {
        const struct difference *difference = diff->differences->pdata[i];

        if (difference->verdict != verdict || difference->doubt != doubt ||
            !g_hash_table_add(listed, (void *)difference->pair))
            continue;

        g_autofree char *label = pair_label(difference->pair, &diff->options->grouping);
        name_list_add(&names, label, false);
    }
    name_list_report(&names, document, doubt ? doubts[doubt].name : verdict_names[verdict], lead);
}

static char *describe_limits(const struct diff *diff)
{
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < diff->options->metrics->len; i++) {
        if (diff_limit(diff, i) != DIFF_NO_LIMIT)
            g_string_append_printf(text, "%s%s +%Lg%%", text->len ? ", " : "",
                                   (const char *)diff->options->metrics->pdata[i], diff_limit(diff, i));
    }
    return g_string_free(text, FALSE);
}

static void add_verdict(struct document *document, const struct diff *diff)
{
    g_autofree char *limits = describe_limits(diff);
    g_autofree char *lead = g_strdup_printf("Regression, above %s", limits);

    list_rows(document, diff, VERDICT_REGRESSION, DOUBT_NONE, lead);
    if (diff->obstacle)
        document_add_notice(document, "incomparable", "Cannot be compared: %s.", diff->obstacle);
    else if (diff->outcome == OUTCOME_INCOMPARABLE)
        document_add_notice(document, "incomparable", "Cannot be compared: some rows are unknown%s.",
                            diff->options->same_rows ? ", new or gone"
                                                     : "; --only chooses the rows that matter");
    else if (diff->outcome == OUTCOME_PASS && *limits)
        document_add_notice(document, "pass", "Passed: within %s. Rows compared: %u.", limits,
                            diff->compared);
    else if (diff->outcome == OUTCOME_PASS)
        document_add_notice(document, "no_limit", "Rows compared: %u. No limit was set with --fail-above.",
                            diff->compared);
    for (enum doubt doubt = DOUBT_NO_COUNTS; doubt < DOUBT_COUNT; doubt++)
        list_rows(document, diff, *limits ? VERDICT_UNKNOWN : VERDICT_NONE, doubt, doubts[doubt].lead);
    list_rows(document, diff, VERDICT_NEW, DOUBT_NONE, "New, so not compared");
    list_rows(document, diff, VERDICT_GONE, DOUBT_NONE, "Gone, so not compared");
}

/* Copies the notices of one recording's report, with its path before each. */
static void repeat_notices(struct document *document, const struct diff_input *input)
{
    for (guint i = 0; i < input->report->notices->len; i++) {
        struct notice notice = g_array_index(input->report->notices, struct notice, i);

        document_add_notice(document, notice.kind, "%s: %s", input->join->recording->path, notice.text);
    }
}

struct document *diff_document(const struct diff *diff, struct table **rows)
{
    static const char *const outcomes[] = {[OUTCOME_PASS] = "pass",
                                           [OUTCOME_REGRESSION] = "regression",
                                           [OUTCOME_INCOMPARABLE] = "incomparable"};
    const struct diff_input *old = &diff->inputs[SIDE_OLD], *new = &diff->inputs[SIDE_NEW];
    struct document *document = document_new();
    struct table *facts = document_add_table(document, "comparison", NULL);

    document->title =
        g_strdup_printf("From %s to %s", old->join->recording->path, new->join->recording->path);
    table_add_fact(facts, "old", UNIT_PATH, cell_text(old->join->recording->path));
    table_add_fact(facts, "new", UNIT_PATH, cell_text(new->join->recording->path));
    table_add_fact(facts, "outcome", UNIT_TEXT, cell_text(outcomes[diff->outcome]));
    table_add_fact(facts, "compared", UNIT_COUNT, cell_integer(diff->compared));
    *rows = document_add_table(document, REPORT_ROWS, diff);
    add_columns(*rows, diff);
    g_ptr_array_extend((*rows)->rows, diff->differences, NULL, NULL);
    add_verdict(document, diff);
    if (g_str_equal(old->join->recording->identity, new->join->recording->identity))
        document_add_notice(document, "same_recording", "Both files hold the same recording.");
    repeat_notices(document, old);
    repeat_notices(document, new);
    return document;
}
