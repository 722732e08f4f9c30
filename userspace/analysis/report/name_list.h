/* What the files that make a report's notices share. */
#pragma once

#include "analysis/table/document.h"

/* Names for one notice, of which it gives the first few. Starts as {0}. */
struct name_list {
    GString *text;
    size_t count;
};

void name_list_add(struct name_list *list, const char *name, bool is_symbol);
/* Says nothing of an empty list. Frees the list. */
void name_list_report(struct name_list *list, struct document *document, const char *kind, const char *lead);
