/* dbmbpf exits as the command that it launched did, so that it can stand in front of one in a script. */
#pragma once

#include "collect/record.h"

/*
 * Returns the launched command's exit status, or `status` if the command succeeded or there was none. If the
 * command died of SIGINT, this process does so too.
 */
int recorded_exit_status(const struct record_result *result, int status);
