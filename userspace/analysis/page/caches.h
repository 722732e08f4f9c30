/* The page's section on caches: a simulation of the default machine of `dbmbpf cachesim`. */
#pragma once

#include "analysis/page/section.h"

bool page_fill_caches(struct report_page *page, struct document *section, GError **error);
