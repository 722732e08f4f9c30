#include "link_plan.h"

#include <string.h>

#define OUTPUT_OPTION "--output="
#define THINLTO_CACHE_OPTION "--thinlto-cache-dir="

/* Saves most compilations from running clang twice. */
static bool surely_stops_before_link(char *const *arguments)
{
    static const char *const stops[] = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", NULL};

    for (char *const *argument = arguments; *argument; argument++) {
        /* After -Xlinker, -Xassembler and the like, the option is meant for another program. */
        if (g_strv_contains(stops, *argument) &&
            (argument == arguments || !g_str_has_prefix(argument[-1], "-X")))
            return true;
    }
    return false;
}

static bool has_libc(char **words)
{
    bool names_library = false, names_start_file = false;

    for (char **word = words; *word; word++) {
        g_autofree char *name = g_path_get_basename(*word);

        names_library |=
            g_str_equal(name, "-lc") || g_str_has_prefix(name, "libc.") || g_str_has_prefix(name, "-l:libc.");
        names_start_file |= g_str_has_suffix(name, "crt1.o") || g_str_equal(name, "crti.o");
    }
    return names_library && (names_start_file || !g_strv_contains((const char *const *)words, "-static"));
}

/*
 * A job is one command that clang would run. NULL unless it is a link, which is known by an option that clang
 * gives every linker.
 */
static LinkPlan *parse_job(const char *line)
{
    g_auto(GStrv) words = NULL;

    if (!g_shell_parse_argv(line, NULL, &words, NULL) ||
        !g_strv_contains((const char *const *)words, "--eh-frame-hdr"))
        return NULL;
    static const char *const shared[] = {"-shared", "--shared", "-Bshareable", NULL};
    static const char *const relocatable[] = {"-r", "--relocatable", "-relocatable", "-i", "-Ur", NULL};
    LinkPlan *link = g_new0(LinkPlan, 1);
    g_autofree char *linker = g_path_get_basename(words[0]);

    link->has_libc = has_libc(words);
    link->by_lld = strstr(linker, "lld") != NULL;
    for (char **word = words + 1; *word; word++) {
        if ((g_str_equal(*word, "-o") || g_str_equal(*word, "--output")) && word[1]) {
            g_free(link->output);
            link->output = g_strdup(*++word);
        } else if (g_str_has_prefix(*word, OUTPUT_OPTION)) {
            g_free(link->output);
            link->output = g_strdup(*word + strlen(OUTPUT_OPTION));
        } else if (g_str_has_prefix(*word, THINLTO_CACHE_OPTION)) {
            g_free(link->thinlto_cache);
            link->thinlto_cache = g_strdup(*word + strlen(THINLTO_CACHE_OPTION));
        }
        link->shared |= g_strv_contains(shared, *word);
        link->relocatable |= g_strv_contains(relocatable, *word);
        link->by_lto_plugin |= g_str_has_suffix(*word, "LLVMgold.so");
    }
    return link;
}

LinkPlan *link_plan_new(char *const *arguments)
{
    if (surely_stops_before_link(arguments))
        return NULL;
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

    g_strv_builder_add_many(builder, DRIVER_COMPILER, "-###", NULL);
    g_strv_builder_addv(builder, (const char **)arguments);
    g_auto(GStrv) command = g_strv_builder_end(builder);
    g_autofree char *jobs = NULL;

    /* The real run reports whatever is wrong with the command. */
    if (!g_spawn_sync(NULL, command, NULL,
                      G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_LEAVE_DESCRIPTORS_OPEN, NULL,
                      NULL, NULL, &jobs, NULL, NULL))
        return NULL;
    /* Each job starts a line with a space and a quote, and its arguments may hold newlines. */
    const char *last_job = g_strrstr(jobs, "\n \"");

    return last_job ? parse_job(last_job + 1) : NULL;
}

void link_plan_free(LinkPlan *link)
{
    g_free(link->output);
    g_free(link->thinlto_cache);
    g_free(link);
}
