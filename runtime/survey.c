/* Finds the other annotated modules of the process. Symbols cannot: a library may be loaded privately. */
#include "runtime.h"

#include <link.h>

#define NOTE_ALIGNMENT 4

static const void *target_of(const __s32 *field)
{
    return (const char *)field + *field;
}

static bool is_module_note(const ElfW(Nhdr) * header)
{
    const char *owner = (const char *)(header + 1);

    if (header->n_type != NOTE_MODULE || header->n_namesz != sizeof NOTE_OWNER ||
        header->n_descsz < sizeof(struct note_module))
        return false;
    for (size_t i = 0; i < sizeof NOTE_OWNER; i++) {
        if (owner[i] != NOTE_OWNER[i])
            return false;
    }
    return true;
}

static void add_module(struct survey *survey, const struct note_module *note, const char *path)
{
    const struct module *module = target_of(&note->control);

    if (note->version != LAYOUT_VERSION)
        return;
    if (module->control.process)
        survey->process = (struct process *)module->control.process;
    if (module == &this_module)
        survey->own_path = path;
    if (path[0] != '\0')
        survey->library_counters_size +=
            (const char *)target_of(&note->counters_end) - (const char *)target_of(&note->counters_start);
    survey->has_markers |= *(const char *)target_of(&note->has_markers);
    survey->uses_gs |= *(const char *)target_of(&note->uses_gs);
}

static int visit_object(struct dl_phdr_info *object, size_t size, void *survey)
{
    (void)size;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum;
         segment++) {
        if (segment->p_type != PT_NOTE || segment->p_align != NOTE_ALIGNMENT)
            continue;
        const char *notes = (const char *)(object->dlpi_addr + segment->p_vaddr);

        for (uint64_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment->p_memsz;) {
            const ElfW(Nhdr) *header = (const ElfW(Nhdr) *)(notes + at);
            uint64_t description = round_up(at + sizeof *header + header->n_namesz, NOTE_ALIGNMENT);

            at = round_up(description + header->n_descsz, NOTE_ALIGNMENT);
            if (at <= segment->p_memsz && is_module_note(header)) {
                add_module(survey, (const struct note_module *)(notes + description), object->dlpi_name);
                return 0;
            }
        }
    }
    return 0;
}

void survey_modules(struct survey *survey)
{
    dl_iterate_phdr(visit_object, survey);
}
