/*
 * What the commands call to record running processes or a command.
 *
 * The caller's thread becomes the collector's main thread. It answers the recorded processes, keeps time and
 * takes signals. Processes wait for its answers, so it does nothing slow: other threads write the recording,
 * load the tables of blocks and time the bursts, and workers parse the files (collect/workers/worker.h). It
 * may wait for a file server, within the limits of collect/workers/remote_fs.h.
 */
#pragma once

#include "collect/attach/record_running.h"
#include "collect/launch/record_command.h"
