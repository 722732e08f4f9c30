#include "collect/modules/tick_table.h"

#include "elf/file.h"

/* Ranges come in the order of their addresses. What a hostile note puts out of order is left out. */
struct builder {
    GArray *ranges;
    struct address_range whole;
    struct address_range twin_section;
    uint64_t reached;
};

struct piece {
    struct address_range range;
    enum ebpf_kind kind;
    uint32_t block;
};

static void start_range(struct builder *builder, enum ebpf_kind kind, uint32_t block)
{
    struct tick_range range = {
        .start = (__u32)(builder->reached - builder->whole.start),
        .kind = kind,
        .block = block,
    };

    g_array_append_val(builder->ranges, range);
}

/* The twin section also holds the runtime. */
static void fill_gap(struct builder *builder, uint64_t end)
{
    struct address_range own = builder->twin_section;

    while (builder->reached < end) {
        bool inside = range_holds(own, builder->reached);

        start_range(builder, inside ? EBPF_TICK_OVERHEAD : EBPF_TICK_OTHER, 0);
        builder->reached = MIN(end, inside ? own.end : builder->reached < own.start ? own.start : end);
    }
}

static struct address_range find_twin_section(int fd)
{
    g_auto(ElfFile) file = file_begin(fd);
    GElf_Shdr header;

    if (!file_find_section(file.elf, NOTE_TWIN_SECTION, &header))
        return (struct address_range){0};
    return (struct address_range){header.sh_addr, header.sh_addr + header.sh_size};
}

static void add_piece(GArray *pieces, struct address_range range, enum ebpf_kind kind, uint32_t block)
{
    struct piece piece = {range, kind, block};

    if (range.start < range.end)
        g_array_append_val(pieces, piece);
}

static bool gives_way_to_twin(const struct notes *notes, const struct function *function,
                              const struct block *block)
{
    return function->refusal == NOTE_COUNTED && !block_is_before_gate(notes, block);
}

/* What lies between the blocks of one body is dbmbpf's own. */
static void add_body(GArray *pieces, const struct notes *notes, const struct function *function,
                     enum ebpf_kind kind)
{
    struct address_range rest = kind == EBPF_TICK_TWIN ? function->twin : function->code;

    for (uint32_t i = function->first_block; i < function->first_block + function->block_count; i++) {
        struct address_range block = kind == EBPF_TICK_TWIN ? notes->blocks[i].twin : notes->blocks[i].code;

        add_piece(pieces, (struct address_range){rest.start, block.start}, EBPF_TICK_OVERHEAD, 0);
        add_piece(pieces, block,
                  kind == EBPF_TICK_DORMANT && !gives_way_to_twin(notes, function, &notes->blocks[i])
                      ? EBPF_TICK_NO_TWIN
                      : kind,
                  i);
        rest.start = block.end;
    }
    add_piece(pieces, rest, EBPF_TICK_OVERHEAD, 0);
}

static int compare_pieces(const void *left, const void *right)
{
    uint64_t a = ((const struct piece *)left)->range.start;
    uint64_t b = ((const struct piece *)right)->range.start;

    return (a > b) - (a < b);
}

static GArray *find_pieces(const struct notes *notes)
{
    GArray *pieces = g_array_new(FALSE, FALSE, sizeof(struct piece));

    for (uint32_t i = 0; i < notes->function_count; i++) {
        if (function_has_blocks(&notes->functions[i]))
            add_body(pieces, notes, &notes->functions[i], EBPF_TICK_DORMANT);
        if (notes->functions[i].refusal == NOTE_COUNTED)
            add_body(pieces, notes, &notes->functions[i], EBPF_TICK_TWIN);
    }
    g_array_sort(pieces, compare_pieces);
    return pieces;
}

struct tick_range tick_table_find(const GArray *ranges, uint32_t offset)
{
    struct tick_range found = {.kind = EBPF_TICK_OTHER};

    for (guint low = 0, high = ranges->len; low < high;) {
        guint middle = low + (high - low) / 2;

        if (g_array_index(ranges, struct tick_range, middle).start <= offset) {
            found = g_array_index(ranges, struct tick_range, middle);
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found;
}

GArray *tick_table_build(const struct image *image, const struct notes *notes)
{
    g_autoptr(GArray) pieces = find_pieces(notes);
    g_autoptr(GArray) ranges = g_array_new(FALSE, FALSE, sizeof(struct tick_range));
    struct builder builder = {.ranges = ranges, .whole = image_executable_range(image)};

    builder.twin_section = find_twin_section(image_fd(image));
    builder.reached = builder.whole.start;
    for (guint i = 0; i < pieces->len; i++) {
        const struct piece *piece = &g_array_index(pieces, struct piece, i);

        if (piece->range.start < builder.reached || piece->range.end > builder.whole.end)
            continue;
        fill_gap(&builder, piece->range.start);
        start_range(&builder, piece->kind, piece->block);
        builder.reached = piece->range.end;
    }
    fill_gap(&builder, builder.whole.end);
    if (ranges->len >> EBPF_MAX_RANGE_BITS || builder.whole.end - builder.whole.start > UINT32_MAX)
        g_array_set_size(ranges, 0);
    return g_steal_pointer(&ranges);
}

GArray *tick_table_decode(struct cursor *cursor)
{
    GArray *ranges = g_array_new(FALSE, FALSE, sizeof(struct tick_range));

    g_array_set_size(ranges, (guint)(cursor_left(cursor) / sizeof(struct tick_range)));
    if (ranges->len)
        cursor_copy(cursor, ranges->data, ranges->len * sizeof(struct tick_range));
    /* The kind comes back in the keys of the BPF maps, and says how the rest of a key is used. */
    for (guint i = 0; i < ranges->len; i++) {
        if (g_array_index(ranges, struct tick_range, i).kind >= EBPF_ENTRY)
            cursor_fail(cursor, "a range is of no known kind");
    }
    return ranges;
}
