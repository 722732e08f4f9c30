/* A profile in pprof's format: a gzipped protocol buffer, as output/proto/pprof.proto defines it. */
#pragma once

#include "output/exports/export_job.h"

bool export_pprof(struct export_job *job, GError **error);
