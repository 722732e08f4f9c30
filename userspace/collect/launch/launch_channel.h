/*
 * Where launched processes find their collector (layout/control.h): a page that holds the gate and the
 * request, and sockets. Anyone may use them, so that a descendant that has dropped its privileges still can.
 * The family checks who sent a message. No process keeps any of the files open or mapped, so whatever befalls
 * those can only hide a program that starts later.
 */
#pragma once

#include "collect/launch/gate_page.h"

/* One has a path. The other has an abstract name, for a process that cannot see the folder. */
#define LAUNCH_CHANNEL_LISTENERS 2

struct launch_channel *launch_channel_new(const struct control_request *request, GError **error);
void launch_channel_free(struct launch_channel *launch_channel);

/* The value of LAUNCH_VARIABLE. */
const char *launch_channel_prefix(const struct launch_channel *launch_channel);
/* For messages. LAUNCH_CHANNEL_LISTENERS of them. They do not block. */
const int *launch_channel_listeners(const struct launch_channel *launch_channel);
/* How many processes have said, since the last call, that they dare not use the sockets. */
unsigned launch_channel_take_refusals(struct launch_channel *launch_channel);
/* False if a file that some process may need has been removed or replaced. */
bool launch_channel_is_intact(const struct launch_channel *launch_channel);

/* For the pacer. */
void launch_channel_switch_burst(void *data, uint32_t burst);
/* Until then, by the time stamp counter, processes wait for their messages to be acknowledged. */
void launch_channel_renew_heartbeat(struct launch_channel *launch_channel, uint64_t until);
/* Ends the counting, but processes still wait for answers. */
void launch_channel_withdraw(struct launch_channel *launch_channel);
/* Ends the counting in every process. */
void launch_channel_lower_gate(struct launch_channel *launch_channel);
/* Has every thread call the runtime at its next gate or check. */
void launch_channel_alert_threads(struct launch_channel *launch_channel);
