/*
 * Finds the other annotated modules of the process, and their files.
 *
 * Symbols cannot find them, since a library may be loaded privately. Nor can notes, which tools such as
 * patchelf move and objcopy removes. But every tool must leave a module's constructors as they are, and one
 * of the first is the module's anchor (layout/note.h).
 */
#include "process.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <sys/auxv.h>

/* The anchor has the highest priority, which few other constructors ask for. */
#define CONSTRUCTORS_SEARCHED 8

static const void *target_of(const __s32 *field)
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

static void add_module(struct survey *survey, const struct note_module *note)
{
    const struct module *module = target_of(&note->control);

    if (module->control.process)
        survey->process = (struct process *)module->control.process;
    if (!module->is_executable)
        survey->library_counters_size +=
            (const char *)target_of(&note->counters_end) - (const char *)target_of(&note->counters_start);
    survey->has_markers |= note_flag_is_raised(note->has_markers);
    survey->uses_counter_base |= note_flag_is_raised(note->uses_counter_base);
}

bool survey_program_is_dynamic(void)
{
    return find_segment((const void *)getauxval(AT_PHDR), getauxval(AT_PHNUM), PT_INTERP) != NULL;
}

static void locate_own_file(const struct dl_phdr_info *object, const ElfW(Phdr) * code)
{
    uintptr_t start = object->dlpi_addr + code->p_vaddr;

    this_module.code_start = start & -PAGE_BYTES;
    this_module.code_end = round_up(start + code->p_filesz, PAGE_BYTES);
    /* When the loader is run as a command, the kernel gives it no base, and takes it for the executable. */
    if (object->dlpi_name[0] != '\0')
        this_module.path = object->dlpi_name;
    else if (getauxval(AT_BASE) || !survey_program_is_dynamic())
        this_module.path = "/proc/self/exe";
}

static int visit_object(struct dl_phdr_info *object, size_t object_size, void *survey)
{
    const ElfW(Phdr) *own_code = code_segment_at(object, (uintptr_t)&this_anchor);
    const struct module_anchor *anchor = own_code ? &this_anchor : find_anchor(object);

    (void)object_size;
    if (own_code)
        locate_own_file(object, own_code);
    if (anchor)
        add_module(survey, &anchor->module);
    return 0;
}

void survey_modules(struct survey *survey)
{
    dl_iterate_phdr(visit_object, survey);
}

uint64_t survey_identity(const struct module *module)
{
    return module->anchor->identity;
}

/* Returns the end of the digits. There are no leading zeros. */
static char *put_hexadecimal(char *text, uint64_t number)
{
    for (int shift = (63 - __builtin_clzl(number | 1)) & -4; shift >= 0; shift -= 4)
        *text++ = "0123456789abcdef"[number >> shift & 15];
    return text;
}

/* Anyone may read these links, but it takes privileges to open them. */
__attribute__((noinline)) static long open_mapped_file(uintptr_t start, uintptr_t end)
{
    char link[sizeof "/proc/self/map_files/0123456789abcdef-0123456789abcdef"], path[PATH_MAX];
    char *at = link;

    for (const char *folder = "/proc/self/map_files/"; *folder; folder++)
        *at++ = *folder;
    at = put_hexadecimal(at, start);
    *at++ = '-';
    *put_hexadecimal(at, end) = '\0';
    long length = SYSTEM_CALL(readlinkat, AT_FDCWD, link, path, sizeof path - 1);

    if (length < 0)
        return length;
    path[length] = '\0';
    return SYSTEM_CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

long survey_open_file(const struct module *module)
{
    return module->path ? SYSTEM_CALL(openat, AT_FDCWD, module->path, O_RDONLY | O_CLOEXEC)
                        : open_mapped_file(module->code_start, module->code_end);
}
