#include "commands/counting/modules_option.h"

#include "collect/launch/translation_check.h"
#include "commands/cli/messages.h"

/* The option that keeps a recording to annotated modules, or NULL. */
static const char *needs_annotations(const struct record_options *options)
{
    return options->scope != SCOPE_COMMAND ? "an attach"
           : options->mode == MODE_SAMPLED ? "--mode sampled"
           : options->keeps_targets        ? "--cti"
           : options->sink                 ? "cachesim"
           : options->traces               ? "--trace"
                                           : NULL;
}

bool modules_option_read(const char *typed, const char *program, struct record_options *options,
                         GError **error)
{
    const char *option = needs_annotations(options);
    g_autoptr(GError) obstacle = NULL;

    if (g_strcmp0(typed, "annotated") == 0)
        return true;
    if (typed && !g_str_equal(typed, "all"))
        return fail(error, DBMBPF_ERROR_USAGE, "--modules takes 'all' or 'annotated', not '%s'", typed);
    if (option)
        return !typed || fail(error, DBMBPF_ERROR_USAGE,
                              "%s counts only annotated modules; leave out --modules all", option);
    /* Only annotated code has a clock that cuts even intervals. Translated code's are cut by time. */
    if (options->interval && !typed)
        return true;
    options->translates = translation_check(program, &obstacle);
    if (obstacle && typed)
        return fail(error, obstacle->code,
                    "cannot count all modules of %s: %s; --modules annotated counts what dbmbpf-cc built",
                    program, obstacle->message);
    if (obstacle)
        command_say("cannot count all modules of %s: %s; counting only those built with dbmbpf-cc, as "
                    "--modules annotated does",
                    program, obstacle->message);
    return true;
}

void modules_option_explain(const char *typed, const struct record_options *options, GError **error)
{
    const char *option = needs_annotations(options);

    if (!g_error_matches(*error, DBMBPF_ERROR, DBMBPF_ERROR_NO_NOTES) ||
        (!option && !typed && !options->interval))
        return;
    g_autoptr(GError) cause = g_steal_pointer(error);

    if (!option && !typed) {
        fail(error, cause->code, "%s. With --modules all, --interval needs no dbmbpf-cc build",
             cause->message);
        return;
    }
    fail(error, cause->code,
         "%s. Note that %s needs a dbmbpf-cc build, while a plain 'dbmbpf record -- COMMAND' does not",
         cause->message, option ? option : "--modules annotated");
}
