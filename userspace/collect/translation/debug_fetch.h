/* Debug files from debuginfod servers, for modules that have none on this machine. */
#pragma once

#include "collect/system/sudo_user.h"

/* Returns a descriptor, or -1. The build ID may be empty. */
int debug_fetch(const char *build_id, const struct sudo_user *sudo_user);
