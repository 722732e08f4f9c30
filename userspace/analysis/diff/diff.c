#include "analysis/diff/diff.h"

#include "analysis/names/demangle.h"
#include "analysis/report/report.h"
#include "base/units.h"

#include <float.h>
#include <math.h>

/* Growth of exactly the limit must pass, even if a few products are rounded upwards. */
#define ROUNDING (8 * LDBL_EPSILON)

static long double divisor_of(const struct diff *diff, const struct pair *pair, enum side side)
{
    if (pair->per == PER_SECOND)
        return (long double)diff->inputs[side].length_ns / NS_PER_SECOND;
    return pair->per == PER_TOTAL ? 1 : pair->sides[side].entries;
}

/* An execution that was cut by the start or the end of the recording adds one entry's worth of error. */
static struct amount amount_of(const struct diff *diff, const struct pair *pair, enum side side, guint metric)
{
    const struct pair_side *pair_side = &pair->sides[side];
    struct metric_sum sum = pair_side->sums[metric];
    double divisor = (double)divisor_of(diff, pair, side);

    if (!pair_side->present || pair_side->lacks_counts || divisor == 0)
        return (struct amount){0};

    double value = (double)sum.total / divisor;
    double cut = pair->per == PER_ENTRY ? value * (double)pair_side->partial_entries : 0;
    return (struct amount){true, value, sum.error < 0 ? -1 : (sum.error + cut) / divisor};
}

/* Compares by cross-multiplying in long double, which holds any 64-bit count exactly. */
static bool exceeds_exactly(const struct diff *diff, const struct difference *difference, long double limit)
{
    const struct pair *pair = difference->pair;
    long double old = pair->sides[SIDE_OLD].sums[difference->metric].total;
    long double new = pair->sides[SIDE_NEW].sums[difference->metric].total;

    return new *divisor_of(diff, pair, SIDE_OLD) * 100 >
           old *divisor_of(diff, pair, SIDE_NEW) * (100 + limit) * (1 + ROUNDING);
}

/* An estimate passes or fails only if its whole interval does. */
static enum verdict judge_amounts(const struct diff *diff, const struct difference *difference,
                                  long double limit)
{
    struct amount old = difference->amounts[SIDE_OLD], new = difference->amounts[SIDE_NEW];
    double factor = 1 + (double)limit / 100;
    double excess = new.value - old.value *factor;
    double error = hypot(new.error, old.error * factor);

    if (error == 0)
        return exceeds_exactly(diff, difference, limit) ? VERDICT_REGRESSION : VERDICT_PASS;
    if (excess > error)
        return VERDICT_REGRESSION;
    return excess <= -error ? VERDICT_PASS : VERDICT_UNKNOWN;
}

/* Returns how many of the two recordings have this extent. */
static int count_extents(const struct diff *diff, enum recording_extent extent)
{
    return (diff->inputs[SIDE_OLD].extent == extent) + (diff->inputs[SIDE_NEW].extent == extent);
}

/* Neither totals nor rates can compare a whole run with part of a run, or two merged runs with three. */
static bool has_unequal_runs(const struct diff *diff)
{
    int whole = count_extents(diff, EXTENT_RUN);

    return whole == 1 || (whole == SIDE_COUNT && diff->inputs[SIDE_OLD].join->recording->sources->len !=
                                                     diff->inputs[SIDE_NEW].join->recording->sources->len);
}

/*
 * Whether the verdict would change if totals were compared in place of rates, or the reverse. A recording
 * that was stopped when a job was done is longer if the job took more work, and rates then hide the growth. A
 * recording that was stopped by the clock has totals that depend on its length. Where the chosen figure may
 * be the wrong one for either reason, a verdict holds only if the other figure gives it too.
 */
static bool depends_on_length(const struct diff *diff, const struct difference *difference, long double limit)
{
    struct pair pair = *difference->pair;
    struct difference other = {.pair = &pair, .metric = difference->metric};

    if (pair.per == PER_SECOND && count_extents(diff, EXTENT_STOPPED))
        pair.per = PER_TOTAL;
    else if (pair.per == PER_TOTAL && count_extents(diff, EXTENT_TIMED))
        pair.per = PER_SECOND;
    else
        return false;
    for (int side = 0; side < SIDE_COUNT; side++)
        other.amounts[side] = amount_of(diff, &pair, side, other.metric);
    return judge_amounts(diff, &other, limit) != difference->verdict;
}

static enum doubt find_doubt(const struct diff *diff, const struct difference *difference)
{
    const struct pair_side *sides = difference->pair->sides;
    const struct amount *amounts = difference->amounts;

    if (sides[SIDE_OLD].lacks_counts || sides[SIDE_NEW].lacks_counts)
        return DOUBT_NO_COUNTS;
    if (!amounts[SIDE_OLD].known || !amounts[SIDE_NEW].known)
        return DOUBT_NO_ENTRIES;
    if (diff->obstacle)
        return DOUBT_UNSOUND;
    if (difference->pair->per == PER_TOTAL && !diff->options->totals && has_unequal_runs(diff))
        return DOUBT_UNEQUAL_RUNS;
    return amounts[SIDE_OLD].error < 0 || amounts[SIDE_NEW].error < 0 ? DOUBT_NO_ERROR : DOUBT_NONE;
}

static void judge(const struct diff *diff, struct difference *difference)
{
    const struct pair_side *sides = difference->pair->sides;
    long double limit = diff_limit(diff, difference->metric);

    if (!sides[SIDE_OLD].present || !sides[SIDE_NEW].present) {
        difference->verdict = sides[SIDE_NEW].present ? VERDICT_NEW : VERDICT_GONE;
        return;
    }
    difference->doubt = find_doubt(diff, difference);
    if (limit == DIFF_NO_LIMIT)
        difference->verdict = VERDICT_NONE;
    else if (difference->doubt)
        difference->verdict = VERDICT_UNKNOWN;
    else if ((difference->verdict = judge_amounts(diff, difference, limit)) == VERDICT_UNKNOWN)
        difference->doubt = DOUBT_TOO_LOOSE;
    else if (depends_on_length(diff, difference, limit))
        difference->doubt = DOUBT_UNEQUAL_LENGTH;
    if (difference->doubt == DOUBT_UNEQUAL_LENGTH)
        difference->verdict = VERDICT_UNKNOWN;
}

static bool has_name(const struct pair *pair, const char *pattern)
{
    g_autoptr(GString) demangled = g_string_new(NULL);

    for (int i = 0; i < DIMENSION_COUNT; i++) {
        if (pair->names[i] && g_pattern_match_simple(pattern, pair->names[i]))
            return true;
    }
    if (pair->names[BY_FUNCTION])
        demangle_append(demangled, pair->names[BY_FUNCTION]);
    return demangled->len && g_pattern_match_simple(pattern, demangled->str);
}

/* Whether --only lets the pair through. */
static bool is_chosen(const struct diff *diff, const struct pair *pair)
{
    for (char **pattern = diff->options->only; pattern && *pattern; pattern++) {
        if (has_name(pair, *pattern))
            return true;
    }
    return !diff->options->only;
}

static bool is_compared(const struct diff *diff, const struct pair *pair)
{
    return amount_of(diff, pair, SIDE_OLD, 0).known && amount_of(diff, pair, SIDE_NEW, 0).known;
}

static void add_differences(struct diff *diff, guint metric)
{
    guint first = diff->differences->len;
    double whole = 1;

    for (guint i = 0; i < diff->pairs->len; i++) {
        const struct pair *pair = diff->pairs->pdata[i];
        struct difference difference = {.pair = pair, .metric = metric};

        if (!is_chosen(diff, pair))
            continue;
        for (int side = 0; side < SIDE_COUNT; side++) {
            difference.amounts[side] = amount_of(diff, pair, side, metric);
            whole += (double)pair->sides[side].sums[metric].total;
        }
        difference.weight = fabs(difference.amounts[SIDE_NEW].value - difference.amounts[SIDE_OLD].value) *
                            (double)MAX(divisor_of(diff, pair, SIDE_OLD), divisor_of(diff, pair, SIDE_NEW));
        judge(diff, &difference);
        diff->compared += metric == 0 && is_compared(diff, pair);
        g_ptr_array_add(diff->differences, g_memdup2(&difference, sizeof difference));
    }
    for (guint i = first; i < diff->differences->len; i++)
        ((struct difference *)diff->differences->pdata[i])->weight /= whole;
}

/* Regressions come first, then unknowns, then all the rest. Within each, the greatest weight comes first. */
static int compare_differences(const void *left, const void *right)
{
    const struct difference *a = *(struct difference *const *)left, *b = *(struct difference *const *)right;
    int order = (int)MIN(a->verdict, VERDICT_NEW) - (int)MIN(b->verdict, VERDICT_NEW);

    return order ? order : (a->weight < b->weight) - (a->weight > b->weight);
}

/* Such code has its entries counted but not its instructions, so figures per entry come out too low. */
static bool has_code_without_counts(const struct recording *recording)
{
    for (guint i = 0; !recording->retired && i < recording->modules->len; i++) {
        if (((const struct module *)recording->modules->pdata[i])->has_twinless_blocks)
            return true;
    }
    return false;
}

/* This and the next two functions return a new string that says what prevents a comparison, or NULL. */
static char *find_flaw(const struct join *join)
{
    const char *path = join->recording->path;

    if (!join->recording->finished)
        return g_strdup_printf("%s is unfinished", path);
    if (owners_lost_counts(join->owners))
        return g_strdup_printf("some of the counts of %s were lost", path);
    if (join->planner->plans->len == 0 && !join->recording->retired)
        return g_strdup_printf("no instructions were counted in %s", path);
    return NULL;
}

static char *find_obstacle(const struct diff *diff)
{
    const struct join *old = diff->inputs[SIDE_OLD].join, *new = diff->inputs[SIDE_NEW].join;
    char *flaw = find_flaw(old);

    if (flaw || (flaw = find_flaw(new)))
        return flaw;
    if (old->recording->has_all_modules != new->recording->has_all_modules)
        return g_strdup_printf(
            "%s counts all modules, and %s only the annotated ones; record one of them again, with "
            "the other's --modules (all or annotated)",
            (old->recording->has_all_modules ? old : new)->recording->path,
            (old->recording->has_all_modules ? new : old)->recording->path);
    if (has_code_without_counts(old->recording) != has_code_without_counts(new->recording))
        return g_strdup("only one has code that was built with --dbmbpf=notes, and so not counted");
    /* An entry of a region is the same thing whatever else was counted. */
    if (old->grouping.by[BY_REGION] && !diff->options->totals)
        return NULL;
    if (!g_str_equal(old->recording->info.region_filter, new->recording->info.region_filter))
        return g_strdup("they were recorded with different --region; compare by region and per entry");
    if (!old->grouping.by[BY_REGION] &&
        any_process_is_whole(old->recording) != any_process_is_whole(new->recording))
        return g_strdup("only one counted the code outside regions; compare by region");
    return NULL;
}

/* A comparison that found no rows, or not the rows that --only asked for, must not pass. */
static char *find_missing_rows(const struct diff *diff)
{
    for (char **pattern = diff->options->only; pattern && *pattern; pattern++) {
        bool found = false;

        for (guint i = 0; !found && i < diff->pairs->len; i++)
            found = is_compared(diff, diff->pairs->pdata[i]) && has_name(diff->pairs->pdata[i], *pattern);
        if (!found)
            return g_strdup_printf("no row named '%s' has figures in both recordings", *pattern);
    }
    return diff->compared ? NULL : g_strdup("no row has figures in both recordings");
}

static enum outcome find_outcome(const struct diff *diff)
{
    bool has[VERDICT_COUNT] = {0};

    for (guint i = 0; i < diff->differences->len; i++)
        has[((const struct difference *)diff->differences->pdata[i])->verdict] = true;
    if (has[VERDICT_REGRESSION])
        return OUTCOME_REGRESSION;
    if (diff->obstacle || has[VERDICT_UNKNOWN] ||
        (diff->options->same_rows && (has[VERDICT_NEW] || has[VERDICT_GONE])))
        return OUTCOME_INCOMPARABLE;
    return OUTCOME_PASS;
}

/*
 * A function can run without any counted call. The one that holds the markers does, since it was called
 * before counting began.
 */
static bool lacks_calls(const struct pair *pair)
{
    const struct pair_side *old = &pair->sides[SIDE_OLD], *new = &pair->sides[SIDE_NEW];

    return pair->per == PER_CALL && ((old->present && !old->entries) || (new->present && !new->entries));
}

static void describe_input(struct diff_input *input)
{
    const struct recording *recording = input->join->recording;

    input->report = report_document(input->join, &input->rows);
    input->extent = ending_extent(&recording->info);
    for (guint i = 0; i < recording->sources->len; i++)
        input->length_ns += recording_source(recording, i + 1)->duration_ns;
}

struct diff *diff_new(const struct join *old, const struct join *new, const struct diff_options *options)
{
    struct diff *diff = g_new(struct diff, 1);

    *diff = (struct diff){
        .options = options,
        .inputs = {{.join = old}, {.join = new}},
        .strings = g_string_chunk_new(4096),
        .differences = g_ptr_array_new_with_free_func(g_free),
    };
    for (int side = 0; side < SIDE_COUNT; side++)
        describe_input(&diff->inputs[side]);
    diff->pairs = diff_pair_rows(diff->inputs, options->metrics, diff->strings);
    for (guint i = 0; i < diff->pairs->len; i++) {
        struct pair *pair = diff->pairs->pdata[i];

        if (options->totals || lacks_calls(pair))
            pair->per = PER_TOTAL;
        if (pair->per == PER_TOTAL && !options->totals && count_extents(diff, EXTENT_RUN) == 0)
            pair->per = PER_SECOND;
    }
    diff->obstacle = find_obstacle(diff);
    for (guint i = 0; i < options->metrics->len; i++)
        add_differences(diff, i);
    g_ptr_array_sort(diff->differences, compare_differences);
    for (guint i = 0; i < diff->differences->len; i++)
        ((struct difference *)diff->differences->pdata[i])->rank = i + 1;
    diff->obstacle = diff->obstacle ? diff->obstacle : find_missing_rows(diff);
    diff->outcome = find_outcome(diff);
    return diff;
}

void diff_free(struct diff *diff)
{
    if (!diff)
        return;
    for (int side = 0; side < SIDE_COUNT; side++)
        document_free(diff->inputs[side].report);
    g_ptr_array_unref(diff->differences);
    g_ptr_array_unref(diff->pairs);
    g_string_chunk_free(diff->strings);
    g_free(diff->obstacle);
    g_free(diff);
}
