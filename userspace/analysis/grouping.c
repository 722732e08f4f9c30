#include "analysis/grouping.h"

static const char *const names[DIMENSION_COUNT + 1] = {
    [BY_REGION] = "region", [BY_THREAD] = "thread", [BY_PROCESS] = "process", [BY_FUNCTION] = "function",
    [BY_BLOCK] = "block",   [BY_LINE] = "line",     [BY_OP] = "op",
};

static bool fail_word(const char *word, GError **error)
{
    g_autofree char *choices = g_strjoinv(", ", (char **)names);

    return fail(error, DBMBPF_ERROR_USAGE, "--by takes one or more of %s, joined by commas, not '%s'",
                choices, word);
}

bool grouping_parse(const char *list, struct grouping *grouping, GError **error)
{
    g_auto(GStrv) words = g_strsplit(list, ",", -1);

    *grouping = (struct grouping){0};
    for (char **word = words; *word; word++) {
        enum dimension dimension = 0;

        while (dimension < DIMENSION_COUNT && !g_str_equal(names[dimension], *word))
            dimension++;
        if (dimension == DIMENSION_COUNT)
            return fail_word(*word, error);
        if (grouping->by[dimension])
            return fail(error, DBMBPF_ERROR_USAGE, "--by has '%s' twice", *word);
        grouping->by[dimension] = true;
        grouping->order[grouping->count++] = dimension;
    }
    return grouping->count || fail_word(list, error);
}
