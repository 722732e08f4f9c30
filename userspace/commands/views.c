#include "output/views.h"
#include "collect/descriptor.h"
#include "collect/destination.h"
#include "commands/commands.h"
#include "recording/records.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Above this, the views would keep people waiting for something that they may not want. */
#define MAX_BYTES_UNASKED (8 << 20)
#define MAX_SECONDS_UNASKED 10
#define NO_VIEWS "the recording has no SQL views until dbmbpf views adds them (%s)"

/* Without the claim a new recording could take the name, and SQLite would remove that one's log as its own.
 */
static bool claim_and_store(const char *path, GError **error)
{
    g_auto(Descriptor) claim = -1;

    if (!destination_claim(path, &claim))
        return fail(error, DBMBPF_ERROR_SYSTEM,
                    "%s is still being recorded; wait for the end, or use dbmbpf report", path);
    return views_store(path, error);
}

/* The command has blocked or caught these, and the notes may be made to take long. */
static void become_stoppable(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM, SIGALRM};
    sigset_t signals;

    sigemptyset(&signals);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        if (signal(numbers[i], SIG_DFL) == SIG_IGN && numbers[i] != SIGALRM)
            signal(numbers[i], SIG_IGN);
        sigaddset(&signals, numbers[i]);
    }
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    alarm(MAX_SECONDS_UNASKED);
}

static bool store_as_invoker(const char *path, GError **error)
{
    g_autoptr(Invoker) invoker = invoker_find(error);
    struct stat status;

    return invoker &&
           (invoker_become(invoker) || fail_errno(error, errno, "cannot act as the user of sudo")) &&
           (stat(path, &status) != 0 || status.st_size > MAX_BYTES_UNASKED || claim_and_store(path, error));
}

/* The file may be a user's by now, so root does not read it; and nothing that befalls a child fails the
 * command. */
void command_add_views(const char *path)
{
    pid_t child = fork();
    if (child == 0) {
        GError *error = NULL;

        become_stoppable();
        if (!store_as_invoker(path, &error))
            command_say(NO_VIEWS, error->message);
        _exit(EXIT_SUCCESS);
    }

    int ending = 0;
    if (child < 0)
        command_say(NO_VIEWS, g_strerror(errno));
    else if (waitpid(child, &ending, 0) == child && WIFSIGNALED(ending))
        command_say(NO_VIEWS, WTERMSIG(ending) == SIGALRM ? "they take long" : g_strsignal(WTERMSIG(ending)));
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
    return claim_and_store(files[0] ? files[0] : RECORDING_DEFAULT_PATH, error);
}

int command_views(int argc G_GNUC_UNUSED, char **argv)
{
    g_autoptr(GError) error = NULL;

    return run(argv, &error) ? EXIT_SUCCESS : command_fail(error);
}
