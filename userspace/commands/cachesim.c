#include "commands/cachesim.h"

#include "analysis/cachesim/cachesim.h"
#include "analysis/cachesim/cachesim_columns.h"
#include "collect/record.h"
#include "collect/system/sudo_user.h"
#include "collect/workers/worker.h"
#include "commands/cli/command_line.h"
#include "commands/cli/messages.h"
#include "commands/counting/exit_status.h"
#include "commands/counting/modules_option.h"
#include "commands/printing/folder.h"
#include "commands/printing/row_options.h"
#include "layout/control.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

typedef struct cachesim_request {
    struct row_options row_options;
    struct cache_options options;
    gboolean like_host;
    gboolean all_code;
    GStrv regions;
    /* Worked out from the options above: */
    struct cache_config model;
    struct grouping grouping;
    char **command; /* the part of argv after "--", or NULL */
} CachesimRequest;

static void request_clear(struct cachesim_request *request)
{
    row_options_clear(&request->row_options);
    cache_options_clear(&request->options);
    g_strfreev(request->regions);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CachesimRequest, request_clear)

#define TEXT_OPTION(name, variable, help, argument)                                                          \
    {                                                                                                        \
        name, 0, 0, G_OPTION_ARG_FILENAME, &(variable), help, argument                                       \
    }

static GStrv parse_options(struct cachesim_request *request, char **argv, GError **error)
{
    struct cache_options *cache = &request->options;
    const GOptionEntry options[] = {
        ROW_OPTIONS(request->row_options,
                    "Any of region (the default), thread, process, function and line, joined by commas",
                    "Sort by this column instead of " CACHESIM_ORDER),
        TEXT_OPTION("l1i", cache->levels[LEVEL_L1I],
                    "Each core's instruction cache, as SIZE[,WAYS[,POLICY]] (default: 32K,8)", "SHAPE"),
        TEXT_OPTION("l1d", cache->levels[LEVEL_L1D], "Its data cache (default: 32K,8)", "SHAPE"),
        TEXT_OPTION("l2", cache->levels[LEVEL_L2], "Its second level, or 'none' (default: 1M,16)", "SHAPE"),
        TEXT_OPTION("llc", cache->levels[LEVEL_LLC], "The last level, which all cores share (default: 8M,16)",
                    "SHAPE"),
        TEXT_OPTION("tlb", cache->levels[LEVEL_TLB],
                    "Each core's data TLB, with its size in entries (default: 1536,12)", "SHAPE"),
        TEXT_OPTION("line", cache->line, "The size of a line (default: 64)", "BYTES"),
        TEXT_OPTION("page", cache->page, "The size of a page (default: 4K)", "BYTES"),
        TEXT_OPTION("policy", cache->policy, "What a full set replaces: lru (the default), fifo or random",
                    "POLICY"),
        {"like-host", 0, 0, G_OPTION_ARG_NONE, &request->like_host,
         "Take the caches' defaults from this machine", NULL},
        TEXT_OPTION("cores", cache->cores,
                    "Threads beyond this many take over the caches of others (default: 64)", "N"),
        TEXT_OPTION(
            "warm-up", cache->warm_up,
            "Leave out this many of a thread's accesses after each gap (default: the lines of the LLC)", "N"),
        {"region", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &request->regions,
         "With a command, trace only this region and those inside it; may be repeated", "NAME"},
        {"all-code", 0, 0, G_OPTION_ARG_NONE, &request->all_code,
         "With a command, also trace the code outside regions", NULL},
        G_OPTION_ENTRY_NULL,
    };
    const struct command_syntax syntax = {
        .arguments = "[FILE | -- COMMAND...]",
        .summary = "Simulate the caches on a recording from dbmbpf record --trace, " RECORDING_DEFAULT_PATH
                   " unless FILE is given,\nor on a command as it runs. The program must be built with "
                   "--dbmbpf=trace.",
        .examples = "Examples:\n"
                    "  dbmbpf cachesim\n"
                    "  dbmbpf cachesim --like-host --by function -- ./solver input.txt\n"
                    "  dbmbpf cachesim run.data --l2 none --llc 32M,16,random --by line --sort llc_misses\n",
        .options = options,
    };

    return command_parse(&syntax, argv, error);
}

static bool check_options(const struct cachesim_request *request, char **files, GError **error)
{
    const char *problem = NULL;

    if (request->command && !request->command[0])
        problem = "give a command after --";
    else if (request->command && files[0])
        problem = "give a recording or a command, not both";
    else if (files[0] && files[1])
        problem = "cachesim takes one recording; to run a command, put -- before it";
    else if (!request->command && (request->regions || request->all_code))
        problem = "--region and --all-code choose what a command traces; for a recording, give them to "
                  "dbmbpf record";
    else if (request->regions && request->all_code)
        problem = "--all-code traces everything and --region only some regions; give one of them";
    else if (request->regions && g_strv_length(request->regions) > CONTROL_MAX_REGIONS)
        problem = "--region may be given at most " G_STRINGIFY(CONTROL_MAX_REGIONS) " times";
    return !problem || fail(error, DBMBPF_ERROR_USAGE, "%s", problem);
}

/* Finds out that the output cannot be written now, rather than after a long simulation. */
static bool check_output(const char *output, GError **error)
{
    if (!output || g_str_equal(output, "-"))
        return true;

    g_autofree char *folder = g_path_get_dirname(output);
    return access(output, W_OK) == 0 || (errno == ENOENT && access(folder, W_OK) == 0) ||
           fail_errno(error, errno, "cannot write to %s", output);
}

/*
 * Under sudo, becomes the user who ran it. This process decodes the command's code itself, which root must
 * not do, and a launch needs no privileges.
 */
static bool leave_sudo(GError **error)
{
    g_autoptr(SudoUser) sudo_user = sudo_user_find(error);

    if (!sudo_user || !sudo_user->through_sudo)
        return sudo_user != NULL;
    environ = sudo_user_environment(sudo_user, g_get_environ());
    /* A change of user makes a process undumpable, which would hide its files in /proc from the command. */
    return (sudo_user_become(sudo_user) && prctl(PR_SET_DUMPABLE, 1) == 0) ||
           fail_errno(error, errno, "cannot become the user who ran sudo");
}

static bool parse(struct cachesim_request *request, char **argv, GError **error)
{
    size_t count = 0;

    while (argv[count] && !g_str_equal(argv[count], "--"))
        count++;
    request->command = argv[count] ? argv + count + 1 : NULL;

    g_autofree char **own = g_memdup2(argv, (count + 1) * sizeof *own);
    own[count] = NULL;
    g_auto(GStrv) files = parse_options(request, own, error);
    if (!files || !check_options(request, files, error) || (request->command && !leave_sudo(error)))
        return false;
    request->row_options.path = g_strdup(files[0] ? files[0] : RECORDING_DEFAULT_PATH);
    request->options.host = request->like_host ? HOST_CACHES : NULL;
    return row_options_resolve(&request->row_options, error) &&
           grouping_parse_caches(request->row_options.by, &request->grouping, error) &&
           cache_config_parse(&request->options, &request->model, error) &&
           (!request->row_options.sort ||
            cachesim_check_column(&request->grouping, request->row_options.sort, error)) &&
           check_output(request->row_options.output, error);
}

static bool show(const struct cachesim_request *request, struct cachesim *cachesim,
                 const struct recording *recording, GError **error)
{
    if (!cachesim_read(cachesim, recording, error)) {
        g_prefix_error(error, "%s: ", request->command ? request->command[0] : recording->path);
        return false;
    }

    struct table *rows = NULL;
    g_autoptr(Document) document = cachesim_document(cachesim, &request->grouping, &rows, error);
    return document && print_rows(&request->row_options, document, rows, CACHESIM_ORDER, error);
}

static bool simulate_recording(const struct cachesim_request *request, GError **error)
{
    g_autoptr(Recording) recording = recording_read(request->row_options.path, error);
    g_autoptr(Cachesim) cachesim = cachesim_new(&request->model, &request->grouping, false);

    return recording && show(request, cachesim, recording, error);
}

/*
 * The traces go straight from the collector to the decoder. The counts, names and source lines go through a
 * temporary recording.
 */
static bool simulate_command(const struct cachesim_request *request, struct record_result *result,
                             GError **error)
{
    workers_start();

    g_autofree char *folder = g_build_filename(g_get_tmp_dir(), "dbmbpf-cachesim-XXXXXX", NULL);

    if (!g_mkdtemp(folder))
        return fail_errno(error, errno, "cannot make a folder in %s, for which TMPDIR can name another place",
                          g_get_tmp_dir());

    g_autofree char *path = g_build_filename(folder, RECORDING_DEFAULT_PATH, NULL);
    g_autoptr(Recording) recording = NULL;
    g_autoptr(Cachesim) cachesim = cachesim_new(&request->model, &request->grouping, true);
    struct trace_sink sink = decoder_sink(cachesim->decoder);
    struct record_options options = {
        .scope = SCOPE_COMMAND,
        .output = path,
        .traces = true,
        .sink = &sink,
        .all_code = request->all_code,
        .regions = request->regions,
    };
    bool shown = record_command(&options, request->command, result, error) &&
                 (recording = recording_read(path, error)) && show(request, cachesim, recording, error);

    modules_option_explain(NULL, &options, error);
    remove_folder(folder);
    return shown;
}

int command_cachesim(char **argv)
{
    g_autoptr(GError) error = NULL;
    g_auto(CachesimRequest) request = {0};
    struct record_result result = {0};
    bool done =
        parse(&request, argv, &error) && (request.command ? simulate_command(&request, &result, &error)
                                                          : simulate_recording(&request, &error));

    return recorded_exit_status(&result, done ? EXIT_SUCCESS : command_fail(error));
}
