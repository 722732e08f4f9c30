/* Copies the threads' tables of indirect transfers (layout/transfers.h) to the recording. */
#pragma once

#include "collect/snapshot/snapshot_parts.h"

/* What has been written about one process. */
struct transfers *transfers_new(void);
void transfers_free(struct transfers *transfers);
/* For the next file. */
void transfers_restart(struct transfers *transfers);

/* False if the process's turn ended first. */
bool transfers_take(struct transfers *transfers, struct snapshot *snapshot);
