#include "collect/control/mapped_module.h"

uint64_t mapped_module_control(const struct mapped_module *module)
{
    return module->bias + image_module(module->file->image)->control;
}

uint64_t mapped_module_gate(const struct mapped_module *module)
{
    return module->bias + image_module(module->file->image)->gate;
}

/* Each load of a file has just one executable mapping that holds the first byte of code. */
bool mapped_module_locate(struct mapped_module *module, const struct mapping *mapping)
{
    uint64_t address = image_executable_range(module->file->image).start;
    uint64_t offset = 0;

    if (!image_file_offset(module->file->image, address, &offset) ||
        offset - mapping->offset >= mapping->end - mapping->start)
        return false;
    module->bias = mapping->start + (offset - mapping->offset) - address;
    return true;
}

bool mapped_module_is_at(const struct mapped_module *module, const struct mapping *mapping)
{
    struct mapped_module found = {.file = module->file};

    return mapping->executable && mapping->inode && mapped_module_locate(&found, mapping) &&
           found.bias == module->bias;
}
