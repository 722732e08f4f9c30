/*
 * Finds the descendants of a launched command without privileges, after it has ended and they have passed to
 * init. Making the collector their subreaper would be simpler, but they would then see it as their parent. So
 * they are known by LAUNCH_VARIABLE, without which they could not be recorded anyway.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* `prefix` is the variable's value. Looks at every process, and leaves one that it found in `example`. */
unsigned descendant_scan_count(const char *prefix, pid_t *example);
bool descendant_scan_includes(const char *prefix, pid_t pid);
