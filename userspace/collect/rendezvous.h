/*
 * Where launched processes find their collector (layout/control.h): a page that holds the gate and the
 * request, and sockets. Anyone may use them, so that a descendant that has dropped its privileges still can.
 * The family checks who sent a message. No process keeps any of the files open or mapped, so whatever befalls
 * those can only hide a program that starts later.
 */
#pragma once

#include "collect/gate_page.h"

/* One has a path. The other has an abstract name, for a process that cannot see the folder. */
#define RENDEZVOUS_LISTENERS 2

struct rendezvous *rendezvous_new(const struct control_request *request, GError **error);
void rendezvous_free(struct rendezvous *rendezvous);

/* The value of LAUNCH_VARIABLE. */
const char *rendezvous_prefix(const struct rendezvous *rendezvous);
/* For messages. RENDEZVOUS_LISTENERS of them. They do not block. */
const int *rendezvous_listeners(const struct rendezvous *rendezvous);
/* How many processes have said, since the last call, that they dare not use the sockets. */
unsigned rendezvous_take_refusals(struct rendezvous *rendezvous);
/* False if a file that some process may need has been removed or replaced. */
bool rendezvous_is_intact(const struct rendezvous *rendezvous);

/* For the pacer. */
void rendezvous_switch_burst(void *data, uint32_t burst);
/* Until then, by the time stamp counter, processes wait for their messages to be acknowledged. */
void rendezvous_stay_present(struct rendezvous *rendezvous, uint64_t until);
/* Ends the counting, but processes still wait for answers. */
void rendezvous_withdraw(struct rendezvous *rendezvous);
/* Ends the counting in every process. */
void rendezvous_lower_gate(struct rendezvous *rendezvous);
/* Has every thread call the runtime at its next gate or check. */
void rendezvous_alert_threads(struct rendezvous *rendezvous);
