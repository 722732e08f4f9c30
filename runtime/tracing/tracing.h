/* The runtime's side of layout/trace.h. */
#pragma once

#include "layout/trace.h"
#include "state/process.h"
#include "state/thread.h"
#include "system/linkage.h"

/* So often in a row, the clock leaves a twin's lanes empty to get it into its third body. */
#define TRACE_ATTEMPTS 64
/* With room to align its chunks. */
#define TRACE_RING_BYTES (2UL * TRACE_CHUNK_BYTES * (TRACE_RING_CHUNKS + 2))

void tracing_note_load(const struct runtime_process *process) RUNTIME_PRIVATE(tracing_note_load);
void tracing_follow(const struct runtime_process *process, struct runtime_thread *thread, bool is_wanted)
    RUNTIME_PRIVATE(tracing_follow);
/* Has a sync come before the next record, if there is to be one. */
void tracing_pause(const struct runtime_process *process, struct runtime_thread *thread)
    RUNTIME_PRIVATE(tracing_pause);
void tracing_set_window(const struct runtime_process *process, struct runtime_thread *thread, bool is_open)
    RUNTIME_PRIVATE(tracing_set_window);
/* Ends a gap if the collector has caught up. */
void tracing_end_gap(const struct runtime_process *process, struct runtime_thread *thread)
    RUNTIME_PRIVATE(tracing_end_gap);
/* Behind SYMBOL_TRACE. */
bool tracing_sync(uintptr_t place, uint64_t descriptions, const uint64_t *registers)
    RUNTIME_PRIVATE(tracing_sync);
