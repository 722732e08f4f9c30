/* Finds the other annotated modules of the process. Symbols cannot: a library may be loaded privately. */
#include "layout/region.h"
#include "process.h"

#include <link.h>

#define NOTE_ALIGNMENT 4

static const void *target_of(const __s32 *field)
{
    return (const char *)field + *field;
}

struct note_walk {
    const char *notes;
    uint64_t size;
    uint64_t at;
};

/* Returns the description of the next note of this type, or NULL. */
static const void *next_note(struct note_walk *walk, const char *owner, uint32_t type, uint32_t *size)
{
    while (walk->at + sizeof(ElfW(Nhdr)) <= walk->size) {
        const ElfW(Nhdr) *header = (const ElfW(Nhdr) *)(walk->notes + walk->at);
        uint64_t description = round_up(walk->at + sizeof *header + header->n_namesz, NOTE_ALIGNMENT);

        walk->at = round_up(description + header->n_descsz, NOTE_ALIGNMENT);
        if (walk->at > walk->size || header->n_type != type || header->n_namesz == 0)
            continue;
        const char *rest = text_after((const char *)(header + 1), owner);

        if (rest && *rest == '\0') {
            *size = header->n_descsz;
            return walk->notes + description;
        }
    }
    return NULL;
}

static void add_module(struct survey *survey, const struct note_module *note, const char *path,
                       const struct note_walk *walk)
{
    const struct module *module = target_of(&note->control);

    if (module->control.process)
        survey->process = (struct process *)module->control.process;
    if (module == &this_module) {
        this_module.path = path;
        this_module.notes = walk->notes;
        this_module.notes_size = walk->size;
    }
    if (path[0] != '\0')
        survey->library_counters_size +=
            (const char *)target_of(&note->counters_end) - (const char *)target_of(&note->counters_start);
    survey->has_markers |= *(const char *)target_of(&note->has_markers);
    survey->uses_gs |= *(const char *)target_of(&note->uses_gs);
}

static int visit_object(struct dl_phdr_info *object, size_t object_size, void *survey)
{
    (void)object_size;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum;
         segment++) {
        if (segment->p_type != PT_NOTE || segment->p_align != NOTE_ALIGNMENT)
            continue;
        struct note_walk walk = {(const char *)(object->dlpi_addr + segment->p_vaddr), segment->p_memsz, 0};
        uint32_t size = 0;
        const struct note_module *note = next_note(&walk, NOTE_OWNER, NOTE_MODULE, &size);

        if (note && size >= sizeof *note && note->version == LAYOUT_VERSION)
            add_module(survey, note, object->dlpi_name, &walk);
    }
    return 0;
}

void survey_modules(struct survey *survey)
{
    dl_iterate_phdr(visit_object, survey);
}

uint64_t survey_identity(const struct module *module)
{
    struct note_walk walk = {module->notes, module->notes_size, 0};
    uint32_t size = 0;
    const char *build_id = next_note(&walk, "GNU", NT_GNU_BUILD_ID, &size);

    return build_id ? region_hash(build_id, size) : 0;
}
