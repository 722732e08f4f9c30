/* Finds the block, or else the file and function, of ticks that the kernel could give only an address. */
#pragma once

#include "collect/code_map.h"
#include "collect/tracer.h"

struct resolver *resolver_new(void);
void resolver_free(struct resolver *resolver);

/* `module_count`: those that are in the recording so far. The strings that `count` gets last as long as the
 * resolver. False if it knows no mapping there, or if the module is past `module_count`. */
bool resolver_resolve(struct resolver *resolver, uint32_t module_count, struct code_map *map,
                      struct trace_count *count);
