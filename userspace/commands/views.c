#include "output/views.h"
#include "collect/destination.h"
#include "commands/commands.h"
#include "recording/records.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Above this, the views would keep people waiting for something that they may not want. */
#define MAX_BYTES_UNASKED (8 << 20)

static bool store_as_invoker(const char *path, GError **error)
{
    g_autoptr(Invoker) invoker = invoker_find(error);

    return invoker &&
           (invoker_become(invoker) || fail_errno(error, errno, "cannot act as the user of sudo")) &&
           views_store(path, error);
}

/* The file may be a user's by now, so root does not read it; and nothing that befalls a child fails the
 * command. */
void command_add_views(const char *path)
{
    struct stat status;

    if (stat(path, &status) != 0 || status.st_size > MAX_BYTES_UNASKED)
        return;

    pid_t child = fork();
    if (child == 0) {
        GError *error = NULL;

        if (!store_as_invoker(path, &error))
            command_say("the recording has no SQL views until dbmbpf views adds them (%s)", error->message);
        _exit(EXIT_SUCCESS);
    }
    if (child > 0)
        waitpid(child, NULL, 0);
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
    g_auto(GStrv) files = command_parse(&syntax, argv, error);

    if (!files)
        return false;
    if (g_strv_length(files) > 1)
        return fail(error, DBMBPF_ERROR_USAGE, "views takes one recording, but '%s' is a second", files[1]);

    const char *path = files[0] ? files[0] : RECORDING_DEFAULT_PATH;
    g_autofree char *real = realpath(path, NULL);
    if (real && is_being_recorded(real))
        return fail(error, DBMBPF_ERROR_SYSTEM,
                    "%s is still being recorded; wait for the end, or use dbmbpf report", path);
    return views_store(path, error);
}

int command_views(int argc G_GNUC_UNUSED, char **argv)
{
    g_autoptr(GError) error = NULL;

    return run(argv, &error) ? EXIT_SUCCESS : command_fail(error);
}
