/* The page's sections that are excerpts of what `dbmbpf report` and `dbmbpf cti` print. */
#pragma once

#include "analysis/page/section.h"

bool page_fill_overview(struct report_page *page, struct document *section, GError **error);
bool page_fill_mix(struct report_page *page, struct document *section, GError **error);
bool page_fill_transfers(struct report_page *page, struct document *section, GError **error);
bool page_fill_uncounted(struct report_page *page, struct document *section, GError **error);
