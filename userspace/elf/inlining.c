#include "elf/inlining.h"

#include "base/number.h"

#include <dwarf.h>
#include <string.h>

#define NO_CALL UINT32_MAX
/* The file is not trusted, and the walk is recursive. */
#define MAX_DEPTH 256
#define MAX_STEPS (1U << 25)

struct call_range {
    struct address_range range;
    uint32_t call; /* its index in `calls`; a caller has a lower one than its callees */
};

struct inlining {
    const struct notes *notes;
    Dwarf_Files *files;
    GArray *calls;
    GArray *ranges;      /* by their starts, and outer before inner */
    guint next_range;    /* the first that starts above the last address asked for */
    GArray *open_ranges; /* ranges before `next_range` that may not have ended, innermost last */
    /* Entries can share children and lists of ranges, so the size of the file does not bound the work. */
    uint64_t steps_left;
};

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;

    return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? value : 0;
}

/*
 * The functions that clang outlines for OpenMP are marked as artificial too, but hold the user's own lines.
 */
static bool is_artificial(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    bool flag = false;

    if (dwarf_formflag(dwarf_attr_integrate(die, DW_AT_artificial, &attribute), &flag) != 0 || !flag)
        return false;

    const char *name = dwarf_diename(die);
    return name && name[0] != '.' && !strstr(name, "omp_outlined");
}

/* Steps through an entry's ranges, but skips those in twins and in functions that the linker discarded. */
static bool next_range(struct inlining *inlining, Dwarf_Die *die, ptrdiff_t *offset, Dwarf_Addr *base,
                       struct address_range *range)
{
    while (inlining->steps_left &&
           (*offset = dwarf_ranges(die, *offset, base, &range->start, &range->end)) > 0) {
        inlining->steps_left--;
        if (notes_find_function(inlining->notes, range->start))
            return true;
    }
    return false;
}

static uint32_t add_call(struct inlining *inlining, Dwarf_Die *die, uint32_t caller)
{
    struct inlined_call call = {
        .file = dwarf_filesrc(inlining->files, number_of(die, DW_AT_call_file), NULL, NULL),
        .line = (uint32_t)number_of(die, DW_AT_call_line),
        .caller = caller,
        .is_artificial = is_artificial(die),
    };
    struct call_range range = {.call = inlining->calls->len};
    ptrdiff_t offset = 0;
    Dwarf_Addr base = 0;

    g_array_append_val(inlining->calls, call);
    while (next_range(inlining, die, &offset, &base, &range.range))
        g_array_append_val(inlining->ranges, range);
    return range.call;
}

static bool has_noted_code(struct inlining *inlining, Dwarf_Die *function)
{
    return next_range(inlining, function, &(ptrdiff_t){0}, &(Dwarf_Addr){0}, &(struct address_range){0});
}

static void walk(struct inlining *inlining, Dwarf_Die *parent, uint32_t caller, int depth)
{
    Dwarf_Die die;

    if (depth == MAX_DEPTH || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);

        if (tag == DW_TAG_inlined_subroutine)
            walk(inlining, &die, add_call(inlining, &die, caller), depth + 1);
        else if (tag == DW_TAG_lexical_block || tag == DW_TAG_namespace)
            walk(inlining, &die, caller, depth + 1);
        else if (tag == DW_TAG_subprogram && has_noted_code(inlining, &die))
            walk(inlining, &die, NO_CALL, depth + 1);
    } while (inlining->steps_left && --inlining->steps_left && dwarf_siblingof(&die, &die) == 0);
}

static int compare_ranges(const void *left, const void *right)
{
    const struct call_range *a = left, *b = right;

    return a->range.start != b->range.start ? COMPARE(a->range.start, b->range.start)
                                            : COMPARE(a->call, b->call);
}

struct inlining *inlining_read(Dwarf_Die *unit, const struct notes *notes)
{
    struct inlining *inlining = g_new(struct inlining, 1);

    *inlining = (struct inlining){
        .notes = notes,
        .calls = g_array_new(FALSE, FALSE, sizeof(struct inlined_call)),
        .ranges = g_array_new(FALSE, FALSE, sizeof(struct call_range)),
        .open_ranges = g_array_new(FALSE, FALSE, sizeof(struct call_range)),
        .steps_left = MAX_STEPS,
    };
    if (dwarf_getsrcfiles(unit, &inlining->files, NULL) == 0)
        walk(inlining, unit, NO_CALL, 0);
    g_array_sort(inlining->ranges, compare_ranges);
    return inlining;
}

void inlining_free(struct inlining *inlining)
{
    g_array_unref(inlining->calls);
    g_array_unref(inlining->ranges);
    g_array_unref(inlining->open_ranges);
    g_free(inlining);
}

static const struct inlined_call *call_of(const struct inlining *inlining, uint32_t number)
{
    return number == NO_CALL ? NULL : &g_array_index(inlining->calls, struct inlined_call, number);
}

const struct inlined_call *inlining_find(struct inlining *inlining, uint64_t address)
{
    const struct call_range *ranges = (const void *)inlining->ranges->data;
    GArray *open = inlining->open_ranges;

    while (inlining->next_range < inlining->ranges->len &&
           ranges[inlining->next_range].range.start <= address)
        g_array_append_vals(open, &ranges[inlining->next_range++], 1);
    for (; open->len; g_array_set_size(open, open->len - 1)) {
        const struct call_range *last = &g_array_index(open, struct call_range, open->len - 1);

        if (address < last->range.end)
            return call_of(inlining, last->call);
    }
    return NULL;
}

const struct inlined_call *inlining_caller(const struct inlining *inlining, const struct inlined_call *call)
{
    return call_of(inlining, call->caller);
}
