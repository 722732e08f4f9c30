/* Finds the separate debug file of any ELF file where a process that uses it would. That process may have
 * ended. */
#pragma once

#include "collect/system/proc.h"

/* An O_PATH descriptor of the root folder of `user`, which may be NULL, or -1. */
int debug_search_open_root(const struct proc *user);
/* The file that we know as `name`, as it is known under `root`. Points into `name`. */
const char *debug_search_inner_name(int root, const char *name);
/* With a `root` of -1, the search is where the collector would look. Returns a descriptor, or -1. */
int debug_search(int fd, int root, const char *inner_name);
/* The same for the file that dwz split off `fd`, which is the module or its debug file. */
int debug_search_shared(int fd, int root, const char *inner_name);
