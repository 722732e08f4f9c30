/* Finds the separate debug file of a stripped executable or library, where gdb would. */
#pragma once

/*
 * `fd` is the ELF file, which its process knows as `path`. `root` is that process's root folder: no link or
 * ".." leads out of it. Returns a regular file with the same build ID, for the caller to close, or -1.
 */
int debug_file_open(int fd, int root, const char *path);
