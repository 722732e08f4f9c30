#include "translate/annotations.h"

#include "elf/file.h"

struct annotations annotations_read(int fd)
{
    struct annotations annotations = {.image = image_has_notes(fd) ? image_open(fd, "", NULL) : NULL};
    GElf_Shdr header;

    if (!annotations.image)
        return annotations;
    g_auto(ElfFile) file = file_begin(fd);

    annotations.notes = image_notes(annotations.image, NULL);
    if (file_find_section(file.elf, NOTE_TWIN_SECTION, &header))
        annotations.twins = (struct address_range){header.sh_addr, header.sh_addr + header.sh_size};
    return annotations;
}

void annotations_clear(struct annotations *annotations)
{
    image_free(annotations->image);
}

const struct function *annotations_find_function(const struct annotations *annotations, uint64_t address)
{
    return annotations->notes ? notes_find_function(annotations->notes, address) : NULL;
}

struct annotated_stretch annotations_find_stretch(const struct annotations *annotations, uint64_t address)
{
    const struct function *function = annotations_find_function(annotations, address);

    if (!function || !function->block_count)
        return (struct annotated_stretch){UINT64_MAX, range_holds(annotations->twins, address), NULL};
    const struct block *block = &annotations->notes->blocks[function->first_block];
    const struct block *end = block + function->block_count;

    /* Finds the first block that ends after the address. */
    for (const struct block *limit = end; block < limit;) {
        const struct block *middle = block + (limit - block) / 2;

        if (middle->code.end <= address)
            block = middle + 1;
        else
            limit = middle;
    }
    if (block < end && block->code.start <= address)
        return (struct annotated_stretch){block->code.end, false, block};
    return (struct annotated_stretch){block < end ? block->code.start : function->code.end, true, NULL};
}
