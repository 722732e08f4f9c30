/* From addresses in a module's twins to those in its dormant bodies. All are addresses in the file. */
#pragma once

#include "collect/module_file.h"

typedef struct twin_map TwinMap;

/* The byte that switches a site on (layout/transfers.h). */
struct switch_byte {
    uint64_t address;
    uint8_t off;
    uint8_t on;
};

struct twin_map *twin_map_new(const struct module_file *file, GError **error);
void twin_map_free(struct twin_map *map);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TwinMap, twin_map_free)

/* Every struct switch_byte. Fails if the file's code is not what its notes say. */
GArray *twin_map_switches(const struct twin_map *map, GError **error);

/* The dormant instruction of the site whose call of the runtime returns to `caller`, or 0. */
uint64_t twin_map_site(const struct twin_map *map, uint64_t caller, bool *is_return);
/*
 * Where a return, or else a jump, to `address` leads in a dormant body. 0 unless it is in a function that has
 * a note, and at a place that the dormant body has too.
 */
uint64_t twin_map_target(struct twin_map *map, uint64_t address, bool is_return);
