#include "base/progress.h"
#include "base/suggestion.h"
#include "base/text.h"
#include "commands/commands.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* GLib's message ends with the option as it was typed. */
static void suggest_option(const struct command_syntax *syntax, GError *error)
{
    const char *dashes = strstr(error->message, " --");
    g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(0, NULL, TRUE);

    if (!g_error_matches(error, G_OPTION_ERROR, G_OPTION_ERROR_UNKNOWN_OPTION) || !dashes)
        return;
    g_ptr_array_add(names, "help");
    for (const GOptionEntry *option = syntax->options; option && option->long_name; option++)
        g_ptr_array_add(names, (char *)option->long_name);

    g_autofree char *typed = g_strndup(dashes + 3, strcspn(dashes + 3, "="));
    const char *meant = suggestion_for(typed, (const char *const *)names->pdata);
    if (meant) {
        g_autofree char *message = error->message;

        error->message = g_strdup_printf("%s; did you mean --%s?", message, meant);
    }
}

GStrv command_parse(const struct command_syntax *syntax, char **argv, GError **error)
{
    g_autoptr(GOptionContext) context = g_option_context_new(syntax->arguments);
    g_autofree char *name = g_strconcat("dbmbpf ", argv[0], NULL);
    g_auto(GStrv) words = g_strdupv(argv);

    g_set_prgname(name);
    g_option_context_set_summary(context, syntax->summary);
    g_option_context_set_description(context, syntax->examples);
    g_option_context_set_strict_posix(context, syntax->takes_command);
    if (syntax->options)
        g_option_context_add_main_entries(context, syntax->options, NULL);
    if (!g_option_context_parse_strv(context, &words, error)) {
        suggest_option(syntax, *error);
        return NULL;
    }
    return g_strdupv(words + (g_strcmp0(words[1], "--") == 0 ? 2 : 1));
}

static bool reader_has_gone(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};

    return poll(&output, 1, 0) == 1 && (output.revents & (POLLERR | POLLHUP));
}

bool command_flush(GError **error)
{
    /* The cause of an earlier failure is no longer known. */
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
    fprintf(stderr, "dbmbpf: %s\n", printable);
}
