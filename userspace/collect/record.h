/*
 * Collection: records running processes or a command into a recording.
 *
 * The caller's thread answers the targets, keeps time and takes signals. It does nothing slow: the store,
 * the tables of blocks and the bursts each have a thread, and files are parsed by workers
 * (collect/workers/worker.h). It may wait for a file server, within the limits of
 * collect/workers/remote_fs.c.
 */
#pragma once

#include "collect/attach/attach.h"
#include "collect/launch/launch.h"
