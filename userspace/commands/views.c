#include "commands/views.h"

#include "collect/store/recording_lock.h"
#include "collect/system/descriptor.h"
#include "commands/cli/command_line.h"
#include "commands/cli/messages.h"
#include "commands/confined/confined_reader.h"
#include "output/sql/views.h"
#include "recording/records.h"

#include <stdlib.h>

/* This runs in the worker. */
static bool make_rows(const struct worker_job *job, GByteArray *output, GError **error)
{
    g_auto(RecordingDescriptors) descriptors = {{-1, -1, -1}};

    if (!confined_reader_receive(job, &descriptors, &(uint64_t){0}, error))
        return false;
    g_autoptr(Recording) recording = recording_read_descriptors(job->text, &descriptors, error);
    return recording && views_make_rows(recording, output, error);
}

static GBytes *read_rows(const char *path, GError **error)
{
    g_autoptr(ConfinedReader) reader = confined_reader_new(make_rows, path);
    g_autofree char *real = realpath(path, NULL);

    return confined_reader_read(reader, real ? real : path, 0, error);
}

/*
 * Holds the recording's lock meanwhile. Otherwise a new recording could take the name, and SQLite would
 * remove that one's log as if it were its own.
 */
static bool lock_and_store(const char *path, GError **error)
{
    g_auto(Descriptor) claim = -1;

    if (!recording_lock_claim(path, &claim))
        return fail(error, DBMBPF_ERROR_SYSTEM,
                    "%s is still being recorded; wait for the end, or use dbmbpf report", path);

    g_autoptr(GBytes) rows = read_rows(path, error);
    if (rows && views_store(path, rows, error))
        return true;
    g_prefix_error(error, "%s: ", path);
    return false;
}

static bool run(char **argv, GError **error)
{
    const struct command_syntax syntax = {
        .arguments = "[FILE]",
        .summary =
            "Store SQL views of the counts in a recording, " RECORDING_DEFAULT_PATH " unless FILE is given. "
            "One of up to 8 MiB has them already, unless its collector was killed.",
        .examples = "Examples:\n"
                    "  dbmbpf views run.data\n"
                    "  sqlite3 run.data 'SELECT region, bytes FROM by_region'\n",
        .options = (const GOptionEntry[]){G_OPTION_ENTRY_NULL},
    };
    g_autofree char *path = command_parse_recording(&syntax, argv, error);

    if (!path)
        return false;
    return lock_and_store(path, error);
}

int command_views(char **argv)
{
    g_autoptr(GError) error = NULL;

    return run(argv, &error) ? EXIT_SUCCESS : command_fail(error);
}
