#include "commands/merge.h"

#include "base/progress.h"
#include "collect/store/output_name.h"
#include "collect/system/descriptor.h"
#include "commands/cli/command_line.h"
#include "commands/cli/messages.h"
#include "commands/confined/automatic_views.h"
#include "recording/merge/merge.h"
#include "recording/records.h"

#include <signal.h>
#include <stdlib.h>

static volatile sig_atomic_t caught_signal;

static void catch_signal(int number)
{
    caught_signal = number;
}

static void catch_signals(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};

    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        if (signal(numbers[i], catch_signal) == SIG_IGN)
            signal(numbers[i], SIG_IGN);
    }
    signal(SIGXFSZ, SIG_IGN);
}

static bool check_signals(GError **error)
{
    return !caught_signal || fail(error, DBMBPF_ERROR_SYSTEM, "interrupted; nothing was written");
}

static bool read_inputs(struct merge *merge, char **files, GError **error)
{
    g_auto(Progress) progress = progress_begin("reading", g_strv_length(files));

    for (; *files; files++, progress_step(&progress)) {
        if (!merge_add(merge, *files, error) || !check_signals(error))
            return false;
    }
    return true;
}

static bool copy(struct merge *merge, char **files, GError **error)
{
    g_auto(Progress) progress = progress_begin("merging", g_strv_length(files));

    for (guint i = 0; files[i]; i++, progress_step(&progress)) {
        if (!merge_copy(merge, i, error) || !check_signals(error))
            return false;
    }
    return true;
}

struct merge_job {
    struct merge *merge;
    char **files;
    struct output_name *output_name;
};

/*
 * Builds the result under the name `draft`. The file that it will replace is set aside only at the end, since
 * it may be an input.
 */
static bool fill(const char *draft, void *data, GError **error)
{
    const struct merge_job *job = data;

    return merge_start(job->merge, draft, error) && copy(job->merge, job->files, error) &&
           merge_finish(job->merge, error) && output_name_set_aside(job->output_name, error);
}

static bool merge_files(char **files, const char *output, struct output_name *output_name, GError **error)
{
    G_GNUC_UNUSED g_auto(FileRights) rights = output_name_take_rights(output_name);
    g_autoptr(Merge) merge = merge_new();
    struct merge_job job = {merge, files, output_name};

    if (!read_inputs(merge, files, error) || !output_name_replace(output_name, true, fill, &job, error) ||
        !output_name_check_name(output_name, error) || !output_name_keep(output_name, error))
        return false;
    g_auto(Descriptor) signals = automatic_views_block_signals();
    for (guint i = 0; i < merge_remarks(merge)->len; i++)
        command_say("%s", (const char *)merge_remarks(merge)->pdata[i]);
    command_say("wrote %s, which holds %u recording%s", output, merge_source_count(merge),
                merge_source_count(merge) == 1 ? "" : "s");
    g_clear_pointer(&merge, merge_free);
    automatic_views_add(signals, output_name_descriptor(output_name), output);
    return true;
}

static bool merge_to(char **files, const char *output, GError **error)
{
    g_autoptr(SudoUser) owner = sudo_user_find(error);
    struct output_name *output_name = owner ? output_name_new(output, false, owner, error) : NULL;

    if (!output_name)
        return false;
    catch_signals();

    bool merged = merge_files(files, output, output_name, error);
    output_name_free(output_name);
    return merged;
}

static bool run(char **argv, GError **error)
{
    g_autofree char *output = NULL;
    const GOptionEntry options[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output,
         "Write to this file (default: " RECORDING_DEFAULT_PATH "); one that exists is kept as OUT.old",
         "OUT"},
        G_OPTION_ENTRY_NULL,
    };
    const struct command_syntax syntax = {
        .arguments = "FILE...",
        .summary =
            "Combine the recordings of several hosts, ranks or runs into one, which every command reads.",
        .examples = "Examples:\n"
                    "  mpirun -n 64 dbmbpf record -o 'rank-%h-%p.data' -- ./solver\n"
                    "  dbmbpf merge -o all.data rank-*.data\n"
                    "  dbmbpf report all.data --by host,region\n",
        .options = options,
    };
    g_auto(GStrv) files = command_parse(&syntax, argv, error);

    if (files && !*files)
        return fail(error, DBMBPF_ERROR_USAGE, "name the recordings to merge");
    if (files && output && (!*output || g_str_equal(output, "-")))
        return fail(error, DBMBPF_ERROR_USAGE, "a recording must be a file; give -o a name");
    return files && merge_to(files, output ? output : RECORDING_DEFAULT_PATH, error);
}

int command_merge(char **argv)
{
    g_autoptr(GError) error = NULL;
    int status = run(argv, &error) ? EXIT_SUCCESS : command_fail(error);

    if (error && caught_signal) {
        signal(caught_signal, SIG_DFL);
        raise(caught_signal);
    }
    return status;
}
