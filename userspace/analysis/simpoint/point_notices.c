#include "analysis/simpoint/point_notices.h"

#include "analysis/counts/tick_use.h"
#include "analysis/report/name_list.h"
#include "recording/losses.h"

#include <inttypes.h>
#include <math.h>

#define MAX_DRIFT 0.1 /* of an interval */
#define MAX_UNCOUNTED_SHARE 0.02
#define FEWEST_UNCOUNTED_TICKS 3
#define ENOUGH_TICKS 100
/* Low guesses at the instructions that code without counters takes. */
#define INSTRUCTIONS_PER_CALL 15
#define COPY_BYTES_PER_INSTRUCTION 32

struct user_ticks {
    double all;
    double uncounted;
};

/* Ticks in the kernel are left out, since a simulator of one process counts no instructions there. */
static struct user_ticks count_user_ticks(const struct recording *recording)
{
    struct user_ticks sums = {0};

    /* Ticks in traced code look like the runtime's, which would leave only the uncounted ones. */
    if (recording->info.has_traces)
        return sums;
    for (guint i = 0; i < recording->ticks->len; i++) {
        const struct ticks *ticks = recording->ticks->pdata[i];
        enum tick_use use = ticks_use(recording, ticks);

        if (ticks->event || !ticks_are_covered(ticks) || use == TICKS_KERNEL || use == TICKS_OWN)
            continue;
        sums.all += (double)ticks->record.count;
        sums.uncounted += use == TICKS_COUNTED ? 0 : (double)ticks->record.count;
    }
    return sums;
}

/*
 * A guess without ticks. Calls that outnumber the counted returns went to code that is not counted, and so
 * did copies. A simulator also counts nops.
 */
static double guess_uncounted_share(const struct projected_run *run)
{
    const uint64_t *sums = run->metrics;
    double calls =
        (double)sums[METRIC_CALL] + (double)sums[METRIC_INDIRECT_CALL] - (double)sums[METRIC_RETURN];
    double bytes = (double)sums[METRIC_COPY_READ_BYTES] + (double)sums[METRIC_COPY_WRITTEN_BYTES];
    double uncounted = fmax(calls, 0) * INSTRUCTIONS_PER_CALL + bytes / COPY_BYTES_PER_INSTRUCTION +
                       (double)sums[METRIC_NOP];

    return uncounted / (uncounted + (double)run->instructions);
}

static void check_uncounted(GPtrArray *reasons, const struct projected_run *run)
{
    struct user_ticks ticks = count_user_ticks(run->recording);
    double guess = guess_uncounted_share(run);

    if (ticks.uncounted >= FEWEST_UNCOUNTED_TICKS && ticks.uncounted > MAX_UNCOUNTED_SHARE * ticks.all)
        g_ptr_array_add(reasons,
                        g_strdup_printf("%.1f%% of the time in user mode went to code that was not counted",
                                        100 * ticks.uncounted / ticks.all));
    else if (guess > MAX_UNCOUNTED_SHARE)
        g_ptr_array_add(
            reasons,
            g_strdup_printf("going by its copies, its nops and its calls into other libraries, about %.0f%% "
                            "of the instructions were not counted",
                            100 * guess));
}

/* A .bb file does not say what length was asked for, so this takes the mean of all intervals but the last. */
static double interval_length(const struct projected_run *run)
{
    const struct run_interval *last = run_interval_at(run, run->intervals->len - 1);

    if (run->recording)
        return (double)run->recording->info.interval;
    return last->start ? (double)last->start / (double)last->index : (double)last->instructions;
}

static void check_drift(GPtrArray *reasons, const struct phases *phases)
{
    double length = interval_length(phases->run), worst = 0;

    for (uint32_t i = 0; i < phases->count; i++) {
        const struct run_interval *interval = run_interval_at(phases->run, phases->items[i].point);

        worst = fmax(worst, fabs((double)interval->start - (double)interval->index * length));
    }
    if (worst > MAX_DRIFT * length)
        g_ptr_array_add(reasons,
                        g_strdup_printf("the intervals differ in length, so that a point starts %.0f "
                                        "instructions away from its index x %.0f",
                                        worst, length));
}

static bool is_counted_whole(const struct recording *recording)
{
    for (guint i = 0; i < recording->processes->len; i++) {
        if (!((const struct recording_process *)recording->processes->pdata[i])->whole)
            return false;
    }
    return true;
}

static bool lost_counts(const struct recording *recording)
{
    for (guint i = 0; i < recording->losses->len; i++) {
        if (loss_spoils_counts(((const struct recording_loss *)recording->losses->pdata[i])->name))
            return true;
    }
    return recording->info.mode != MODE_EXACT;
}

static void check_recording(GPtrArray *reasons, const struct projected_run *run)
{
    const struct recording *recording = run->recording;

    if (recording->info.scope != SCOPE_COMMAND)
        g_ptr_array_add(reasons, g_strdup("the run was attached to, so counts do not begin at its start"));
    if (run->processes > 1)
        g_ptr_array_add(reasons, g_strdup_printf("it has %u processes", run->processes));
    else if (run->threads > 1)
        g_ptr_array_add(reasons, g_strdup_printf("it has %u threads", run->threads));
    if (run->region || !is_counted_whole(recording))
        g_ptr_array_add(reasons, g_strdup("code outside regions is left out"));
    if (run->by_ticks && !run->lacks_clock)
        g_ptr_array_add(reasons, g_strdup("ticks cut the intervals after a rotation"));
    if (run->lacks_clock)
        g_ptr_array_add(
            reasons,
            g_strdup_printf("%s cut the intervals, where a --dbmbpf=bbv build would count instructions",
                            recording->info.tick_hz ? "ticks" : "nothing"));
    if (lost_counts(recording))
        g_ptr_array_add(reasons, g_strdup("some counts were lost"));
    check_uncounted(reasons, run);
}

char *why_indexes_mislead(const struct phases *phases)
{
    g_autoptr(GPtrArray) reasons = g_ptr_array_new_with_free_func(g_free);

    if (phases->run->recording)
        check_recording(reasons, phases->run);
    if (!phases->run->by_ticks)
        check_drift(reasons, phases);
    if (reasons->len == 0)
        return NULL;
    g_ptr_array_add(reasons, NULL);
    return g_strjoinv("; ", (char **)reasons->pdata);
}

static const char *why_no_ticks(const struct recording_info *info)
{
    if (*info->why_no_ticks)
        return info->why_no_ticks;
    return info->has_traces ? "those of a traced run mislead" : "too few fell";
}

void add_index_notices(struct document *document, const struct phases *phases)
{
    const struct projected_run *run = phases->run;
    const struct recording *recording = run->recording;

    if (recording)
        document_add_notice(
            document, "index_build",
            "Indexes leave out dbmbpf's own instructions: simulate a plain clang build with them.");
    if (recording && count_user_ticks(recording).all < ENOUGH_TICKS)
        document_add_notice(
            document, "uncounted_time",
            "The share of time in code that was not counted is unknown, for lack of ticks (%s). A "
            "simulator counts that code too, which moves each index; markers do not move.",
            why_no_ticks(&recording->info));
    if (run->empty_intervals)
        document_add_notice(document, "empty_intervals",
                            "Intervals without instructions: %" PRIu64 ". They have an index, but no phase.",
                            run->empty_intervals);
    if (phases->warmup)
        document_add_notice(document, "warmup",
                            "A .simpoints file has no place for the warm-up: give the simulator %" PRIu64
                            " as its warm-up interval.",
                            phases->warmup);
}

/* Sums over the markers that are written. */
struct marker_totals {
    GHashTable *modules;
    struct name_list paths;
    uint32_t count;
    uint32_t inexact;
    uint32_t shared;
    uint64_t highest; /* of their counts */
};

static void count_marker(struct marker_totals *totals, const struct address_marker *marker)
{
    if (g_hash_table_add(totals->modules, (void *)marker->module))
        name_list_add(&totals->paths, marker->module->path, false);
    totals->count++;
    totals->inexact += !marker->exact;
    totals->shared += marker->shared;
    totals->highest = MAX(totals->highest, marker->count);
}

static void report_counts(struct document *document, const struct projected_run *run)
{
    if (run->recording->info.scope != SCOPE_COMMAND)
        document_add_notice(
            document, "marker_counts",
            "Markers count from the attach. They fit a simulation that starts from the state at "
            "that moment, not one that starts the program.");
    if (!is_counted_whole(run->recording))
        document_add_notice(
            document, "marker_counts",
            "Markers count only executions inside regions, so one is early if its code also runs "
            "outside them. record --all-code counts those too.");
    if (run->processes > 1)
        document_add_notice(document, "marker_counts",
                            "Markers count over all %u processes. To simulate one, record it alone.",
                            run->processes);
    else if (run->threads > 1)
        document_add_notice(document, "marker_counts",
                            "Markers count over all threads, which a simulator may interleave differently.");
    if (lost_counts(run->recording))
        document_add_notice(document, "marker_counts",
                            "Some counts were lost, so markers may be early; see dbmbpf report.");
}

void add_marker_notices(struct document *document, const struct phases *phases)
{
    g_autoptr(GHashTable) modules = g_hash_table_new(NULL, NULL);
    struct marker_totals totals = {.modules = modules};

    for (const struct phase *phase = phases->items; phase < phases->items + phases->count; phase++) {
        if (phase->warmup != phase->point)
            count_marker(&totals, run_marker_at(phases->run, phase->warmup));
        count_marker(&totals, run_marker_at(phases->run, phase->point));
        count_marker(&totals, run_marker_at(phases->run, phase->point + 1));
    }
    name_list_report(
        &totals.paths, document, "marker_addresses",
        "Markers hold the recorded file's own addresses. Unless it is an executable linked with -no-pie or "
        "-static, add the address at which the simulator loads it");
    if (totals.inexact)
        document_add_notice(document, "marker_places",
                            "Markers that are only near their interval's boundary: %u of %u.", totals.inexact,
                            totals.count);
    if (totals.shared)
        document_add_notice(
            document, "marker_counts",
            "Markers that are early, because their code also ran outside the region: %u of %u.",
            totals.shared, totals.count);
    if (totals.highest > INT32_MAX)
        document_add_notice(document, "marker_counts",
                            "A marker's count is above 2^31, which some versions of gem5 cannot hold.");
    report_counts(document, phases->run);
}
