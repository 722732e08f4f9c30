/*
 * The annotated executables and libraries that a recording has met. Each is opened once, however many
 * processes use it. Opening reads only the headers; the rest is read in the background (module_reader.h).
 * Only the main thread may add to the list.
 */
#pragma once

#include "collect/modules/module_reader.h"
#include "collect/system/proc.h"
#include "layout/control.h"

/* It never changes, and lasts as long as its struct module_files, so any thread may read it. */
struct module_file {
    uint32_t number;     /* from 1 up, in the order of opening; the recording has numbers of its own */
    struct image *image; /* only its headers: the rest is for workers to parse */
    struct module_reading *reading;
    /*
     * If the file is remote (collect/workers/remote_fs.h), `image` is a copy and this is the original.
     * Otherwise -1.
     */
    int remote_handle;
    struct debug_files debug;
    bool has_twins;
    bool has_markers;
    bool uses_counter_base;
};

/*
 * Where a process has loaded a module. `bias` is added to an address in the file to give that in the process.
 */
struct mapped_module {
    const struct module_file *file;
    uint64_t bias;
};

struct module_files *module_files_new(bool is_for_tracing);
void module_files_free(struct module_files *module_files);
/*
 * Has `call` called before each new file is opened. A program may bring hundreds of modules at once, which
 * takes seconds, and the caller must keep its heartbeat going meanwhile.
 */
void module_files_call_before_opening(struct module_files *module_files, void (*call)(void *data),
                                      void *data);

/*
 * Returns the module in the regular file `fd`, and opens it if it is new. `fd` stays the caller's; for a
 * remote file it is a handle. `user` is the process that has loaded the module, or NULL. The work is charged
 * to that process, so after DBMBPF_ERROR_LIMIT another may still succeed.
 */
const struct module_file *module_files_add(struct module_files *module_files, int fd, const struct proc *user,
                                           GError **error);
/* Every struct module_file, in the order of their numbers. */
GPtrArray *module_files_all(const struct module_files *module_files);

/* Returns NULL if the facts cannot be read, or not within this time: see module_reading_await(). */
const struct module_facts *module_file_facts(const struct module_file *file, uint64_t patience_ns);

/*
 * Fails if none of these struct module_file was built for what is requested. Entries may be NULL. A module
 * that takes long to read is assumed to be suitable.
 */
bool module_files_allow(const GPtrArray *files, const struct control_request *request, GError **error);

/* Fails if the file has been overwritten with another build. `hash` is an image_build_hash(), or 0. */
static inline bool module_file_check_build(const struct module_file *file, uint64_t hash, GError **error)
{
    return module_check_build(file->image, hash, error);
}
