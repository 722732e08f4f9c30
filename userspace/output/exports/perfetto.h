/* A timeline for Perfetto: each region's bytes and instructions per second, in each thread. */
#pragma once

#include "output/exports/export_job.h"

bool export_perfetto(struct export_job *job, GError **error);
