/* The annotated executables and libraries met in a recording, each opened once however many processes use it.
 */
#pragma once

#include "collect/modules/module_reader.h"
#include "collect/system/proc.h"
#include "layout/control.h"

/* Never changes, and lasts as long as its catalogue, so every thread may read it. */
struct module_file {
    uint32_t number;     /* from 1 up */
    struct image *image; /* only its headers: the rest is for workers to parse */
    struct module_reading *reading;
    int remote_handle; /* the handle of the file of which `image` is a copy (collect/workers/remote_fs.h), or
                        * -1
                        */
    struct debug_files debug;
    bool has_twins;
    bool has_markers;
    bool uses_counter_base;
};

/* Where a process has loaded one. */
struct mapped_module {
    const struct module_file *file;
    uint64_t bias;
};

struct module_files *module_files_new(bool is_for_tracing);
void module_files_free(struct module_files *module_files);
/* Has `call` called before each new file is opened. A program may bring hundreds at once, which takes
 * seconds. */
void module_files_call_before_opening(struct module_files *module_files, void (*call)(void *data),
                                      void *data);

/* The module in the regular file `fd`, which stays the caller's and is a handle if the file is served. `user`
 * has loaded it, or is NULL. DBMBPF_ERROR_LIMIT may hold for that user only. */
const struct module_file *module_files_add(struct module_files *module_files, int fd, const struct proc *user,
                                           GError **error);
/* Every struct module_file, in the order of their numbers. */
GPtrArray *module_files_all(const struct module_files *module_files);

/* NULL if they cannot be read, or not within this time: see module_reading_await(). */
const struct module_facts *module_file_facts(const struct module_file *file, uint64_t patience_ns);

/*
 * Fails if none of these struct module_file, of which some may be NULL, was built for what is requested. One
 * that takes long to read is given the benefit of the doubt.
 */
bool module_files_allow(const GPtrArray *files, const struct control_request *request, GError **error);

/* Fails if the file has been overwritten with another build. `hash` is an image_build_hash(), or 0. */
static inline bool module_file_check_build(const struct module_file *file, uint64_t hash, GError **error)
{
    return module_check_build(file->image, hash, error);
}
