#include "modules/scan.h"

#include "arch/arch.h"
#include "layout/note.h"
#include "layout/types.h"
#include "state/module.h"
#include "system/utility.h"

#include <link.h>
#include <sys/auxv.h>

/* The anchor has the highest priority, which few other constructors ask for. */
#define CONSTRUCTORS_SEARCHED 8

/* A note holds an address as its distance from the field. */
static const void *note_field_address(const __s32 *field)
{
    return (const char *)field + *field;
}

/* The segment of readable code that has room for an anchor at `address`, or NULL. */
static const ElfW(Phdr) * code_segment_at(const struct dl_phdr_info *object, uintptr_t address)
{
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum;
         segment++) {
        uint64_t offset = address - object->dlpi_addr - segment->p_vaddr;

        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_X)) == (PF_R | PF_X) &&
            offset < segment->p_filesz && segment->p_filesz - offset >= sizeof(struct module_anchor))
            return segment;
    }
    return NULL;
}

static const ElfW(Phdr) * find_segment(const ElfW(Phdr) * segments, size_t count, uint32_t type)
{
    for (size_t i = 0; i < count; i++) {
        if (segments[i].p_type == type)
            return &segments[i];
    }
    return NULL;
}

/* NULL if the object is not annotated, or has another layout. */
static const struct module_anchor *find_anchor(const struct dl_phdr_info *object)
{
    const ElfW(Phdr) *dynamic = find_segment(object->dlpi_phdr, object->dlpi_phnum, PT_DYNAMIC);
    const uintptr_t *constructors = NULL;
    size_t count = 0;

    if (!dynamic)
        return NULL;
    for (const ElfW(Dyn) *entry = (const void *)(object->dlpi_addr + dynamic->p_vaddr);
         entry->d_tag != DT_NULL && !(constructors && count); entry++) {
        if (entry->d_tag == DT_INIT_ARRAY)
            constructors = (const void *)(object->dlpi_addr + entry->d_un.d_ptr);
        if (entry->d_tag == DT_INIT_ARRAYSZ)
            count = entry->d_un.d_val / sizeof *constructors;
    }
    for (size_t i = 0; constructors && i < count && i < CONSTRUCTORS_SEARCHED; i++) {
        const struct module_anchor *anchor = (const void *)constructors[i];

        /* Another thread may be loading the object, and not have relocated it yet. */
        if (constructors[i] % _Alignof(struct module_anchor) == 0 &&
            code_segment_at(object, constructors[i]) && anchor->magic == ANCHOR_MAGIC &&
            anchor->module.version == LAYOUT_VERSION)
            return anchor;
    }
    return NULL;
}

static void add_module(struct module_totals *totals, const struct note_module *note)
{
    const struct runtime_module *module = note_field_address(&note->control);

    if (module->control.process)
        totals->process = (struct runtime_process *)module->control.process;
    if (!module->is_executable)
        totals->library_counters_size += (const char *)note_field_address(&note->counters_end) -
                                         (const char *)note_field_address(&note->counters_start);
    totals->has_markers |= note_flag_is_raised(note->has_markers);
    totals->uses_counter_base |= note_flag_is_raised(note->uses_counter_base);
}

bool scan_program_is_dynamic(void)
{
    return find_segment((const void *)getauxval(AT_PHDR), getauxval(AT_PHNUM), PT_INTERP) != NULL;
}

static void locate_own_file(const struct dl_phdr_info *object, const ElfW(Phdr) * code)
{
    uintptr_t start = object->dlpi_addr + code->p_vaddr;

    this_module.code_start = start & -PAGE_BYTES;
    this_module.code_end = round_up(start + code->p_filesz, PAGE_BYTES);
    /* Only the executable has no name. If the loader was run as a command, AT_BASE is 0 and /proc/self/exe is
     * the loader, so the path stays unknown. */
    if (object->dlpi_name[0] != '\0')
        this_module.path = object->dlpi_name;
    else if (getauxval(AT_BASE) || !scan_program_is_dynamic())
        this_module.path = "/proc/self/exe";
}

static int scan_object(struct dl_phdr_info *object, size_t object_size, void *totals)
{
    const ElfW(Phdr) *own_code = code_segment_at(object, (uintptr_t)&this_anchor);
    const struct module_anchor *anchor = own_code ? &this_anchor : find_anchor(object);

    (void)object_size;
    if (own_code)
        locate_own_file(object, own_code);
    if (anchor)
        add_module(totals, &anchor->module);
    return 0;
}

void scan_modules(struct module_totals *totals)
{
    dl_iterate_phdr(scan_object, totals);
}
