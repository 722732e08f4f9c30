/* A profile in Callgrind's format, which KCachegrind and callgrind_annotate read. */
#pragma once

#include "output/exports/export_job.h"

bool export_callgrind(struct export_job *job, GError **error);
