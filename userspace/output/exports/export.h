/* The formats of `dbmbpf report` that take a whole recording, and choose their own rows. */
#pragma once

#include "output/exports/export_job.h"

struct export_format {
    const char *name;
    bool (*make)(struct export_job *job, GError **error);
    bool is_unreadable; /* on a terminal */
};

/* NULL if it is none of them. */
const struct export_format *export_find(const char *name);
/* As in "html, pprof", for g_free(). */
char *export_names(void);
