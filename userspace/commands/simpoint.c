#include "commands/simpoint.h"

#include "analysis/simpoint/phase_report.h"
#include "analysis/simpoint/point_notices.h"
#include "analysis/simpoint/project_bb_file.h"
#include "analysis/simpoint/project_recording.h"
#include "base/number.h"
#include "commands/cli/command_line.h"
#include "commands/cli/messages.h"
#include "commands/printing/print.h"
#include "output/simpoint/points.h"

#include <stdlib.h>
#include <string.h>

/* The values of --write. Those before WRITE_AUTO are sets of bits. */
enum writing {
    WRITE_NONE = 0,
    WRITE_INDEXES = 1,
    WRITE_MARKERS = 2,
    WRITE_BOTH = WRITE_INDEXES | WRITE_MARKERS,
    WRITE_AUTO,
};

struct simpoint_request {
    const char *path;
    const char *prefix;
    const char *region;
    enum format format;
    enum writing writing;
    uint64_t max_k;
    uint64_t seed;
    uint64_t warmup;
};

static const struct {
    const char *suffix;
    enum writing kind;
    char *(*make)(const struct phases *phases);
} outputs[] = {
    {".simpoints", WRITE_INDEXES, points_as_indexes},
    {".weights", WRITE_INDEXES, points_as_weights},
    {".looppoint.json", WRITE_MARKERS, points_as_markers},
};

static bool parse_writing(const char *name, enum writing *writing, GError **error)
{
    static const char *const names[] = {[WRITE_NONE] = "none",
                                        [WRITE_INDEXES] = "indexes",
                                        [WRITE_MARKERS] = "markers",
                                        [WRITE_BOTH] = "both",
                                        [WRITE_AUTO] = "auto"};

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (g_str_equal(names[i], name)) {
            *writing = i;
            return true;
        }
    }
    return fail(error, DBMBPF_ERROR_USAGE, "--write takes auto, indexes, markers, both or none, not '%s'",
                name);
}

static char *default_prefix(const char *path)
{
    static const char *const suffixes[] = {".gz", ".bb", ".bbv", ".data"};
    bool named = !g_str_equal(path, "-") && g_file_test(path, G_FILE_TEST_IS_REGULAR);
    char *prefix = g_path_get_basename(named ? path : RECORDING_DEFAULT_PATH);

    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        if (g_str_has_suffix(prefix, suffixes[i]))
            prefix[strlen(prefix) - strlen(suffixes[i])] = '\0';
    }
    return prefix;
}

/*
 * Reads the file if it is a recording, and otherwise leaves `*recording` NULL. A pipe is not opened, since
 * closing it again could end its writer.
 */
static bool try_recording(const char *path, struct recording **recording, GError **error)
{
    g_autoptr(GError) failure = NULL;

    if (g_str_equal(path, "-") ||
        (g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_REGULAR)))
        return true;
    *recording = recording_read(path, &failure);
    if (*recording || g_error_matches(failure, DBMBPF_ERROR, DBMBPF_ERROR_FOREIGN))
        return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

static struct projected_run *read_bb(const struct simpoint_request *request, GError **error)
{
    if (request->region || (request->writing & WRITE_MARKERS)) {
        fail(error, DBMBPF_ERROR_USAGE, "%s is not a recording, and a .bb file has no %s", request->path,
             request->region ? "regions for --region" : "addresses for markers");
        return NULL;
    }
    return project_bb_file(request->path, (uint32_t)request->seed, error);
}

static bool write_files(const struct simpoint_request *request, const struct phases *phases,
                        enum writing writing, struct document *document, GError **error)
{
    g_autoptr(GString) written = g_string_new(NULL);
    g_autoptr(GString) stale = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(outputs); i++) {
        g_autofree char *path = g_strconcat(request->prefix, outputs[i].suffix, NULL);
        g_autofree char *text = writing & outputs[i].kind ? outputs[i].make(phases) : NULL;
        GString *list = text ? written : stale;

        if (text && !print_text(text, path, request->path, error))
            return false;
        if (g_file_test(path, G_FILE_TEST_EXISTS))
            g_string_append_printf(list, "%s%s", list->len ? ", " : "", path);
    }
    document_add_notice(document, "written", "Wrote %s.", written->str);
    if (stale->len)
        document_add_notice(document, "stale", "Left from an earlier run, and not about these points: %s.",
                            stale->str);
    return true;
}

/* Resolves --write auto, and adds a notice if indexes would mislead. */
static enum writing choose_writing(const struct simpoint_request *request, const struct phases *phases,
                                   struct document *document)
{
    g_autofree char *reasons = why_indexes_mislead(phases);
    bool recorded = phases->run->recording, automatic = request->writing == WRITE_AUTO;

    if (reasons)
        document_add_notice(
            document, "indexes_mislead", "Interval indexes would mislead a simulator: %s.%s", reasons,
            automatic && recorded
                ? " So the points are written as address markers; --write both adds the indexes."
                : "");
    if (!automatic)
        return request->writing;
    if (!recorded)
        return WRITE_INDEXES;
    return reasons ? WRITE_MARKERS : WRITE_BOTH;
}

static bool simpoint(const struct simpoint_request *request, GError **error)
{
    g_autoptr(Recording) recording = NULL;

    if (!try_recording(request->path, &recording, error))
        return false;

    g_autoptr(ProjectedRun) run =
        recording ? project_recording(recording, request->region, (uint32_t)request->seed, error)
                  : read_bb(request, error);
    if (!run)
        return false;

    g_autoptr(Phases) phases = phases_find(run, (uint32_t)request->max_k, request->warmup);
    struct prediction prediction;
    if (!predict(phases, &prediction, error))
        return false;

    g_autoptr(Document) document = phase_report(phases, &prediction, request->format == FORMAT_JSON);
    enum writing writing = choose_writing(request, phases, document);
    if (writing & WRITE_INDEXES)
        add_index_notices(document, phases);
    if (writing & WRITE_MARKERS)
        add_marker_notices(document, phases);
    return (writing == WRITE_NONE || write_files(request, phases, writing, document, error)) &&
           print_document(document, request->format, NULL, request->path, error);
}

static bool check_prefix(const char *prefix, enum writing writing, GError **error)
{
    if (writing == WRITE_NONE)
        return fail(error, DBMBPF_ERROR_USAGE,
                    "-o names files that --write none does not write; leave one out");
    if (!*prefix || g_str_equal(prefix, "-") || g_str_has_suffix(prefix, "/"))
        return fail(error, DBMBPF_ERROR_USAGE,
                    "-o takes the start of several files' names, such as out/run, not '%s'", prefix);
    return true;
}

static bool run_command(char **argv, GError **error)
{
    g_autofree char *max_k = NULL;
    g_autofree char *seed = NULL;
    g_autofree char *warmup = NULL;
    g_autofree char *region = NULL;
    g_autofree char *writing = NULL;
    g_autofree char *prefix = NULL;
    g_autofree char *format = NULL;
    const GOptionEntry options[] = {
        {"max-k", 0, 0, G_OPTION_ARG_FILENAME, &max_k,
         "At most K points (default: " G_STRINGIFY(PHASES_DEFAULT_MAX) ")", "K"},
        {"seed", 0, 0, G_OPTION_ARG_FILENAME, &seed,
         "For the projection and the clustering (default: " G_STRINGIFY(PHASES_DEFAULT_SEED) ")", "N"},
        {"warmup", 0, 0, G_OPTION_ARG_FILENAME, &warmup,
         "Instructions to run before each point, such as 500k or 10M", "N"},
        {"region", 0, 0, G_OPTION_ARG_FILENAME, &region, "Only this region, and those inside it", "NAME"},
        {"write", 0, 0, G_OPTION_ARG_FILENAME, &writing,
         "indexes, markers, both, none, or auto (the default): those that will not mislead", "WHAT"},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &prefix,
         "Write PREFIX.simpoints, PREFIX.weights and PREFIX.looppoint.json (default: named after FILE)",
         "PREFIX"},
        FORMAT_OPTION(&format),
        G_OPTION_ENTRY_NULL,
    };
    const struct command_syntax syntax = {
        .arguments = "[FILE]",
        .summary = "Find a run's phases, and an interval to simulate for each. FILE is a recording "
                   "(" RECORDING_DEFAULT_PATH
                   " by default),\na .bb file, which may be gzipped, or - for a .bb file on standard input.",
        .examples = "Examples:\n"
                    "  dbmbpf record --interval 10M -- ./program\n"
                    "  dbmbpf simpoint --warmup 10M -o program\n"
                    "  dbmbpf simpoint other.bb.gz --max-k 10\n",
        .options = options,
    };
    g_auto(GStrv) files = command_parse(&syntax, argv, error);

    if (!files)
        return false;
    if (g_strv_length(files) > 1)
        return fail(error, DBMBPF_ERROR_USAGE, "simpoint takes one file, but '%s' is a second", files[1]);

    struct simpoint_request request = {.path = files[0] ? files[0] : RECORDING_DEFAULT_PATH,
                                       .region = region,
                                       .max_k = PHASES_DEFAULT_MAX,
                                       .seed = PHASES_DEFAULT_SEED};
    if (!format_parse(format ? format : "table", &request.format, error) ||
        !parse_writing(writing ? writing : "auto", &request.writing, error) ||
        (max_k && !number_parse_unsigned("--max-k", max_k, 1, PHASES_LIMIT, &request.max_k, error)) ||
        (seed && !number_parse_unsigned("--seed", seed, 0, UINT32_MAX, &request.seed, error)) ||
        (warmup && !number_parse_scaled("--warmup", warmup, 0, INT64_MAX, &request.warmup, error)) ||
        (prefix && !check_prefix(prefix, request.writing, error)))
        return false;
    request.prefix = prefix = prefix ? prefix : default_prefix(request.path);
    return simpoint(&request, error);
}

int command_simpoint(char **argv)
{
    g_autoptr(GError) error = NULL;

    return run_command(argv, &error) ? EXIT_SUCCESS : command_fail(error);
}
