/* The HTML report: one file that holds the data, the styles and the scripts. docs/html.md describes it. */
#pragma once

#include "output/exports/export_job.h"

bool export_html(struct export_job *job, GError **error);
