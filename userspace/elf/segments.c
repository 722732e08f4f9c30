#include "elf/segments.h"

#include "arch/processor.h"
#include "elf/note_walk.h"
#include "layout/note.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define MAX_NOTE_BYTES (512U << 20)
/* Our first note lies this near the start of its segment. With most linkers that is the module note. */
#define MODULE_SEGMENT_BYTES 4096
#define HASH_STEP_BYTES (256U << 10)
#define MAX_HASHED_CODE_BYTES (3584ULL << 20)
/* Data does not change what the counts mean, so a program with very much of it is not read to its end. */
#define MAX_HASHED_DATA_BYTES (64U << 20)

static bool fail_truncated(GError **error)
{
    return fail(error, DBMBPF_ERROR_DAMAGED, "the file is truncated; build or copy it again");
}

bool segments_read_at(const struct segments *segments, uint64_t offset, void *buffer, size_t size,
                      GError **error)
{
    if (offset > segments->file_size || size > segments->file_size - offset)
        return fail_truncated(error);
    for (size_t done = 0; done < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(
            pread(segments->fd, (char *)buffer + done, size - done, (off_t)(offset + done)));

        if (got < 0)
            return fail_errno(error, errno, "cannot read it");
        if (got == 0)
            return fail_truncated(error);
        done += (size_t)got;
    }
    return true;
}

static bool check_header(const Elf64_Ehdr *header, GError **error)
{
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
        header->e_machine != machine.elf_machine)
        return fail(error, DBMBPF_ERROR_FOREIGN, "it is not for %s, the only target that dbmbpf supports",
                    machine.name);
    if (header->e_type == ET_REL)
        return fail(
            error, DBMBPF_ERROR_FOREIGN,
            "it is an object file that is not linked yet; link it with dbmbpf-cc and name the result");
    if (header->e_type != ET_EXEC && header->e_type != ET_DYN)
        return fail(error, DBMBPF_ERROR_FOREIGN, "it is neither an executable nor a shared library");
    if (header->e_phentsize != sizeof(Elf64_Phdr))
        return fail(error, DBMBPF_ERROR_DAMAGED, "its program headers are damaged");
    if (header->e_phnum > SEGMENTS_MAX_COUNT)
        return fail(error, DBMBPF_ERROR_LIMIT, "it has more than %d segments", SEGMENTS_MAX_COUNT);
    return true;
}

bool segments_read_headers(struct segments *segments, GError **error)
{
    struct stat status;
    Elf64_Ehdr header = {0};

    if (fstat(segments->fd, &status) != 0)
        return fail_errno(error, errno, "cannot read it");
    segments->file_size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    if (!segments_read_at(segments, 0, &header, MIN(sizeof header, segments->file_size), error))
        return false;
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return fail(error, DBMBPF_ERROR_FOREIGN,
                    "it is not an ELF file; name an executable or shared library built with dbmbpf-cc");
    if (segments->file_size < sizeof header)
        return fail_truncated(error);
    if (!check_header(&header, error))
        return false;
    segments->headers = g_new0(Elf64_Phdr, header.e_phnum);
    segments->count = header.e_phnum;
    return segments_read_at(segments, header.e_phoff, segments->headers, segments->count * sizeof(Elf64_Phdr),
                            error);
}

static bool append_note_segment(const struct segments *segments, const Elf64_Phdr *segment, GByteArray *notes,
                                GError **error)
{
    if (segment->p_filesz > MAX_NOTE_BYTES || notes->len + segment->p_filesz > MAX_NOTE_BYTES)
        return fail(error, DBMBPF_ERROR_LIMIT, "it has more than %u MiB of notes", MAX_NOTE_BYTES >> 20);

    void *buffer = g_malloc(segment->p_filesz);
    g_autoptr(GBytes) contents = g_bytes_new_take(buffer, segment->p_filesz);
    if (!segments_read_at(segments, segment->p_offset, buffer, segment->p_filesz, error))
        return false;
    /* Our alignment, whatever the segment's: the mold linker puts notes of all alignments into one. */
    notes_append_segment(notes, segment->p_vaddr, NOTE_ALIGNMENT, contents);
    return true;
}

GBytes *segments_read_notes(const struct segments *segments, bool only_starts, GError **error)
{
    g_autoptr(GByteArray) notes = g_byte_array_new();

    for (size_t i = 0; i < segments->count; i++) {
        Elf64_Phdr segment = segments->headers[i];

        if (only_starts)
            segment.p_filesz = MIN(segment.p_filesz, MODULE_SEGMENT_BYTES);
        if (segment.p_type == PT_NOTE && !append_note_segment(segments, &segment, notes, error))
            return NULL;
    }
    return g_byte_array_free_to_bytes(g_steal_pointer(&notes));
}

bool segments_hash(const struct segments *segments, bool of_code, uint64_t *hash, GError **error)
{
    g_autofree uint8_t *buffer = g_malloc(HASH_STEP_BYTES);
    uint64_t left = of_code ? MAX_HASHED_CODE_BYTES : MAX_HASHED_DATA_BYTES;

    for (size_t i = 0; i < segments->count; i++) {
        const Elf64_Phdr *segment = &segments->headers[i];
        uint64_t end = MIN(segment->p_offset + MIN(segment->p_filesz, left), segments->file_size);

        if (segment->p_type != PT_LOAD || (bool)(segment->p_flags & PF_X) != of_code)
            continue;
        for (uint64_t at = MAX(segment->p_offset, sizeof(Elf64_Ehdr)); at < end; at += HASH_STEP_BYTES) {
            size_t size = MIN(end - at, HASH_STEP_BYTES);

            if (!segments_read_at(segments, at, buffer, size, error))
                return false;
            *hash = XXH3_64bits_withSeed(buffer, size, *hash);
            left -= size;
        }
    }
    return true;
}

bool segments_file_offset(const struct segments *segments, uint64_t address, uint64_t *offset)
{
    for (size_t i = 0; i < segments->count; i++) {
        const Elf64_Phdr *segment = &segments->headers[i];

        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz) {
            *offset = segment->p_offset + (address - segment->p_vaddr);
            return true;
        }
    }
    return false;
}
