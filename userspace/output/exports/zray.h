/* The CSV that ZRay writes. docs/zray.md says what each column holds. */
#pragma once

#include "output/exports/export_job.h"

bool export_zray(struct export_job *job, GError **error);
