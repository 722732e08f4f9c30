/*
 * The page that every launched process maps (struct launch_page). It is a sealed memfd: only the collector's
 * own mapping can write to it, and nobody can shrink it.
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
/* What a program of layout 3 must find in LAUNCH_OLD_PAGE_SUFFIX to say that it cannot be recorded. */
struct launch_page gate_page_for_old_programs(void);

void gate_page_set_burst(void *data, uint32_t burst);
void gate_page_renew_heartbeat(void *page);
void gate_page_end_heartbeat(struct gate_page *page);
void gate_page_advance_epoch(struct gate_page *page);
void gate_page_withdraw(struct gate_page *page);
void gate_page_lower(struct gate_page *page);
