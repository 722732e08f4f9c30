/* Addresses in a module as one process has mapped it, and arrays of such modules. */
#pragma once

#include "collect/modules/module_file.h"

/* The addresses of the module's struct control_module and struct control_gate in the process. */
uint64_t mapped_module_control(const struct mapped_module *module);
uint64_t mapped_module_gate(const struct mapped_module *module);

/* Sets the module's bias from a mapping of its file. False unless that mapping holds the start of its code.
 */
bool mapped_module_locate(struct mapped_module *module, const struct mapping *mapping);
/* Whether the mapping lies where the module's code begins. It does not compare the files. */
bool mapped_module_is_at(const struct mapped_module *module, const struct mapping *mapping);

static inline bool mapped_module_equal(const struct mapped_module *a, const struct mapped_module *b)
{
    return a->file == b->file && a->bias == b->bias;
}

static inline GArray *mapped_modules_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct mapped_module));
}

static inline const struct mapped_module *mapped_module_in(const GArray *modules, guint index)
{
    return &g_array_index(modules, struct mapped_module, index);
}
