/*
 * The page's section that leads from regions to functions and lines, with the source text around those lines.
 */
#pragma once

#include "analysis/page/section.h"

bool page_fill_code(struct report_page *page, struct document *section, GError **error);
