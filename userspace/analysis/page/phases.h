/* The page's section on phases: what `dbmbpf simpoint` finds, and when each phase ran. */
#pragma once

#include "analysis/page/section.h"

bool page_fill_phases(struct report_page *page, struct document *section, GError **error);
