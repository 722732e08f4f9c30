/* The way down from regions to functions and lines, with the text of those lines and their neighbours. */
#pragma once

#include "analysis/page/section.h"

bool page_fill_code(struct report_page *page, struct document *section, GError **error);
