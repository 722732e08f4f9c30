/* The formats of `dbmbpf report` that take a whole recording, and choose their own rows. */
#pragma once

#include "analysis/report/report.h"

/* Nothing is written until all of it is made, so a failure leaves an earlier file as it was. */
struct export_job {
    const struct recording *recording;
    bool without_source;
    GString *bytes;
    struct document *remarks; /* its notices go to standard error */
};

struct export_format {
    const char *name;
    bool (*make)(struct export_job *job, GError **error);
    bool is_unreadable; /* on a terminal */
};

/* NULL if it is none of them. */
const struct export_format *export_find(const char *name);
/* As in "html, pprof", for g_free(). */
char *export_names(void);

/* Joins the recording by a list as --by takes it. */
struct join *export_join(const struct export_job *job, const char *by, GError **error);
/* Adds a report's title and notices to the remarks. */
void export_add_notices(struct export_job *job, const struct join *join);

bool export_html(struct export_job *job, GError **error);
bool export_callgrind(struct export_job *job, GError **error);
bool export_perfetto(struct export_job *job, GError **error);
bool export_pprof(struct export_job *job, GError **error);
bool export_zray(struct export_job *job, GError **error);
