/*
 * The temporary folder through which launched processes reach their collector (layout/control.h). It has a
 * socket for their messages, a socket that hands out the gate's page, one for the translator, and a FIFO for
 * those that dare not use sockets.
 *
 * Anyone may use these, so that a descendant that has dropped its privileges still can. process_tree.c checks
 * who sent each message. No process keeps any of the files open or mapped, so removing or replacing them can
 * only hide a program that starts later.
 */
#pragma once

#include "collect/launch/gate_page.h"

/* Each socket listens at a path, and at an abstract name for processes that cannot see the folder. */
#define LAUNCH_SOCKETS_LISTENERS 2

/* The page must outlast the result. */
struct launch_sockets *launch_sockets_new(const struct gate_page *page, GError **error);
void launch_sockets_free(struct launch_sockets *sockets);

/* The value of LAUNCH_VARIABLE. */
const char *launch_sockets_prefix(const struct launch_sockets *sockets);
/* The LAUNCH_SOCKETS_LISTENERS descriptors on which messages arrive (inbox.h). They do not block. */
const int *launch_sockets_listeners(const struct launch_sockets *sockets);
/* The same for the translator. */
const int *launch_sockets_twins_listeners(const struct launch_sockets *sockets);
/* How many processes have said through the FIFO, since the last call, that a seccomp filter stops them. */
unsigned launch_sockets_take_refusals(struct launch_sockets *sockets);
/* False if a file that some process may need has been removed or replaced. */
bool launch_sockets_is_intact(const struct launch_sockets *sockets);
