/* A notice that lists names: it gives the first few, and says how many more there are. */
#pragma once

#include "analysis/table/document.h"

/* Starts as {0}. */
struct name_list {
    GString *text;
    size_t count;
};

/* A name that `is_symbol` is demangled. */
void name_list_add(struct name_list *list, const char *name, bool is_symbol);
/* Adds the notice "LEAD: NAME, NAME." unless the list is empty, and frees the list's text. */
void name_list_report(struct name_list *list, struct document *document, const char *kind, const char *lead);
