#include "commands/counting/trace_options.h"

#include "analysis/simpoint/simpoints_file.h"
#include "base/number.h"
#include "commands/cli/messages.h"

#include <sys/statvfs.h>

#define MIN_WINDOW 100
#define MAX_WINDOW 1000000000000000
#define DEFAULT_CAP 2000000000
/* With a smaller cap, the frames that are still being compressed could take a recording past it. */
#define LEAST_CAP 4000000
/* The most of the disk's free space that a cap may take: if the user gave one, and if not. */
#define GIVEN_SHARE 0.9
#define DEFAULT_SHARE 0.5

void trace_options_clear(struct trace_options *typed)
{
    g_free(typed->window);
    g_free(typed->simpoints);
    g_free(typed->description);
}

static const char *find_conflict(const struct trace_options *typed, const struct record_options *options)
{
    if (!typed->trace)
        return typed->window      ? "--trace-window needs --trace"
               : typed->simpoints ? "--simpoints needs --trace"
                                  : NULL;
    if (options->mode == MODE_EVERY)
        return "--trace needs every execution counted; leave out --every, and trace less with --trace-window";
    if (options->mode == MODE_SAMPLED)
        return "--trace needs every execution counted; give --mode exact, and trace less with --trace-window";
    if (options->keeps_targets)
        return "--trace and --cti cannot be used together; make two recordings";
    if (options->rotation_ns)
        return "--trace needs the whole run in one file; leave out --rotate";
    if (options->max_size && options->max_size < LEAST_CAP)
        return "--trace needs a --max-size of at least 4M";
    if (typed->window && typed->simpoints)
        return "--trace-window and --simpoints both say when to trace; give one of them";
    if (typed->simpoints && !options->interval)
        return "--simpoints needs the --interval with which its vectors were cut, as in --interval 100M";
    return NULL;
}

static bool read_window(struct trace_options *typed, struct trace_filter *filter, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(typed->window, ":", -1);

    if (g_strv_length(parts) != 2)
        return fail(error, DBMBPF_ERROR_USAGE,
                    "--trace-window takes two numbers of instructions, as in 1M:99M, not '%s'",
                    typed->window);
    typed->description = g_strconcat("--trace-window ", typed->window, NULL);
    return number_parse_scaled("the ON of --trace-window", parts[0], MIN_WINDOW, MAX_WINDOW,
                               &filter->window_on, error) &&
           number_parse_scaled("the OFF of --trace-window", parts[1], MIN_WINDOW, MAX_WINDOW,
                               &filter->window_off, error);
}

static bool read_points(struct trace_options *typed, struct trace_filter *filter, GError **error)
{
    g_autoptr(GArray) points = simpoints_file_read(typed->simpoints, CONTROL_MAX_POINTS, error);

    if (!points) {
        g_prefix_error(error, "%s: ", typed->simpoints);
        return false;
    }
    filter->point_count = points->len;
    memcpy(filter->points, points->data, points->len * sizeof(*filter->points));
    typed->description = g_strconcat("--simpoints ", typed->simpoints, NULL);
    return true;
}

/*
 * Gives a trace a size cap that fits on the disk. If the disk cannot be asked, the collector will report why.
 */
static bool choose_size_cap(struct record_options *options, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(options->output);
    double share = options->max_size ? GIVEN_SHARE : DEFAULT_SHARE;
    struct statvfs disk;

    options->max_size = options->max_size ? options->max_size : DEFAULT_CAP;
    if (statvfs(folder, &disk) != 0 || disk.f_blocks == 0)
        return true;
    double room = share * (double)disk.f_bavail * (double)disk.f_frsize;
    if (room >= (double)options->max_size)
        return true;
    if (room < LEAST_CAP)
        return fail(error, DBMBPF_ERROR_SYSTEM,
                    "the disk that holds %s has no room for a trace; choose another place with -o",
                    options->output);
    options->max_size = (uint64_t)room;
    g_autofree char *size = g_format_size(options->max_size);
    command_say("the size cap is %s, so as not to fill the disk", size);
    return true;
}

bool trace_options_read(struct trace_options *typed, struct record_options *options, GError **error)
{
    const char *conflict = find_conflict(typed, options);
    struct trace_filter *filter = &options->trace_filter;

    if (conflict)
        return fail(error, DBMBPF_ERROR_USAGE, "%s", conflict);
    if ((typed->window && !read_window(typed, filter, error)) ||
        (typed->simpoints && !read_points(typed, filter, error)))
        return false;
    options->traces = typed->trace;
    filter->description = typed->description;
    return !typed->trace || choose_size_cap(options, error);
}

void say_what_was_traced(const struct record_options *options, const struct record_result *result)
{
    g_autofree char *cap = g_format_size(options->max_size);
    g_autofree char *size = g_format_size(result->traces.stored_bytes);

    if (result->is_full)
        command_say("the recording ended early, at its size cap of %s; raise --max-size, or trace less with "
                    "--region or --trace-window",
                    cap);
    if (result->traces.has_gaps)
        command_say("the trace has gaps, where the collector fell behind; the report counts them, and "
                    "--trace-window makes them rarer");
    if (result->traces.has_untraceable)
        command_say("code that was not built with --dbmbpf=trace is counted, but not traced; the report says "
                    "which");
    if (result->traces.stored_bytes)
        command_say("the trace takes %s; read it with 'dbmbpf trace' or 'dbmbpf cachesim'", size);
    else if (result->has_losses)
        command_say("nothing was traced");
    else if (result->counted)
        command_say("nothing was traced: no code built with --dbmbpf=trace ran%s",
                    options->trace_filter.point_count ? " in those intervals" : " in a region");
}
