/*
 * Where launched processes find their collector (layout/control.h): a page that holds the gate and the
 * request, and sockets. Anyone may use them, so that a descendant that has dropped its privileges still can.
 * The family checks who sent a message. No process keeps any of the files open or mapped, so whatever befalls
 * those can only hide a program that starts later.
 */
#pragma once

#include "collect/launch/gate_page.h"

/* One has a path. The other has an abstract name, for a process that cannot see the folder. */
#define LAUNCH_SOCKETS_LISTENERS 2

struct launch_sockets *launch_sockets_new(const struct gate_page *page, GError **error);
void launch_sockets_free(struct launch_sockets *sockets);

/* The value of LAUNCH_VARIABLE. */
const char *launch_sockets_prefix(const struct launch_sockets *sockets);
/* For messages. LAUNCH_SOCKETS_LISTENERS of them. They do not block. */
const int *launch_sockets_listeners(const struct launch_sockets *sockets);
/* How many processes have said, since the last call, that they dare not use the sockets. */
unsigned launch_sockets_take_refusals(struct launch_sockets *sockets);
/* False if a file that some process may need has been removed or replaced. */
bool launch_sockets_is_intact(const struct launch_sockets *sockets);
