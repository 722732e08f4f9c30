#include "elf/code_segment.h"

#include "elf/image.h"
#include "elf/note_walk.h"
#include "elf/segments.h"
#include "elf/symbols.h"

#include <dwarf.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#define PIECE_BYTES (16U << 10)
#define MAX_UNWIND_TABLE_BYTES (256U << 20)

/* The start of .eh_frame_hdr, in the one form that linkers write. */
struct unwind_header {
    uint8_t version;
    uint8_t frames_encoding;
    uint8_t count_encoding;
    uint8_t table_encoding;
    int32_t frames;
    uint32_t count;
};

/* Both are distances from the header. The rows are in the order of `function`. */
struct unwind_row {
    int32_t function;
    int32_t description;
};

/* The start of an FDE, if its addresses are in the usual form. */
struct unwind_description {
    uint32_t size;
    uint32_t common;
    int32_t function; /* from this field */
    uint32_t function_size;
};

/* Everything here is read when it is first needed. */
struct code_reader {
    struct segments segments;
    uint8_t *bytes;
    bool *has_piece;
    bool knows_rows;
    uint64_t unwind_address;
    struct unwind_row *rows;
    uint32_t row_count;
    struct symbols *symbols;
};

static const Elf64_Phdr *find_mapped(const struct segments *segments, uint64_t file_offset, uint64_t length)
{
    for (const Elf64_Phdr *header = segments->headers; header < segments->headers + segments->count;
         header++) {
        if (header->p_type == PT_LOAD && (header->p_flags & PF_X) && header->p_filesz &&
            header->p_offset >= file_offset && header->p_filesz <= length &&
            header->p_offset - file_offset <= length - header->p_filesz)
            return header;
    }
    return NULL;
}

static void measure_reach(struct code_segment *segment, const struct segments *segments)
{
    for (const Elf64_Phdr *header = segments->headers; header < segments->headers + segments->count;
         header++) {
        uint64_t end = header->p_vaddr + header->p_memsz;

        if (header->p_type != PT_LOAD)
            continue;
        segment->reach_before =
            MAX(segment->reach_before, segment->file_address - MIN(header->p_vaddr, segment->file_address));
        segment->reach_after = MAX(segment->reach_after, end - MIN(end, segment->file_address));
    }
}

struct code_segment *code_segment_open(int fd, uint64_t file_offset, uint64_t length, GError **error)
{
    g_autoptr(CodeSegment) segment = g_new0(struct code_segment, 1);
    struct code_reader *reader = segment->reader = g_new0(struct code_reader, 1);

    segment->fd = reader->segments.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (segment->fd < 0) {
        fail_errno(error, errno, "cannot keep it open");
        return NULL;
    }
    if (!segments_read_headers(&reader->segments, error))
        return NULL;
    const Elf64_Phdr *header = find_mapped(&reader->segments, file_offset, length);

    if (!header || header->p_offset > reader->segments.file_size ||
        header->p_filesz > reader->segments.file_size - header->p_offset) {
        fail(error, DBMBPF_ERROR_DAMAGED, "what was mapped of it is no whole segment of code");
        return NULL;
    }
    if (header->p_filesz > CODE_SEGMENT_MAX_BYTES) {
        fail(error, DBMBPF_ERROR_LIMIT, "it has more than %u MiB of code", CODE_SEGMENT_MAX_BYTES >> 20);
        return NULL;
    }
    segment->file_offset = header->p_offset;
    segment->file_address = header->p_vaddr;
    segment->size = (uint32_t)header->p_filesz;
    measure_reach(segment, &reader->segments);
    reader->bytes = g_malloc(segment->size);
    reader->has_piece = g_new0(bool, segment->size / PIECE_BYTES + 1);
    return g_steal_pointer(&segment);
}

void code_segment_free(struct code_segment *segment)
{
    if (!segment)
        return;
    if (segment->fd >= 0)
        close(segment->fd);
    symbols_free(segment->reader->symbols);
    g_free(segment->reader->rows);
    g_free(segment->reader->has_piece);
    g_free(segment->reader->bytes);
    g_free(segment->reader->segments.headers);
    g_free(segment->reader);
    g_free(segment);
}

char *code_segment_identity(const struct code_segment *segment, GError **error)
{
    const struct segments *segments = &segment->reader->segments;
    const uint64_t shape[] = {segment->file_offset, segment->file_address, segment->size,
                              segment->reach_before, segment->reach_after};
    uint64_t hash = XXH3_64bits(shape, sizeof shape);

    if (!segments_hash(segments, true, &hash, error))
        return NULL;
    g_autoptr(GBytes) notes = segments_read_notes(segments, true, NULL);
    g_autofree char *build_id = notes ? notes_find_build_id(notes) : NULL;

    return identity_new(build_id ? build_id : "", hash);
}

const uint8_t *code_segment_bytes(const struct code_segment *segment, uint32_t address, uint32_t size)
{
    struct code_reader *reader = segment->reader;

    if (address > segment->size || size > segment->size - address)
        return NULL;
    for (uint32_t start = address / PIECE_BYTES * PIECE_BYTES; start < address + size; start += PIECE_BYTES) {
        bool *has_piece = &reader->has_piece[start / PIECE_BYTES];

        if (!*has_piece && !(*has_piece = segments_read_at(&reader->segments, segment->file_offset + start,
                                                           reader->bytes + start,
                                                           MIN(PIECE_BYTES, segment->size - start), NULL)))
            return NULL;
    }
    return reader->bytes + address;
}

static bool read_loaded(const struct code_reader *reader, uint64_t file_address, void *buffer, size_t size)
{
    uint64_t offset = 0;

    return segments_file_offset(&reader->segments, file_address, &offset) &&
           segments_read_at(&reader->segments, offset, buffer, size, NULL);
}

static void read_unwind_table(struct code_reader *reader)
{
    struct unwind_header header = {0};

    reader->knows_rows = true;
    for (size_t i = 0; i < reader->segments.count; i++) {
        if (reader->segments.headers[i].p_type == PT_GNU_EH_FRAME)
            reader->unwind_address = reader->segments.headers[i].p_vaddr;
    }
    if (!reader->unwind_address || !read_loaded(reader, reader->unwind_address, &header, sizeof header) ||
        header.count_encoding != DW_EH_PE_udata4 ||
        header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
        header.count > MIN(MAX_UNWIND_TABLE_BYTES, reader->segments.file_size) / sizeof *reader->rows)
        return;
    reader->rows = g_new(struct unwind_row, header.count);
    if (read_loaded(reader, reader->unwind_address + sizeof header, reader->rows,
                    header.count * sizeof *reader->rows))
        reader->row_count = header.count;
}

/* These two work with the file's own addresses. */
static bool find_in_unwind_table(struct code_reader *reader, uint64_t address, struct address_range *function)
{
    uint32_t after = 0;
    struct unwind_description description;

    if (!reader->knows_rows)
        read_unwind_table(reader);
    for (uint32_t end = reader->row_count; after < end;) {
        uint32_t middle = after + (end - after) / 2;

        if (reader->unwind_address + (uint64_t)(int64_t)reader->rows[middle].function <= address)
            after = middle + 1;
        else
            end = middle;
    }
    if (!after)
        return false;
    uint64_t place = reader->unwind_address + (uint64_t)(int64_t)reader->rows[after - 1].description;

    if (!read_loaded(reader, place, &description, sizeof description))
        return false;
    function->start = reader->unwind_address + (uint64_t)(int64_t)reader->rows[after - 1].function;
    function->end = function->start + description.function_size;
    /* If the description names the same start as the table, its addresses are in the form assumed here. */
    return place + offsetof(struct unwind_description, function) + (uint64_t)(int64_t)description.function ==
               function->start &&
           range_holds(*function, address);
}

static bool find_in_symbols(struct code_reader *reader, uint64_t file_offset, struct address_range *function)
{
    if (!reader->symbols)
        reader->symbols = symbols_read(reader->segments.fd, -1);
    const struct elf_symbol *symbol = symbols_find(reader->symbols, file_offset);

    if (symbol)
        *function = (struct address_range){symbol->address, symbol->address + symbol->size};
    return symbol != NULL;
}

bool code_segment_find_function(const struct code_segment *segment, uint32_t address,
                                struct address_range *function)
{
    struct address_range found;

    if (!find_in_unwind_table(segment->reader, segment->file_address + address, &found) &&
        !find_in_symbols(segment->reader, segment->file_offset + address, &found))
        return false;
    *function =
        (struct address_range){found.start - segment->file_address, found.end - segment->file_address};
    return range_holds(*function, address) && function->end <= segment->size;
}
