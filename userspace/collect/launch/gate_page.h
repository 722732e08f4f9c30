/*
 * The one page that holds the gate and the request for all launched processes (struct launch_page). Each
 * module maps it over its own gate, so one store here reaches them all, and needs no privileges.
 *
 * The page is a sealed memfd: only the collector's own mapping can write to it, and nobody can shrink it. The
 * gate must fall even if the collector is killed. So its semaphore is part of a robust futex that one of the
 * collector's threads holds, and the kernel clears it when that thread ends.
 */
#pragma once

#include "base/error.h"
#include "layout/control.h"

#include <stdint.h>

/* The gate is raised from the start. */
struct gate_page *gate_page_new(const struct control_request *request, GError **error);
void gate_page_free(struct gate_page *page);

int gate_page_fd(const struct gate_page *page);
/* The last part of LAUNCH_VARIABLE. */
const char *gate_page_name(const struct gate_page *page);
/* The contents of the file LAUNCH_OLD_PAGE_SUFFIX, which make a program of layout 3 report its version. */
struct launch_page gate_page_for_old_programs(void);

/* For burst_timer_new(). `data` is the page. */
void gate_page_set_burst(void *data, uint32_t burst);
/* Processes wait for their answers only while the heartbeat is kept up. */
void gate_page_renew_heartbeat(void *page);
void gate_page_end_heartbeat(struct gate_page *page);
/* Has every thread call the runtime at its next gate or check. */
void gate_page_advance_epoch(struct gate_page *page);
/* Ends the counting, but processes still wait for answers. */
void gate_page_withdraw(struct gate_page *page);
/* Ends the counting in every process, for good. It may be called again. */
void gate_page_lower(struct gate_page *page);
