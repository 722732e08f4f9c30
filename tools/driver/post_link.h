/*
 * Edits a newly linked executable or library, to add what only the link can tell:
 *
 * - calls in twins go straight to their callees' twins (twin_calls.h);
 * - the instruction clock learns the sizes that the compiler did not know (clock_charges.h);
 * - the functions that ifunc resolvers call are flagged in their notes (resolver_callees.h);
 * - a static executable gets its entry point in the runtime (static_start.h);
 * - the anchor gets the hashes that tell this build from all others (struct module_anchor).
 */
#pragma once

#include "base/error.h"

/*
 * `path` must be a regular file. One that has no notes, or that has been edited already, is left as it is.
 * `has_functions` is set to whether the file has any function that the pass compiled.
 */
bool post_link_edit(const char *path, bool *has_functions, GError **error);
