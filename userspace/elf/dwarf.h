/* Reads a module's source lines from its DWARF, into the form of elf/lines.h. */
#pragma once

#include "elf/notes.h"

/*
 * Gives the lines of the functions that have notes. `fd` is the module or its debug file. `shared_fd` is the
 * file that dwz split off from it (see elf/debug_file.h), or -1. No other file is opened. The result is empty
 * if there is no usable DWARF, or more than 4 GiB.
 */
GBytes *lines_read(int fd, int shared_fd, const struct notes *notes);
