#include "analysis/simpoint/phase_report.h"

#include "analysis/names/demangle.h"
#include "base/text.h"

#include <math.h>

#define GOOD_ERROR 0.03
#define RAREST_SHOWN 1000 /* once in so many instructions */

static const struct projected_run *run_of(const struct query *query)
{
    return ((const struct phases *)query->context)->run;
}

static const struct run_interval *point_of(const struct query *query)
{
    return run_interval_at(run_of(query), ((const struct phase *)query->row)->point);
}

static const struct interval_detail *detail_of(const struct query *query)
{
    return run_detail_at(run_of(query), ((const struct phase *)query->row)->point);
}

static struct cell get_demangled(const struct query *query)
{
    demangle_append(query->scratch, detail_of(query)->function);
    return cell_text(query->scratch->str);
}

static struct cell get_point(const struct query *query)
{
    return cell_integer(point_of(query)->index);
}

static struct cell get_start(const struct query *query)
{
    return cell_integer(point_of(query)->start);
}

static struct cell get_length(const struct query *query)
{
    return cell_integer(point_of(query)->instructions);
}

static struct cell get_function(const struct query *query)
{
    return cell_text(detail_of(query)->function);
}

CELL_GETTER(get_number, phase, cell_integer(phase->number))
CELL_GETTER(get_weight, phase, cell_ratio(phase_weight(query->context, phase), 1))
CELL_GETTER(get_multiplier, phase, cell_ratio(phase_multiplier(query->context, phase), 1))
CELL_GETTER(get_intervals, phase, cell_integer(phase->intervals))
CELL_GETTER(get_warmup, phase,
            cell_integer(point_of(query)->start - run_interval_at(run_of(query), phase->warmup)->start))

static void add_phases(struct document *document, const struct phases *phases)
{
    const struct column columns[] = {
        {"phase", "phase", UNIT_ID, get_number, 0},
        {"point", "point", UNIT_ID, get_point, 0},
        {"weight", "weight", UNIT_SHARE, get_weight, 0},
        {"intervals", "intervals", UNIT_ID, get_intervals, 0},
        {"multiplier", NULL, UNIT_COUNT, get_multiplier, 0},
        {"start", "start", UNIT_COUNT, get_start, 0},
        {"instructions", "instructions", UNIT_COUNT, get_length, 0},
        {"warmup", phases->warmup ? "warm-up" : NULL, UNIT_COUNT, get_warmup, 0},
    };
    static const struct column named[] = {
        {"function", NULL, UNIT_TEXT, get_function, 0},
        {"demangled", "hottest function", UNIT_TEXT, get_demangled, 0},
    };
    struct table *table = document_add_table(document, "phases", phases);

    TABLE_ADD_COLUMNS(table, columns);
    if (phases->run->recording)
        TABLE_ADD_COLUMNS(table, named);
    for (uint32_t i = 0; i < phases->count; i++)
        g_ptr_array_add(table->rows, &phases->items[i]);
}

CELL_GETTER(get_metric, predicted_metric, cell_text(metric_name(predicted_metric->metric)))
CELL_GETTER(get_actual, predicted_metric, cell_integer(predicted_metric->actual))
CELL_GETTER(get_predicted, predicted_metric, cell_ratio(round(predicted_metric->predicted), 1))
CELL_GETTER(get_error, predicted_metric,
            cell_ratio(fabs(predicted_metric->predicted - (double)predicted_metric->actual),
                       (double)predicted_metric->actual))

/*
 * The table for people leaves out rare metrics, the classes of memory, and instructions, which are always
 * right.
 */
static bool is_worth_showing(const struct predicted_metric *one, uint64_t instructions)
{
    return one->actual > instructions / RAREST_SHOWN && one->metric != METRIC_INSTRUCTIONS &&
           one->metric <= METRIC_RETURN && (one->metric <= METRIC_BYTES || one->metric >= METRIC_INTEGER_OPS);
}

static void add_prediction(struct document *document, const struct prediction *prediction, bool for_programs)
{
    static const struct column columns[] = {
        {"metric", "metric", UNIT_TEXT, get_metric, 0},
        {"actual", "whole run", UNIT_COUNT, get_actual, 0},
        {"predicted", "predicted", UNIT_COUNT, get_predicted, 0},
        {"error", "error", UNIT_SHARE, get_error, 0},
    };
    struct table *table = document_add_table(document, "prediction", NULL);

    TABLE_ADD_COLUMNS(table, columns);
    for (int i = 0; i < METRIC_COUNT; i++) {
        if (for_programs ||
            is_worth_showing(&prediction->metrics[i], prediction->metrics[METRIC_INSTRUCTIONS].actual))
            g_ptr_array_add(table->rows, (void *)&prediction->metrics[i]);
    }
}

static uint32_t index_of(const struct query *query)
{
    return (uint32_t)((const struct run_interval *)query->row - run_interval_at(run_of(query), 0));
}

static struct cell get_phase(const struct query *query)
{
    return cell_integer(((const struct phases *)query->context)->of_interval[index_of(query)]);
}

static struct cell get_time(const struct query *query)
{
    const struct interval_detail *detail = run_detail_at(run_of(query), index_of(query));

    return cell_integer(query->argument ? detail->end_ns : detail->start_ns);
}

CELL_GETTER(get_index, run_interval, cell_integer(run_interval->index))
CELL_GETTER(get_instructions, run_interval, cell_integer(run_interval->instructions))

static void add_intervals(struct document *document, const struct phases *phases)
{
    static const struct column columns[] = {
        {"interval", NULL, UNIT_ID, get_index, 0},
        {"phase", NULL, UNIT_ID, get_phase, 0},
        {"instructions", NULL, UNIT_COUNT, get_instructions, 0},
    };
    static const struct column times[] = {
        {"start_ns", NULL, UNIT_NANOSECONDS, get_time, 0},
        {"end_ns", NULL, UNIT_NANOSECONDS, get_time, 1},
    };
    struct table *table = document_add_table(document, "intervals", phases);

    TABLE_ADD_COLUMNS(table, columns);
    if (phases->run->recording)
        TABLE_ADD_COLUMNS(table, times);
    for (guint i = 0; i < phases->run->intervals->len; i++)
        g_ptr_array_add(table->rows, (void *)run_interval_at(phases->run, i));
}

static void add_summary(struct document *document, const struct phases *phases,
                        const struct prediction *prediction)
{
    const struct projected_run *run = phases->run;
    struct table *facts = document_add_table(document, "summary", NULL);
    bool recorded = run->recording;

    table_add_fact(facts, "intervals", UNIT_COUNT, cell_integer(run->intervals->len));
    table_add_fact(facts, "instructions", UNIT_COUNT, cell_integer(run->instructions));
    table_add_fact(facts, "points", UNIT_COUNT, cell_integer(phases->count));
    table_add_fact(facts, "seed", UNIT_ID, cell_integer(run->seed));
    table_add_fact(facts, "traffic_error", UNIT_SHARE, cell_ratio(prediction->traffic_error, recorded));
    table_add_fact(facts, "mix_error", UNIT_SHARE, cell_ratio(prediction->mix_error, recorded));
    table_add_fact(facts, "profile_error", UNIT_SHARE, cell_ratio(prediction->profile_error, !recorded));
}

static char *make_title(const struct phases *phases)
{
    const struct projected_run *run = phases->run;
    g_autofree char *instructions = text_count((double)run->instructions);
    double simulated = 0;

    for (uint32_t i = 0; i < phases->count; i++)
        simulated += (double)run_interval_at(run, phases->items[i].point)->instructions;
    return g_strdup_printf("%u phase%s in %u interval%s; the points hold %.1f%% of %s instructions",
                           phases->count, phases->count == 1 ? "" : "s", run->intervals->len,
                           run->intervals->len == 1 ? "" : "s", 100 * simulated / (double)run->instructions,
                           instructions);
}

static void add_notices(struct document *document, const struct projected_run *run,
                        const struct prediction *prediction)
{
    double worst = fmax(prediction->profile_error, fmax(prediction->traffic_error, prediction->mix_error));
    const char *advice = worst > GOOD_ERROR ? " A larger --max-k, or longer intervals, may lower that." : "";

    if (run->recording)
        document_add_notice(
            document, "prediction",
            "The weighted points predict the whole run's traffic with an error of %.2f%%, and its mix "
            "with %.2f%%.%s",
            100 * prediction->traffic_error, 100 * prediction->mix_error, advice);
    else
        document_add_notice(
            document, "prediction",
            "A .bb file has no traffic or mix. The weighted points predict its block profile with an "
            "error of %.2f%%.%s",
            100 * prediction->profile_error, advice);
    if (run->intervals->len == 1)
        document_add_notice(document, "one_interval",
                            "The whole run is one interval; %smake the intervals shorter.",
                            run->lacks_clock ? "build with --dbmbpf=bbv, and " : "");
    if (run->recording && !run->recording->finished)
        document_add_notice(document, "unfinished",
                            "The recording is unfinished: these are the phases so far.");
}

struct document *phase_report(const struct phases *phases, const struct prediction *prediction,
                              bool for_programs)
{
    struct document *document = document_new();

    document->title = make_title(phases);
    add_phases(document, phases);
    if (phases->run->recording)
        add_prediction(document, prediction, for_programs);
    if (for_programs) {
        add_summary(document, phases, prediction);
        add_intervals(document, phases);
    }
    add_notices(document, phases->run, prediction);
    return document;
}
