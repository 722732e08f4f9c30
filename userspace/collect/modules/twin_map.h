/* From addresses in a module's twins to those in its dormant bodies. All are addresses in the file. */
#pragma once

#include "arch/patch.h"
#include "elf/image.h"

/* Each is a count and then that many struct twin_entry, in the order of their starts. */
enum twin_table {
    TWIN_FUNCTIONS, /* their dormant bodies */
    TWIN_SITES,     /* by where their calls of the runtime return to */
    TWIN_RETURNS,
    TWIN_JUMPS,
    TWIN_TABLES
};

struct twin_entry {
    uint64_t start;
    uint32_t size;
    uint32_t is_return; /* of a site */
    uint64_t dormant;
};

/*
 * Takes the tables, a count and that many struct cti_patch, and a string: empty, or why there are no
 * switches. The bytes are not trusted.
 */
struct twin_map *twin_map_decode(GBytes *bytes, const struct image *image, GError **error);
void twin_map_free(struct twin_map *map);

/* Every struct cti_patch, which the map owns. Fails if the file's code is not what its notes say. */
const GArray *twin_map_patches(const struct twin_map *map, GError **error);

/* The dormant instruction of the site whose call of the runtime returns to `caller`, or 0. */
uint64_t twin_map_site(const struct twin_map *map, uint64_t caller, bool *is_return);
/*
 * Where a return, or else a jump, to `address` leads in a dormant body. 0 unless it is in a function that has
 * a note, and at a place that the dormant body has too.
 */
uint64_t twin_map_target(const struct twin_map *map, uint64_t address, bool is_return);
