/* Finds the separate debug file of a stripped executable or library, in the places where gdb would look. */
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

/* The link from a file to its debug file. */
struct debug_link debug_link_read(int fd);
/* The link from a program or its debug file to the DWARF that the dwz tool moved into a shared file. */
struct debug_link debug_link_read_shared(int fd);

/* Returns a descriptor, or -1. */
typedef int debug_opener(int root, const char *path);
typedef struct debug_link debug_link_reader(int fd);
/* As debug_file_open(), for the collector, which has workers open and parse each candidate. */
int debug_file_find(const struct debug_link *link, int root, const char *path, debug_opener *open_candidate,
                    debug_link_reader *read_candidate);

/*
 * Resolves `path` inside `root`. Returns an O_PATH descriptor, or -1 with errno set. `resolve` has further
 * flags of openat2().
 */
int debug_file_look_up(int root, const char *path, uint64_t resolve);
/*
 * Whether a file is safe to open. Opening a device or a pipe can have effects or wait, and so can reading
 * some files of /proc, whose size is 0.
 */
static inline bool debug_file_is_plain(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_size > 0;
}
