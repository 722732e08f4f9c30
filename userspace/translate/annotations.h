/*
 * What a translated module's own notes add, if it has any. The gates, the checks and the runtime in such a
 * module are dbmbpf's and not the program's, so they are left out of its counts. All addresses are the
 * file's.
 */
#pragma once

#include "elf/image.h"

typedef struct annotations {
    struct image *image;        /* NULL for a plain module */
    const struct notes *notes;  /* likewise */
    struct address_range twins; /* the section that also holds the runtime */
} Annotations;

/* Notes that cannot be read, such as those of another version, are taken to be absent. */
struct annotations annotations_read(int fd);
void annotations_clear(struct annotations *annotations);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Annotations, annotations_clear)

/* The pass's function at an address, or NULL. */
const struct function *annotations_find_function(const struct annotations *annotations, uint64_t address);

/* Code that starts at some address, and is all the program's or all dbmbpf's. */
struct annotated_stretch {
    uint64_t end;
    bool is_own;
    const struct block *block; /* the pass's, or NULL */
};

struct annotated_stretch annotations_find_stretch(const struct annotations *annotations, uint64_t address);
