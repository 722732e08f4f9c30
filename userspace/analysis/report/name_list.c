#include "analysis/report/name_list.h"

#include "analysis/names/demangle.h"

#define MAX_NAMES_LISTED 8

void name_list_add(struct name_list *list, const char *name, bool is_symbol)
{
    if (list->count++ >= MAX_NAMES_LISTED)
        return;
    list->text = list->text ? g_string_append(list->text, ", ") : g_string_new(NULL);
    if (is_symbol)
        demangle_append(list->text, name);
    else
        g_string_append(list->text, name);
}

void name_list_report(struct name_list *list, struct document *document, const char *kind, const char *lead)
{
    if (!list->text)
        return;
    if (list->count > MAX_NAMES_LISTED)
        g_string_append_printf(list->text, " and %zu more", list->count - MAX_NAMES_LISTED);
    document_add_notice(document, kind, "%s: %s.", lead, list->text->str);
    g_string_free(list->text, TRUE);
}
