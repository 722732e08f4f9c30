/* What every export format is given, and where it leaves its result. */
#pragma once

#include "analysis/join/join.h"
#include "analysis/table/document.h"

/* Nothing is written until all of it is made, so a failure leaves an earlier file as it was. */
struct export_job {
    const struct recording *recording;
    bool without_source;
    GString *bytes;
    struct document *remarks; /* its notices go to standard error */
};

/* Copies the title and the notices of a report on `join` to the job's remarks. */
void export_add_notices(struct export_job *job, const struct join *join);
