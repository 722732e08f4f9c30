#include "commands/cli/messages.h"

#include "base/progress.h"
#include "base/text.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool reader_has_gone(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};

    return poll(&output, 1, 0) == 1 && (output.revents & (POLLERR | POLLHUP));
}

bool command_flush(GError **error)
{
    /* If an earlier write failed, its errno is no longer known. */
    int failure = fflush(stdout) != 0 ? errno : ferror(stdout) ? EIO : 0;

    return !failure || reader_has_gone() || fail_errno(error, failure, "cannot write to standard output");
}

int command_fail(const GError *error)
{
    command_say("%s", error->message);
    if (error->domain != G_OPTION_ERROR && !g_error_matches(error, DBMBPF_ERROR, DBMBPF_ERROR_USAGE))
        return EXIT_FAILURE;
    command_say("see '%s --help'", g_get_prgname());
    return EXIT_USAGE;
}

void command_say(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *printable = text_printable(message);
    status_line_erase();
    fprintf(stderr, MESSAGE_PREFIX "%s\n", printable);
}
