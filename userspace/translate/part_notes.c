/*
 * A twin's block becomes several blocks of the note: it is cut at each crossing, and wherever the program's
 * code and dbmbpf's meet. Each of those falls into the next. One that is dbmbpf's own is written as empty.
 */
#include "translate/part_notes.h"

#include "elf/file.h"
#include "elf/note_walk.h"
#include "elf/symbols.h"
#include "translate/annotations.h"
#include "translate/parts.h"

#include <inttypes.h>
#include <string.h>

/* One block of the note. Addresses are the twin's. */
struct noted_block {
    const struct twin_block *whole;
    uint32_t start;
    uint32_t end;
    bool is_first;
    bool is_last;
    bool has_counter;
    uint32_t crossing; /* the first of its two counters, if the block stands for one; or TWIN_NO_COUNTER */
    struct annotated_stretch stretch;
};

struct part_writer {
    const struct code_segment *segment;
    const char *name;
    struct symbols *symbols;
    Elf *elf;
    const struct annotations *annotations;
    GByteArray *notes;
    /* About the fragment that is being written: */
    struct part_fragment stored;
    const struct twin_block *blocks;
    const struct twin_site *sites;
    const uint32_t *crossings;
    GArray *noted;       /* struct noted_block */
    GArray *first_noted; /* for each of `blocks`, its first index in `noted` */
    uint32_t next_site;
};

static void put_number(struct part_writer *writer, uint64_t number)
{
    bytes_append_uleb(writer->notes, number);
}

/* ---- Cutting blocks ---- */

/*
 * `*crossing` is the next that no block has been cut at. Each gets an empty block, which both of its edges
 * touch: a thread may come in there and leave at once, and then has not passed through the code on either
 * side.
 */
static void cut_block(struct part_writer *writer, const struct twin_block *whole, uint32_t *crossing)
{
    struct noted_block block = {.whole = whole, .start = whole->start, .is_first = true};
    bool lacks_counter = whole->counter != TWIN_NO_COUNTER;

    do {
        uint32_t next = *crossing < writer->stored.crossing_count ? writer->crossings[*crossing] : UINT32_MAX;

        block.stretch =
            annotations_find_stretch(writer->annotations, writer->segment->file_address + block.start);
        block.end = (uint32_t)MIN(MIN(whole->end, MAX(next, block.start)),
                                  block.stretch.end - writer->segment->file_address);
        block.is_last = block.end == whole->end;
        /* An increment comes before the crossing at the same address. */
        block.has_counter = lacks_counter && whole->counter_address <= block.end;
        lacks_counter &= !block.has_counter;
        block.crossing = !block.is_first && next <= block.start
                             ? writer->stored.fragment.counter_count + 2 * (*crossing)++
                             : TWIN_NO_COUNTER;
        g_array_append_val(writer->noted, block);
        block.start = block.end;
        block.is_first = false;
    } while (!block.is_last);
}

/* ---- Edges and sites ---- */

struct noted_items {
    GByteArray *bytes;
    uint32_t count;
};

static void add_edge(struct noted_items *edges, enum note_edge_kind kind, int64_t distance, uint32_t counter)
{
    bytes_append_uleb(edges->bytes, zigzag_encode(distance) << NOTE_EDGE_TARGET_SHIFT | kind << 1 |
                                        (counter != TWIN_NO_COUNTER));
    if (counter != TWIN_NO_COUNTER)
        bytes_append_uleb(edges->bytes, counter);
    edges->count++;
}

static void add_twin_edge(const struct part_writer *writer, struct noted_items *edges, uint32_t index,
                          enum note_edge_kind kind, struct twin_edge edge)
{
    if (edge.target < writer->first_noted->len)
        add_edge(edges, kind, (int64_t)g_array_index(writer->first_noted, uint32_t, edge.target) - index,
                 edge.counter);
    else if (edge.target == EDGE_LEAVES)
        add_edge(edges, NOTE_EDGE_EXIT, 0, edge.counter);
}

static void add_edges(const struct part_writer *writer, struct noted_items *edges, uint32_t index)
{
    const struct noted_block *block = &g_array_index(writer->noted, struct noted_block, index);
    const struct twin_block *whole = block->whole;
    bool is_runtime = range_holds(writer->annotations->twins, writer->segment->file_address + whole->start);

    if (block->is_first && whole->arrival != ARRIVES_NEVER)
        add_edge(edges,
                 whole->arrival == ARRIVES_BY_CALL && !is_runtime ? NOTE_EDGE_CALLED : NOTE_EDGE_RESUME, 0,
                 whole->arrival_counter);
    if (block->crossing != TWIN_NO_COUNTER) {
        add_edge(edges, NOTE_EDGE_RESUME, 0, block->crossing);
        add_edge(edges, NOTE_EDGE_EXIT, 0, block->crossing + 1);
    }
    if (!block->is_last) {
        add_edge(edges, NOTE_EDGE_FALL, 1, TWIN_NO_COUNTER);
        return;
    }
    add_twin_edge(writer, edges, index, NOTE_EDGE_FALL, whole->fall);
    add_twin_edge(writer, edges, index, NOTE_EDGE_TAKEN, whole->taken);
}

static void add_site(struct noted_items *sites, enum note_site_kind kind, uint64_t offset)
{
    bytes_append_uleb(sites->bytes, kind);
    bytes_append_uleb(sites->bytes, offset);
    sites->count++;
}

/* The compiler's word on where an access goes. */
static void add_annotated_sites(const struct part_writer *writer, struct noted_items *sites,
                                const struct noted_block *block)
{
    const struct block *annotated = block->stretch.block;

    for (uint32_t i = 0; annotated && i < annotated->site_count; i++) {
        const struct site *site = &writer->annotations->notes->sites[annotated->first_site + i];
        uint64_t offset = annotated->code.start + site->offset - writer->segment->file_address - block->start;

        if ((site->kind == NOTE_SITE_STACK || site->kind == NOTE_SITE_GLOBAL) &&
            offset < block->end - block->start)
            add_site(sites, site->kind, offset);
    }
}

static void add_length_sites(struct part_writer *writer, struct noted_items *sites,
                             const struct noted_block *block)
{
    static const enum note_site_kind kinds[] = {[LENGTH_REPEATED] = NOTE_SITE_REP,
                                                [LENGTH_MASKED] = NOTE_SITE_MASK,
                                                [LENGTH_FULL_MASK] = NOTE_SITE_FULL_MASK};

    for (const struct twin_site *site; writer->next_site < writer->stored.fragment.site_count &&
                                       (site = &writer->sites[writer->next_site])->address < block->end;
         writer->next_site++) {
        if (block->stretch.is_own || site->length >= G_N_ELEMENTS(kinds))
            continue;
        add_site(sites, kinds[site->length], site->address - block->start);
        if (site->counter != TWIN_NO_COUNTER)
            bytes_append_uleb(sites->bytes, site->counter);
        if (note_site_has_mask(kinds[site->length]))
            bytes_append_uleb(sites->bytes, site->elements);
    }
}

/* `*address` is the end of the block before. */
static void put_block(struct part_writer *writer, uint32_t index, uint32_t *address)
{
    const struct noted_block *block = &g_array_index(writer->noted, struct noted_block, index);
    g_autoptr(GByteArray) edge_bytes = g_byte_array_new();
    g_autoptr(GByteArray) site_bytes = g_byte_array_new();
    struct noted_items edges = {edge_bytes, 0}, sites = {site_bytes, 0};
    uint32_t size = block->stretch.is_own ? 0 : block->end - block->start;

    add_edges(writer, &edges, index);
    add_annotated_sites(writer, &sites, block);
    add_length_sites(writer, &sites, block);
    put_number(writer, block->start - *address);
    put_number(writer, size);
    put_number(writer, 0);
    put_number(writer, edges.count << NOTE_BLOCK_FLAG_BITS | (block->has_counter ? NOTE_BLOCK_COUNTED : 0) |
                           (sites.count ? NOTE_BLOCK_HAS_SITES : 0));
    if (block->has_counter)
        put_number(writer, block->whole->counter);
    g_byte_array_append(writer->notes, edge_bytes->data, edge_bytes->len);
    if (sites.count)
        put_number(writer, sites.count);
    g_byte_array_append(writer->notes, site_bytes->data, site_bytes->len);
    *address = block->start + size;
}

/* ---- Functions ---- */

static const char *find_stub_section(Elf *elf, uint64_t address)
{
    static const char *const names[] = {".plt", ".plt.got", ".plt.sec", ".iplt"};
    GElf_Shdr header;

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (file_find_section(elf, names[i], &header) && address - header.sh_addr < header.sh_size)
            return names[i];
    }
    return NULL;
}

static void put_name(struct part_writer *writer, const struct function *annotated)
{
    uint32_t start = writer->stored.fragment.function_start;
    const struct elf_symbol *symbol = symbols_find(writer->symbols, writer->segment->file_offset + start);
    const char *name = annotated ? annotated->name
                       : symbol  ? symbol->name
                                 : find_stub_section(writer->elf, writer->segment->file_address + start);
    g_autofree char *made_up =
        name ? NULL : g_strdup_printf("%s+0x%" PRIx64, writer->name, writer->segment->file_address + start);

    bytes_append_string(writer->notes, name ? name : made_up);
}

static void put_markers(struct part_writer *writer, const struct function *annotated)
{
    const struct notes *notes = writer->annotations->notes;
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    uint32_t count = 0;

    for (uint32_t i = 0; annotated && i < notes->marker_count; i++) {
        if (&notes->functions[notes->markers[i].function] != annotated)
            continue;
        bytes_append_string(bytes, notes->markers[i].region);
        bytes_append_string(bytes, notes->markers[i].file);
        bytes_append_uleb(bytes, notes->markers[i].line);
        count++;
    }
    put_number(writer, count);
    g_byte_array_append(writer->notes, bytes->data, bytes->len);
}

/* Returns where the note's contents start. The notes are taken to lie at address 0, as are the counters. */
static guint start_note(struct part_writer *writer, uint32_t type)
{
    struct {
        Elf64_Nhdr header;
        char owner[8];
    } start = {{sizeof NOTE_OWNER, 0, type}, NOTE_OWNER};

    return g_byte_array_append(writer->notes, (const guint8 *)&start, sizeof start)->len;
}

static void finish_note(struct part_writer *writer, guint contents)
{
    uint32_t size = writer->notes->len - contents;

    memcpy(writer->notes->data + contents - 8 - 2 * sizeof size, &size, sizeof size);
    g_byte_array_append(writer->notes, (const guint8 *)"\0\0\0", -size % NOTE_ALIGNMENT);
}

#define DISTANCE(type, field, address) (int32_t)((int64_t)(address)-contents - (int64_t)offsetof(type, field))

static void put_function(struct part_writer *writer)
{
    const struct twin_fragment *fragment = &writer->stored.fragment;
    const struct function *annotated = annotations_find_function(
        writer->annotations, writer->segment->file_address + fragment->function_start);
    bool has_frame_pointer = annotated ? annotated->has_frame_pointer : fragment->has_frame_pointer;
    guint contents = start_note(writer, NOTE_FUNCTION);
    struct note_function header = {
        .version = LAYOUT_VERSION,
        .flags = NOTE_FUNCTION_TRANSLATED | (has_frame_pointer ? NOTE_FUNCTION_FRAME_POINTER : 0),
        .code = DISTANCE(struct note_function, code, fragment->function_start),
        .twin = DISTANCE(struct note_function, twin, fragment->function_start),
        .counters = DISTANCE(struct note_function, counters, fragment->first_counter * sizeof(uint64_t)),
    };
    uint32_t address = fragment->function_start;

    g_array_set_size(writer->noted, 0);
    g_array_set_size(writer->first_noted, 0);
    for (uint32_t i = 0, crossing = 0; i < fragment->block_count; i++) {
        g_array_append_val(writer->first_noted, writer->noted->len);
        cut_block(writer, &writer->blocks[i], &crossing);
    }
    g_byte_array_append(writer->notes, (const guint8 *)&header, sizeof header);
    put_number(writer, fragment->function_end - fragment->function_start);
    put_number(writer, 0);
    put_name(writer, annotated);
    put_markers(writer, annotated);
    put_number(writer, fragment->counter_count + 2 * writer->stored.crossing_count);
    put_number(writer, writer->noted->len);
    writer->next_site = 0;
    for (guint i = 0; i < writer->noted->len; i++)
        put_block(writer, i, &address);
    finish_note(writer, contents);
}

static void put_module(struct part_writer *writer, uint32_t counter_count)
{
    guint contents = start_note(writer, NOTE_MODULE);
    struct note_module header = {
        .version = LAYOUT_VERSION,
        .counters_start = DISTANCE(struct note_module, counters_start, 0),
        .counters_end = DISTANCE(struct note_module, counters_end, counter_count * sizeof(uint64_t)),
    };

    g_byte_array_append(writer->notes, (const guint8 *)&header, sizeof header);
    finish_note(writer, contents);
}

static bool put_all(struct part_writer *writer, GBytes *part, GError **error)
{
    struct cursor cursor = cursor_over_bytes(part);
    const struct twin_fragment *fragment = &writer->stored.fragment;

    while (cursor_left(&cursor)) {
        cursor_copy(&cursor, &writer->stored, sizeof writer->stored);
        writer->blocks = (const void *)cursor_take(&cursor, fragment->block_count * sizeof *writer->blocks);
        writer->sites = (const void *)cursor_take(&cursor, fragment->site_count * sizeof *writer->sites);
        writer->crossings =
            (const void *)cursor_take(&cursor, writer->stored.crossing_count * sizeof(uint32_t));
        if (!cursor.fault)
            put_function(writer);
    }
    put_module(writer, fragment->first_counter + fragment->counter_count + 2 * writer->stored.crossing_count);
    return cursor_check(&cursor, "the translator's account of its code", error);
}

static GBytes *read_code(const struct code_segment *segment, GBytes *segments, GError **error)
{
    g_autoptr(Notes) notes = notes_parse(segments, error);
    g_autofree uint8_t *code = notes ? g_malloc(notes->code_size) : NULL;

    for (uint32_t i = 0; notes && i < notes->function_count; i++) {
        struct address_range range = notes->functions[i].code;
        const uint8_t *bytes = code_segment_bytes(segment, (uint32_t)(range.start - segment->file_address),
                                                  (uint32_t)(range.end - range.start));

        if (!bytes) {
            fail(error, DBMBPF_ERROR_DAMAGED, "its code can no longer be read");
            return NULL;
        }
        memcpy(code + notes->functions[i].code_offset, bytes, range.end - range.start);
    }
    return notes ? g_bytes_new_take(g_steal_pointer(&code), notes->code_size) : NULL;
}

GBytes *part_notes_write(GBytes *part, const struct code_segment *segment, const char *name, int debug_fd,
                         GBytes **code, GError **error)
{
    g_autoptr(Symbols) symbols = symbols_read(segment->fd, debug_fd);
    g_auto(ElfFile) file = file_begin(segment->fd);
    g_auto(Annotations) annotations = annotations_read(segment->fd);
    g_autoptr(GByteArray) notes = g_byte_array_new();
    g_autoptr(GArray) noted = g_array_new(FALSE, FALSE, sizeof(struct noted_block));
    g_autoptr(GArray) first_noted = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    struct part_writer writer = {segment,      name,  symbols,        file.elf,
                                 &annotations, notes, .noted = noted, first_noted};

    if (!put_all(&writer, part, error))
        return NULL;
    g_autoptr(GBytes) contents = g_bytes_new_static(notes->data, notes->len);
    GByteArray *bytes = g_byte_array_new();

    notes_append_segment(bytes, segment->file_address, NOTE_ALIGNMENT, contents);
    g_autoptr(GBytes) segments = g_byte_array_free_to_bytes(bytes);

    *code = read_code(segment, segments, error);
    return *code ? g_steal_pointer(&segments) : NULL;
}
