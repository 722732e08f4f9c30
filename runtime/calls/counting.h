/* The two things that decide what a thread's code does once the runtime returns: whether its gates lead to
 * the twins, and which slot the twins count in. */
#pragma once

#include "state/process.h"
#include "state/thread.h"
#include "system/linkage.h"

/* No gate has this value, so a thread that compares a gate with it always calls the runtime. */
#define NO_GATE UINT64_MAX

/* Sets the thread's control_thread_gates, which hold for as long as the gate stays `gate`. */
void counting_set_gates(const struct runtime_process *process, uint64_t gate, bool counting)
    RUNTIME_PRIVATE(counting_set_gates);
/* Sets the thread's counter base, and the slot's check word to `gate`. With slot 0 the thread stops
 * counting. */
void counting_select_slot(const struct runtime_process *process, struct runtime_thread *thread, uint32_t slot,
                          uint64_t gate) RUNTIME_PRIVATE(counting_select_slot);
