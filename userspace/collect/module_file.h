/* The annotated executables and libraries met in a recording, each opened once however many processes use it.
 */
#pragma once

#include "elf/image.h"

/* Never changes, and lasts as long as its catalogue, so every thread may read it. */
struct module_file {
    uint32_t number; /* from 1 up */
    struct image *image;
    bool has_markers;
    bool uses_gs;
};

/* Where a process has loaded one. */
struct placement {
    const struct module_file *file;
    uint64_t bias;
};

struct catalogue *catalogue_new(void);
void catalogue_free(struct catalogue *catalogue);

/* The module in the regular file `fd`, which stays the caller's. */
const struct module_file *catalogue_add(struct catalogue *catalogue, int fd, GError **error);
/* Every struct module_file, in the order of their numbers. */
GPtrArray *catalogue_files(const struct catalogue *catalogue);

/* A private image, for the calls that read notes: they keep what they parse until the image is freed. */
struct image *module_file_open(const struct module_file *file, GError **error);
