/* Turns the options of `record` into the request that processes are given (layout/control.h). */
#pragma once

#include "collect/options/record_options.h"

/* Each call gives a new random `session`. The heartbeat and the burst are left at 0. */
struct control_request request_from_options(const struct record_options *options);
