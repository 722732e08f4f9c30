#include "collect/modules/region_names.h"

#include "layout/region.h"

#define MAX_LISTED 50

GHashTable *region_names_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

bool region_names_add(GHashTable *names, const struct module_file *file, uint64_t patience_ns)
{
    if (!file->has_markers)
        return true;
    bool is_over = module_reading_await(file->reading, MODULE_FACTS, patience_ns);
    const struct module_facts *facts = module_reading_facts(file->reading, NULL);

    for (guint i = 0; facts && i < facts->regions->len; i++)
        g_hash_table_add(names, g_strdup(facts->regions->pdata[i]));
    return is_over;
}

static bool may_exist(GHashTable *names, const char *name)
{
    return g_hash_table_contains(names, name) || g_hash_table_contains(names, REGION_NAMED_AT_RUN_TIME);
}

bool region_names_hold_any(GHashTable *names, char *const *wanted)
{
    for (; *wanted; wanted++) {
        if (may_exist(names, *wanted))
            return true;
    }
    return false;
}

static bool fail_unknown(GHashTable *names, const char *name, GError **error)
{
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_keys(names), (GCompareFunc)g_strcmp0);
    g_autoptr(GString) list = g_string_new(NULL);
    const GList *next = sorted;

    if (!sorted)
        return fail(error, DBMBPF_ERROR_NOT_FOUND,
                    "no region is named '%s': the program has no markers; leave out --region", name);
    for (int listed = 0; next && listed < MAX_LISTED; listed++, next = next->next)
        g_string_append_printf(list, "%s'%s'", listed ? ", " : "", (const char *)next->data);
    return fail(error, DBMBPF_ERROR_NOT_FOUND, "no region is named '%s'; the regions are %s%s", name,
                list->str, next ? " and more, which 'dbmbpf inspect' lists" : "");
}

bool region_names_check(GHashTable *names, char *const *wanted, GError **error)
{
    for (; wanted && *wanted; wanted++) {
        if (!may_exist(names, *wanted))
            return fail_unknown(names, *wanted, error);
    }
    return true;
}
