/*
 * Keeps track of where a process has which code.
 *
 * Ticks and the targets of --cti arrive as bare addresses, which the store resolves up to a second later. By
 * then the library may be unloaded or the process gone. So each executable mapping goes into the process's
 * code map (collect/modules/code_map.h) as soon as it is seen, and its file is kept open.
 */
#pragma once

#include "collect/session/session_state.h"

/* Adds one new mapping. `handle` is a descriptor of its file, O_PATH or not, or -1. */
void process_code_add(struct session *session, struct recorded_process *recorded,
                      const struct mapping *mapping, int handle);
/* Adds the executable ones among these struct mapping. It does nothing without ticks or --cti. */
void process_code_add_all(struct session *session, struct recorded_process *recorded, const GArray *mappings);
/* With --cti, notes which modules have been unloaded since the last call. Call before adding the mappings. */
void process_code_note_loaded(struct session *session, struct recorded_process *recorded,
                              const GArray *modules);
/* Tells the BPF programs where the modules lie, unless they know. The array must not change afterwards. */
void process_code_tell_ebpf(struct session *session, struct recorded_process *recorded, GArray *modules);
