/* Finds the separate debug file of a stripped executable or library, where gdb would. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/*
 * `fd` is the ELF file, which its process knows as `path`. `root` is that process's root folder: no link or
 * ".." leads out of it. Returns a regular file with the same build ID, for the caller to close, or -1.
 */
int debug_file_open(int fd, int root, const char *path);

/* What a file says about its debug file. Each string is empty if the file does not say. */
struct debug_link {
    char build_id[129]; /* in hexadecimal */
    char name[256];
    bool is_path; /* otherwise `name` must not have a folder */
};

/* The same in steps, for a caller that opens and reads the candidates in its own way. */
struct debug_link debug_link_read(int fd);
/* To the file into which dwz moved what this one, a program or its debug file, has in common with others. */
struct debug_link debug_link_read_shared(int fd);
typedef int debug_opener(int root, const char *path);
typedef struct debug_link debug_link_reader(int fd);
int debug_file_find(const struct debug_link *link, int root, const char *path, debug_opener *open_candidate,
                    debug_link_reader *read_candidate);

/* An O_PATH descriptor, or -1 with errno set. `resolve` has further flags of openat2(). */
int debug_file_look_up(int root, const char *path, uint64_t resolve);
/* Opening a device or a pipe can act or wait, and so can reading some files of /proc, which have no size. */
static inline bool debug_file_is_plain(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_size > 0;
}
