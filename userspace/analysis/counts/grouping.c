#include "analysis/counts/grouping.h"

static const char *const names[DIMENSION_COUNT] = {
    [BY_REGION] = "region", [BY_THREAD] = "thread", [BY_PROCESS] = "process", [BY_FUNCTION] = "function",
    [BY_BLOCK] = "block",   [BY_LINE] = "line",     [BY_OP] = "op",           [BY_SITE] = "site",
    [BY_HOST] = "host",     [BY_MODULE] = "module", [BY_FILE] = "file",
};

const char *dimension_name(enum dimension dimension)
{
    return names[dimension];
}

static bool allows(const struct grouping *grouping, enum dimension dimension)
{
    if (grouping->of_caches)
        return dimension <= BY_PROCESS || dimension == BY_FUNCTION || dimension == BY_LINE;
    return dimension <= BY_FUNCTION || (dimension == BY_SITE) == grouping->of_transfers;
}

static bool fail_word(const struct grouping *grouping, const char *word, GError **error)
{
    g_autoptr(GString) choices = g_string_new(NULL);

    for (enum dimension dimension = 0; dimension < DIMENSION_COUNT; dimension++) {
        if (allows(grouping, dimension))
            g_string_append_printf(choices, "%s, ", names[dimension]);
    }
    return fail(error, DBMBPF_ERROR_USAGE, "--by takes one or more of %sjoined by commas, not '%s'",
                choices->str, word);
}

static bool parse(const char *list, struct grouping *grouping, GError **error)
{
    g_auto(GStrv) words = g_strsplit(list, ",", -1);

    for (char **word = words; *word; word++) {
        enum dimension dimension = 0;

        while (dimension < DIMENSION_COUNT && !g_str_equal(names[dimension], *word))
            dimension++;
        if (dimension == DIMENSION_COUNT || !allows(grouping, dimension))
            return fail_word(grouping, *word, error);
        if (grouping->by[dimension])
            return fail(error, DBMBPF_ERROR_USAGE, "--by has '%s' twice", *word);
        grouping->by[dimension] = true;
        grouping->order[grouping->count++] = dimension;
    }
    return grouping->count || fail_word(grouping, list, error);
}

bool grouping_parse(const char *list, struct grouping *grouping, GError **error)
{
    *grouping = (struct grouping){0};
    return parse(list, grouping, error);
}

bool grouping_parse_transfers(const char *list, struct grouping *grouping, GError **error)
{
    *grouping = (struct grouping){.of_transfers = true};
    return parse(list, grouping, error);
}

bool grouping_parse_caches(const char *list, struct grouping *grouping, GError **error)
{
    *grouping = (struct grouping){.of_caches = true};
    return parse(list, grouping, error);
}
