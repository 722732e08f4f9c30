/* What every export format is given, and where it leaves its result. */
#pragma once

#include "analysis/join/join.h"
#include "analysis/table/document.h"

/*
 * A format makes its whole result in memory. The caller writes that only afterwards, so a failure leaves an
 * earlier file as it was.
 */
struct export_job {
    const struct recording *recording;
    bool without_source;      /* leave out the text of source lines */
    GString *bytes;           /* the result */
    struct document *remarks; /* the caller prints its notices on standard error */
};

/* Copies the title and the notices of a report on `join` to the job's remarks. */
void export_add_notices(struct export_job *job, const struct join *join);
