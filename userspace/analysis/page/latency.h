/* The page's histograms of latency: one for each region, of the executions that finished. */
#pragma once

#include "analysis/page/section.h"

bool page_fill_latency(struct report_page *page, struct document *section, GError **error);
