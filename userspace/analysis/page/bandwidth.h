/* Bytes by region and thread in equal slices of time. A stretch's bytes are spread evenly over its slices. */
#pragma once

#include "analysis/page/section.h"

bool page_fill_bandwidth(struct report_page *page, struct document *section, GError **error);
