#pragma once

#include <glib.h>
#include <stdbool.h>

/* Makes a static executable start in the runtime (layout/static_start.h). Leaves any other file as it is. */
bool static_start_install(int file, const char *path, GError **error);
