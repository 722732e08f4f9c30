/* The annotated executables and libraries met in a recording, each opened once however many processes use it.
 */
#pragma once

#include "collect/proc.h"
#include "elf/image.h"
#include "layout/control.h"

/* Never changes, and lasts as long as its catalogue, so every thread may read it. */
struct module_file {
    uint32_t number; /* from 1 up */
    struct image *image;
    int served;   /* the handle of the file of which `image` is a copy (collect/served.h), or -1 */
    int debug_fd; /* of a separate debug file, or -1 */
    bool has_twins;
    bool is_notes_only;  /* built with --dbmbpf=notes */
    bool has_third_body; /* known only to a catalogue for tracing */
    bool has_markers;
    bool uses_gs;
};

/* Where a process has loaded one. */
struct placement {
    const struct module_file *file;
    uint64_t bias;
};

struct catalogue *catalogue_new(bool is_for_tracing);
void catalogue_free(struct catalogue *catalogue);

/* The module in the regular file `fd`, which stays the caller's and is a handle if the file is served. `user`
 * has loaded it, or is NULL. */
const struct module_file *catalogue_add(struct catalogue *catalogue, int fd, const struct proc *user,
                                        GError **error);
/* Every struct module_file, in the order of their numbers. */
GPtrArray *catalogue_files(const struct catalogue *catalogue);

/* The separate debug file of any ELF file, as `user` or else the collector would find it, or -1. */
int module_file_find_debug(int fd, const char *name, const struct proc *user);

static inline bool function_has_third_body(const struct function *function)
{
    return function->third_body.end > function->third_body.start;
}

/* Fails if none of these struct module_file, of which some may be NULL, was built for what is requested. */
bool module_files_allow(const GPtrArray *files, const struct control_request *request, GError **error);

/* Both fail if the file has been overwritten with another build. `hash` is an image_build_hash(), or 0. */
bool module_file_check_build(const struct module_file *file, uint64_t hash, GError **error);
bool module_file_is_unchanged(const struct module_file *file, GError **error);

/* A private image, for the calls that read notes: they keep what they parse until the image is freed. */
struct image *module_file_open(const struct module_file *file, GError **error);
