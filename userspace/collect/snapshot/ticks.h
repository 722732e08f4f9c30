#pragma once

#include "collect/snapshot/snapshot.h"

/* Adds ticks from the BPF map to the recording. `process` and `set` are the recording's numbers. */
void ticks_add(struct ledger *ledger, uint32_t process, uint32_t set, const struct ebpf_count *count);
