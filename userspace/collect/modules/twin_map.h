/*
 * Translates addresses in a module's twins into addresses in its dormant bodies, for `record --cti`.
 *
 * The runtime sees sites and targets in the twins, since that is where a counting thread runs. A user knows
 * only the dormant code. A worker finds the places that correspond (twin_search.h), and the collector looks
 * them up here. The map also lists the bytes to patch. All addresses are those in the file.
 */
#pragma once

#include "arch/patch.h"
#include "elf/image.h"

/* Each table is an array of struct twin_stretch, ordered by `start`. */
enum twin_map_table {
    TWIN_MAP_FUNCTIONS, /* the dormant body of each function that has a note */
    TWIN_MAP_SITES,     /* for each site, the address that its call of the runtime returns to */
    TWIN_MAP_RETURNS,   /* the address after each of the program's own calls in a twin */
    TWIN_MAP_JUMPS,     /* the places in a twin that a jump can go to */
    TWIN_MAP_TABLES
};

/* Each of the `size` addresses from `start` on stands for the address `dormant`. */
struct twin_stretch {
    uint64_t start;
    uint32_t size;
    uint32_t is_return; /* in TWIN_MAP_SITES: the site is a return */
    uint64_t dormant;
};

/*
 * Takes what twin_search() wrote, which is not trusted. That is each table and then the array of struct
 * cti_patch, each as a count and its elements, and last a string. The string is empty, or says why the
 * patches must not be used.
 */
struct twin_map *twin_map_decode(GBytes *bytes, const struct image *image, GError **error);
void twin_map_free(struct twin_map *map);

/* Every struct cti_patch, which the map owns. Fails if the file's code is not what its notes say. */
const GArray *twin_map_patches(const struct twin_map *map, GError **error);

/* The dormant instruction of the site whose call of the runtime returns to `caller`, or 0. */
uint64_t twin_map_site(const struct twin_map *map, uint64_t caller, bool *is_return);
/*
 * The dormant address that stands for the target of a return, or else of a jump or call. 0 unless the target
 * is in a function that has a note, and at a place that the dormant body has too.
 */
uint64_t twin_map_target(const struct twin_map *map, uint64_t address, bool is_return);
