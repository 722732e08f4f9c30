#include "elf/image.h"

#include "elf/segments.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

/* The module note comes before the function notes, so it lies this near the start of its segment. */
#define MODULE_SEGMENT_BYTES 4096
#define HASH_STEP_BYTES (256U << 10)
/* Data does not change what the counts mean, so a program with very much of it is not read to its end. */
#define MAX_HASHED_DATA_BYTES (64U << 20)

struct image {
    int fd;
    char *label;
    uint64_t size;
    Elf64_Phdr *segments;
    size_t segment_count;
    struct module_note module;
    uint64_t build_hash;
    /* Read when first needed: */
    GBytes *note_segments;
    char *identity;
    struct notes *notes;
};

static bool fail_truncated(GError **error)
{
    return fail(error, DBMBPF_ERROR_DAMAGED, "the file is truncated; build or copy it again");
}

static bool read_at(const struct image *image, uint64_t offset, void *buffer, size_t size, GError **error)
{
    if (offset > image->size || size > image->size - offset)
        return fail_truncated(error);
    for (size_t done = 0; done < size;) {
        ssize_t got =
            TEMP_FAILURE_RETRY(pread(image->fd, (char *)buffer + done, size - done, (off_t)(offset + done)));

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
        header->e_machine != EM_X86_64)
        return fail(error, DBMBPF_ERROR_FOREIGN,
                    "it is not for x86-64, the only target that dbmbpf supports");
    if (header->e_type == ET_REL)
        return fail(
            error, DBMBPF_ERROR_FOREIGN,
            "it is an object file that is not linked yet; link it with dbmbpf-cc and name the result");
    if (header->e_type != ET_EXEC && header->e_type != ET_DYN)
        return fail(error, DBMBPF_ERROR_FOREIGN, "it is neither an executable nor a shared library");
    if (header->e_phentsize != sizeof(Elf64_Phdr))
        return fail(error, DBMBPF_ERROR_DAMAGED, "its program headers are damaged");
    if (header->e_phnum > IMAGE_MAX_SEGMENTS)
        return fail(error, DBMBPF_ERROR_LIMIT, "it has more than %d segments", IMAGE_MAX_SEGMENTS);
    return true;
}

static bool read_headers(struct image *image, GError **error)
{
    struct stat status;
    Elf64_Ehdr header = {0};

    if (fstat(image->fd, &status) != 0)
        return fail_errno(error, errno, "cannot read it");
    image->size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    if (!read_at(image, 0, &header, MIN(sizeof header, image->size), error))
        return false;
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return fail(error, DBMBPF_ERROR_FOREIGN,
                    "it is not an ELF file; name an executable or shared library built with dbmbpf-cc");
    if (image->size < sizeof header)
        return fail_truncated(error);
    if (!check_header(&header, error))
        return false;
    image->segments = g_new0(Elf64_Phdr, header.e_phnum);
    image->segment_count = header.e_phnum;
    return read_at(image, header.e_phoff, image->segments, image->segment_count * sizeof(Elf64_Phdr), error);
}

static bool append_note_segment(const struct image *image, const Elf64_Phdr *segment, GByteArray *segments,
                                GError **error)
{
    if (segment->p_filesz > IMAGE_MAX_NOTE_BYTES || segments->len + segment->p_filesz > IMAGE_MAX_NOTE_BYTES)
        return fail(error, DBMBPF_ERROR_LIMIT, "it has more than %u MiB of notes",
                    IMAGE_MAX_NOTE_BYTES >> 20);

    void *buffer = g_malloc(segment->p_filesz);
    g_autoptr(GBytes) contents = g_bytes_new_take(buffer, segment->p_filesz);
    if (!read_at(image, segment->p_offset, buffer, segment->p_filesz, error))
        return false;
    notes_append_segment(segments, segment->p_vaddr, segment->p_align, contents);
    return true;
}

static GBytes *read_note_segments(const struct image *image, bool module_only, GError **error)
{
    g_autoptr(GByteArray) segments = g_byte_array_new();

    for (size_t i = 0; i < image->segment_count; i++) {
        Elf64_Phdr segment = image->segments[i];

        if (module_only)
            segment.p_filesz = MIN(segment.p_filesz, MODULE_SEGMENT_BYTES);
        if (segment.p_type == PT_NOTE && !append_note_segment(image, &segment, segments, error))
            return NULL;
    }
    return g_byte_array_free_to_bytes(g_steal_pointer(&segments));
}

static bool read_module_note(struct image *image, bool quickly, GError **error)
{
    g_autoptr(GBytes) segments = read_note_segments(image, quickly, error);

    image->build_hash = segments ? notes_hash_build_id(segments) : 0;
    return segments && notes_parse_module(segments, &image->module, error) &&
           note_check_version(image->module.version, LAYOUT_VERSION, error);
}

bool image_has_notes(int fd)
{
    struct image image = {.fd = fd};
    g_autoptr(GError) error = NULL;
    bool found = read_headers(&image, &error) && read_module_note(&image, true, &error);

    g_free(image.segments);
    return found || g_error_matches(error, DBMBPF_ERROR, DBMBPF_ERROR_VERSION);
}

/* Names the file in the error. Returns NULL for the caller to pass on. */
static void *blame(const struct image *image, GError **error)
{
    g_prefix_error(error, "%s: ", image->label);
    return NULL;
}

static struct image *image_new(int fd, const char *label, GError **error)
{
    g_autoptr(Image) image = g_new0(struct image, 1);

    image->label = g_strdup(label);
    image->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (image->fd < 0) {
        fail_errno(error, errno, "cannot keep %s open", label);
        return NULL;
    }
    return g_steal_pointer(&image);
}

struct image *image_open(int fd, const char *label, GError **error)
{
    g_autoptr(Image) image = image_new(fd, label, error);

    if (!image)
        return NULL;
    /* The quick look may cut a note short, so only the full one can say what is wrong. */
    if (!read_headers(image, error) ||
        !(read_module_note(image, true, NULL) || read_module_note(image, false, error)))
        return blame(image, error);
    return g_steal_pointer(&image);
}

void image_encode(const struct image *image, GByteArray *bytes)
{
    bytes_append_uleb(bytes, image->size);
    bytes_append_uleb(bytes, image->build_hash);
    g_byte_array_append(bytes, (const guint8 *)&image->module, sizeof(image->module));
    bytes_append_uleb(bytes, image->segment_count);
    g_byte_array_append(bytes, (const guint8 *)image->segments,
                        (guint)(image->segment_count * sizeof(Elf64_Phdr)));
}

struct image *image_decode(struct cursor *cursor, int fd, const char *label, GError **error)
{
    g_autoptr(Image) image = image_new(fd, label, error);

    if (!image)
        return NULL;
    image->size = cursor_uleb(cursor);
    image->build_hash = cursor_uleb(cursor);
    cursor_copy(cursor, &image->module, sizeof(image->module));
    image->segment_count = cursor_uleb_max(cursor, IMAGE_MAX_SEGMENTS);
    image->segments = g_new0(Elf64_Phdr, image->segment_count + 1);
    cursor_copy(cursor, image->segments, image->segment_count * sizeof(Elf64_Phdr));
    return cursor_check(cursor, "the summary of its headers", error) ? g_steal_pointer(&image)
                                                                     : blame(image, error);
}

void image_free(struct image *image)
{
    if (!image)
        return;
    if (image->fd >= 0)
        close(image->fd);
    notes_free(image->notes);
    g_bytes_unref(image->note_segments);
    g_free(image->identity);
    g_free(image->segments);
    g_free(image->label);
    g_free(image);
}

int image_fd(const struct image *image)
{
    return image->fd;
}

const char *image_label(const struct image *image)
{
    return image->label;
}

const struct module_note *image_module(const struct image *image)
{
    return &image->module;
}

uint64_t image_build_hash(const struct image *image)
{
    return image->build_hash;
}

static GBytes *all_note_segments(struct image *image, GError **error)
{
    if (!image->note_segments)
        image->note_segments = read_note_segments(image, false, error);
    return image->note_segments;
}

/* Adds the segments of code, or the others. It leaves out the ELF header, which stripping changes. */
static bool hash_segments(const struct image *image, bool of_code, uint64_t *hash, GError **error)
{
    g_autofree uint8_t *buffer = g_malloc(HASH_STEP_BYTES);
    uint64_t left = of_code ? 4ULL * IMAGE_MAX_CODE_BYTES : MAX_HASHED_DATA_BYTES;

    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        uint64_t end = MIN(segment->p_offset + MIN(segment->p_filesz, left), image->size);

        if (segment->p_type != PT_LOAD || (bool)(segment->p_flags & PF_X) != of_code)
            continue;
        for (uint64_t at = MAX(segment->p_offset, sizeof(Elf64_Ehdr)); at < end; at += HASH_STEP_BYTES) {
            size_t size = MIN(end - at, HASH_STEP_BYTES);

            if (!read_at(image, at, buffer, size, error))
                return false;
            *hash = XXH3_64bits_withSeed(buffer, size, *hash);
            left -= size;
        }
    }
    return true;
}

const char *image_identity(struct image *image, GError **error)
{
    if (image->identity)
        return image->identity;

    GBytes *notes = all_note_segments(image, error);
    uint64_t hash = notes ? XXH3_64bits(g_bytes_get_data(notes, NULL), g_bytes_get_size(notes)) : 0;
    if (!notes || !hash_segments(image, true, &hash, error) || !hash_segments(image, false, &hash, error))
        return blame(image, error);

    g_autofree char *build_id = notes_find_build_id(notes);
    image->identity = identity_new(build_id ? build_id : "", hash);
    return image->identity;
}

char *identity_new(const char *build_id, uint64_t hash)
{
    return g_strdup_printf("%s-%016" PRIx64, build_id, hash);
}

char *identity_build_id(const char *identity)
{
    return g_strndup(identity, strcspn(identity, "-"));
}

const struct notes *image_notes(struct image *image, GError **error)
{
    if (!image->notes && all_note_segments(image, error))
        image->notes = notes_parse(image->note_segments, error);
    return image->notes ? image->notes : blame(image, error);
}

bool image_file_offset(const struct image *image, uint64_t address, uint64_t *offset)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];

        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz) {
            *offset = segment->p_offset + (address - segment->p_vaddr);
            return true;
        }
    }
    return false;
}

struct address_range image_executable_range(const struct image *image)
{
    struct address_range range = {0, 0};

    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];

        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        range.start = range.end ? MIN(range.start, segment->p_vaddr) : segment->p_vaddr;
        range.end = MAX(range.end, segment->p_vaddr + segment->p_memsz);
    }
    return range;
}

uint64_t image_claimed_size(const struct image *image)
{
    uint64_t size = 0;

    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];

        if (segment->p_type == PT_NOTE || (segment->p_type == PT_LOAD && segment->p_flags & PF_X))
            size += MIN(segment->p_filesz, UINT32_MAX);
    }
    return size;
}

static bool read_function(const struct image *image, const struct function *function, uint8_t *code,
                          GError **error)
{
    uint64_t size = function->code.end - function->code.start;
    uint64_t offset = 0;

    if (!function_has_blocks(function) || size == 0)
        return true;
    if (!image_file_offset(image, function->code.start, &offset))
        return fail(error, DBMBPF_ERROR_DAMAGED, "the file has no code for %s at %#" PRIx64, function->name,
                    function->code.start);
    return read_at(image, offset, code + function->code_offset, size, error);
}

GBytes *image_read_code(struct image *image, GError **error)
{
    const struct notes *notes = image_notes(image, error);

    if (!notes)
        return NULL;
    if (notes->code_size > IMAGE_MAX_CODE_BYTES) {
        fail(error, DBMBPF_ERROR_LIMIT, "it has more than %u MiB of counted code",
             IMAGE_MAX_CODE_BYTES >> 20);
        return blame(image, error);
    }

    g_autofree uint8_t *code = g_malloc(notes->code_size);
    for (uint32_t i = 0; i < notes->function_count; i++) {
        if (!read_function(image, &notes->functions[i], code, error))
            return blame(image, error);
    }
    return g_bytes_new_take(g_steal_pointer(&code), notes->code_size);
}
