/*
 * Finds the separate debug file of an ELF file. It searches under the root folder of a process that uses the
 * file, which may be in a container, and then in the collector's own system folders. The process may have
 * ended by then, so its root is opened beforehand.
 */
#pragma once

#include "collect/system/proc.h"

/* Returns an O_PATH descriptor of the process's root folder, or -1. `user` may be NULL. */
int debug_search_open_root(const struct proc *user);
/* Turns the collector's path for a file into its path under `root`. The result points into `name`. */
const char *debug_search_inner_name(int root, const char *name);
/* Returns a descriptor of the debug file of `fd`, or -1. A `root` of -1 stands for the collector's own. */
int debug_search(int fd, int root, const char *inner_name);
/* The same for the file of shared DWARF that dwz split off `fd`, which is a module or its debug file. */
int debug_search_shared(int fd, int root, const char *inner_name);
