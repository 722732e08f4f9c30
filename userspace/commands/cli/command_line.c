#include "commands/cli/command_line.h"

#include "base/suggestion.h"
#include "recording/records.h"

#include <string.h>

/* Adds "did you mean" to GLib's error for an unknown option, which ends with the option as it was typed. */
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

char *command_parse_recording(const struct command_syntax *syntax, char **argv, GError **error)
{
    g_auto(GStrv) files = command_parse(syntax, argv, error);

    if (!files)
        return NULL;
    if (g_strv_length(files) > 1) {
        fail(error, DBMBPF_ERROR_USAGE, "%s takes one recording, but '%s' is a second", argv[0], files[1]);
        return NULL;
    }
    return g_strdup(files[0] ? files[0] : RECORDING_DEFAULT_PATH);
}
