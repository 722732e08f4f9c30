/* Has a worker make what a recording holds of one part of a translated module: see translate/parts.h. */
#pragma once

#include "collect/modules/module_jobs.h"
#include "translate/protocol.h"

struct part_source {
    int file;
    char *path;
    struct debug_files debug;
    struct control_answer segment;
};

/* Only the notes, the code and the lines of the result are set, and `why_no_lines`. An error names the file.
 */
struct module_contents *part_job_run(const struct part_source *source, GBytes *part, GError **error);
