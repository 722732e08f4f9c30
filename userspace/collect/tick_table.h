#pragma once

#include "collect/module_file.h"
#include "maps.h"

/* The sorted struct trace_range that cover the file's executable range, for the tick program to search. */
GArray *tick_table_build(const struct module_file *file, GError **error);
/* What the tick program would have found at this distance from the start of that range. */
struct trace_range tick_table_find(const GArray *ranges, uint32_t offset);
