/*
 * The uprobes, attached once to each file for all processes. A process that forks, or starts the file again,
 * then has its semaphore raised from the start, and one that is not recorded does not notice.
 */
#pragma once

#include "collect/modules/module_file.h"

struct collector_bpf;

struct probes *probes_new(struct collector_bpf *programs);
/* Waits for the links to close, after which the kernel has lowered the semaphores. */
void probes_free(struct probes *probes);

/* Does nothing for a file that has its probes. */
bool probes_attach(struct probes *probes, const struct module_file *file, GError **error);
/* Call at SIGIO. Detaches from the files that someone is about to write to, and returns them. */
GPtrArray *probes_release_for_writers(struct probes *probes);
/* Returns at once. probes_free() waits until they are gone. */
void probes_detach_all(struct probes *probes);
