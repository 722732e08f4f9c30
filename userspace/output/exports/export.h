/*
 * The formats of `dbmbpf report` that take a whole recording and choose their own rows, unlike those of
 * output/tables, which print any document.
 */
#pragma once

#include "output/exports/export_job.h"

struct export_format {
    const char *name;
    bool (*make)(struct export_job *job, GError **error);
    bool is_unreadable; /* it makes no sense on a terminal */
};

/* Returns NULL if no export format has this name. */
const struct export_format *export_find(const char *name);
/* Returns a new string that lists the names, as in "html, pprof". */
char *export_names(void);
