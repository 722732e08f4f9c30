/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What process_watch.bpf.c offers to the programs in counting.bpf.c. */
#pragma once

#include "kernel.h"
#include "maps.h"

/* It does nothing unless the running task is in the recording's scope. */
__hidden int report_event_of_current_task(enum process_event_kind kind);
