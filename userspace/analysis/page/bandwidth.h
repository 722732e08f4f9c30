/*
 * The page's chart of bytes by region and thread, in equal slices of time. The bytes of each period of the
 * timeline are spread evenly over the slices that it covers.
 */
#pragma once

#include "analysis/page/section.h"

bool page_fill_bandwidth(struct report_page *page, struct document *section, GError **error);
