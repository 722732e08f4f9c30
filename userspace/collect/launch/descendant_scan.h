/*
 * Finds the descendants of a launched command without privileges, by searching /proc.
 *
 * Once the command has ended, its descendants are children of init. Making the collector their subreaper
 * would keep them together, but they would then see it as their parent. So they are recognised by
 * LAUNCH_VARIABLE in their environment, without which they could not be recorded anyway.
 * Translated ones lack that. They have the gate's page mapped, even before a forked one has announced itself.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* `prefix` is the variable's value. Looks at every process, and puts one descendant's PID in `example`. */
unsigned descendant_scan_count(const char *prefix, pid_t *example);
bool descendant_scan_includes(const char *prefix, pid_t pid);
