/*
 * The uprobes on one process. Closing a link waits for the kernel's grace periods, which may take over
 * 100 ms, so links are closed side by side on other threads.
 */
#pragma once

#include "collect/module_file.h"

#include <sys/types.h>

struct trace_bpf;

struct prober *prober_new(struct trace_bpf *programs);
/* Waits for every link to close. */
void prober_free(struct prober *prober);
/* The links that are still being closed. */
unsigned prober_backlog(const struct prober *prober);

struct probes *probes_new(struct prober *prober, uint32_t process, pid_t pid);
/* Does nothing for a file that has its probes. Attaching the entry probe raises the module's gate. */
bool probes_attach(struct probes *probes, const struct module_file *file, GError **error);
/* These two return at once, and the kernel lowers the gates a little later. */
void probes_detach_entries(struct probes *probes);
void probes_free(struct probes *probes);
