/*
 * The uprobes on each module's entry and exit probes. They feed the BPF programs, and in an attach their
 * semaphore is what raises the module's gate (layout/control.h).
 *
 * They are attached once to each file, for all processes. So a process that forks, or starts the file again,
 * has its semaphore raised from its first instruction. A process that is not recorded gets no new epoch, and
 * does not notice.
 */
#pragma once

#include "collect/modules/module_file.h"

struct collector_bpf;

struct probes *probes_new(struct collector_bpf *programs);
/* Waits for the links to close, after which the kernel has lowered the semaphores. */
void probes_free(struct probes *probes);

/* It does nothing for a file that has its probes already. */
bool probes_attach(struct probes *probes, const struct module_file *file, GError **error);
/* Call at SIGIO. Detaches from the files that someone is about to write to, and returns their module_file. */
GPtrArray *probes_release_for_writers(struct probes *probes);
/* Returns at once. probes_free() waits until the probes are gone. */
void probes_detach_all(struct probes *probes);
