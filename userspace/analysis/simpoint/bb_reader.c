#include "analysis/simpoint/bb_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define CHUNK_BYTES 65536
#define QUOTED_BYTES 24
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct bb_reader {
    gzFile file;
    FILE *copy;      /* of what came through a pipe, which cannot be read again */
    GString *buffer; /* the text from `offset` on, of which the first `used` bytes have been parsed */
    uint64_t offset;
    size_t used;
    struct bb_pair *pairs;
    size_t capacity;
    struct bb_line line;
};

/*
 * Lines that start like this are skipped: comments, exp-bbv's block map (F:), and what the Pin profilers of
 * PinPoints and LoopPoint put among their vectors. Others are refused, since one may be a damaged vector.
 */
static const char *const remarks[] = {
    "#",
    "C:",
    "F:",
    "G:",
    "GM:",
    "GS:",
    "I:",
    "M:",
    "P:",
    "S:",
    "Block id:",
    "Dynamic instruction count",
    "Dynamic unfiltered instruction count",
    "End of bb",
    "SliceSize:",
};

/* Takes over the descriptor. It may be -1, with errno saying why. */
static bool read_from(struct bb_reader *reader, int fd, GError **error)
{
    gzclose(reader->file);
    reader->file = fd < 0 ? NULL : gzdopen(fd, "rb");
    if (!reader->file)
        return fail_errno(error, errno, "cannot open it");
    gzbuffer(reader->file, CHUNK_BYTES / 2);
    return true;
}

struct bb_reader *bb_reader_open(const char *path, GError **error)
{
    g_autoptr(BbReader) reader = g_new0(struct bb_reader, 1);
    int fd = g_str_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);

    reader->buffer = g_string_new(NULL);
    if (!read_from(reader, fd, error))
        return NULL;
    if (lseek(fd, 0, SEEK_CUR) < 0 && !(reader->copy = tmpfile())) {
        fail_errno(error, errno, "cannot keep a copy in /tmp; name a file instead of a pipe");
        return NULL;
    }
    return g_steal_pointer(&reader);
}

void bb_reader_free(struct bb_reader *reader)
{
    if (!reader)
        return;
    gzclose(reader->file);
    if (reader->copy)
        fclose(reader->copy);
    g_string_free(reader->buffer, TRUE);
    g_free(reader->pairs);
    g_free(reader);
}

static bool check_stream(const struct bb_reader *reader, GError **error)
{
    int cause = errno, code = Z_OK;

    gzerror(reader->file, &code);
    if (code == Z_ERRNO)
        return fail_errno(error, cause, "cannot read it");
    return code == Z_OK || fail(error, DBMBPF_ERROR_DAMAGED, "the gzip data is %s; copy or compress it again",
                                code == Z_BUF_ERROR ? "truncated" : "damaged");
}

/*
 * Turns CR into a newline, and the CR of CRLF into a blank. A CR at the buffer's end waits for the next byte.
 */
static void end_lines_at_returns(GString *buffer, size_t from)
{
    char *end = buffer->str + buffer->len;

    for (char *at = buffer->str + from; (at = memchr(at, '\r', (size_t)(end - at))) && at + 1 < end; at++)
        *at = at[1] == '\n' ? ' ' : '\n';
}

/* Drops the used part of the buffer, and reads more. At the end of the file it adds nothing. */
static bool fill(struct bb_reader *reader, GError **error)
{
    GString *buffer = g_string_erase(reader->buffer, 0, (gssize)reader->used);
    size_t kept = buffer->len;

    reader->offset += reader->used;
    reader->used = 0;
    g_string_set_size(buffer, kept + CHUNK_BYTES);

    int got = gzread(reader->file, buffer->str + kept, CHUNK_BYTES);
    size_t added = (size_t)MAX(got, 0);
    g_string_truncate(buffer, kept + added);
    if (!check_stream(reader, error))
        return false;
    if (reader->copy && (fwrite(buffer->str + kept, 1, added, reader->copy) != added || fflush(reader->copy)))
        return fail_errno(error, errno, "cannot keep a copy in /tmp; name a file instead of a pipe");
    end_lines_at_returns(buffer, kept ? kept - 1 : 0);
    return true;
}

/*
 * Returns the next line, with a NUL at `*end` in place of its newline. NULL at the end of the file, or after
 * an error.
 */
static const char *next_text(struct bb_reader *reader, const char **end, GError **error)
{
    reader->line.number++;
    for (size_t searched = 0;;) {
        char *start = reader->buffer->str + reader->used;
        size_t length = reader->buffer->len - reader->used;
        char *newline = memchr(start + searched, '\n', length - searched);

        if (newline) {
            reader->line.offset = reader->offset + reader->used;
            reader->used += (size_t)(newline - start) + 1;
            *newline = '\0';
            *end = newline;
            return start;
        }
        if (length > BB_MAX_LINE_BYTES) {
            fail(error, DBMBPF_ERROR_LIMIT, "line %" PRIu64 " is longer than the limit of %d MiB",
                 reader->line.number, BB_MAX_LINE_BYTES >> 20);
            return NULL;
        }
        if (!fill(reader, error) || reader->buffer->len == 0)
            return NULL;
        /* The last line may lack its newline. */
        if (reader->buffer->len == length)
            g_string_append_c(reader->buffer, '\n');
        searched = length ? length - 1 : 0;
    }
}

static const char *skip_blanks(const char *text)
{
    while (*text == ' ' || *text == '\t' || *text == '\r')
        text++;
    return text;
}

/* Reads ":NUMBER" and returns what follows. Returns NULL if it is not there, or is too large. */
static const char *parse_field(const char *text, uint64_t *value)
{
    uint64_t number = 0;

    if (text[0] != ':' || (unsigned)(text[1] - '0') > 9)
        return NULL;
    for (text++; (unsigned)(*text - '0') <= 9; text++) {
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, (unsigned)(*text - '0'), &number))
            return NULL;
    }
    *value = number;
    return text;
}

static bool fail_at(const struct bb_reader *reader, const char *text, const char *expected, GError **error)
{
    return fail(error, DBMBPF_ERROR_DAMAGED, "line %" PRIu64 ": found '%.*s' where %s should be",
                reader->line.number, (int)MIN(strcspn(text, "\r"), QUOTED_BYTES), text, expected);
}

static bool parse_pairs(struct bb_reader *reader, const char *text, const char *end, GError **error)
{
    size_t count = 0;
    uint64_t sum = 0;

    for (text = skip_blanks(text); text != end; count++) {
        struct bb_pair pair;
        const char *middle = parse_field(text, &pair.id);
        const char *after = middle ? parse_field(middle, &pair.instructions) : NULL;
        const char *next = after ? skip_blanks(after) : NULL;

        if (!after || (next == after && next != end))
            return fail_at(reader, text, ":ID:COUNT, with two whole numbers below 2^64,", error);
        if (__builtin_add_overflow(sum, pair.instructions, &sum))
            return fail(error, DBMBPF_ERROR_LIMIT, "line %" PRIu64 ": the counts add up to 2^64 or more",
                        reader->line.number);
        if (count == reader->capacity) {
            reader->capacity = 2 * count + 64;
            reader->pairs = g_renew(struct bb_pair, reader->pairs, reader->capacity);
        }
        reader->pairs[count] = pair;
        text = next;
    }
    reader->line.pairs = reader->pairs;
    reader->line.pair_count = count;
    reader->line.instructions = sum;
    return true;
}

static bool is_remark(const char *text)
{
    for (size_t i = 0; i < G_N_ELEMENTS(remarks); i++) {
        if (g_str_has_prefix(text, remarks[i]))
            return true;
    }
    return false;
}

const struct bb_line *bb_reader_next(struct bb_reader *reader, GError **error)
{
    const char *text, *end = NULL;

    while ((text = next_text(reader, &end, error))) {
        if (memchr(text, '\0', (size_t)(end - text))) {
            fail(error, DBMBPF_ERROR_FOREIGN,
                 "line %" PRIu64
                 " is not ASCII or UTF-8 text; give a .bb file, plain or gzipped, or the name of "
                 "an uncompressed recording",
                 reader->line.number);
            return NULL;
        }
        /* Files that were concatenated may have a byte order mark wherever one of them began. */
        text = skip_blanks(text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
        if (*text == 'T')
            return parse_pairs(reader, text + 1, end, error) ? &reader->line : NULL;
        if (text != end && !is_remark(text)) {
            fail_at(reader, text, "a vector (T:ID:COUNT :ID:COUNT ...) or a comment (#)", error);
            return NULL;
        }
    }
    return NULL;
}

bool bb_reader_seek(struct bb_reader *reader, uint64_t offset, GError **error)
{
    uint64_t unused = reader->offset + reader->used;

    /*
     * Use the buffer if possible: to seek backward in gzip data, even by a byte, is to decompress it all
     * again.
     */
    if (offset >= unused && offset < reader->offset + reader->buffer->len) {
        reader->used += offset - unused;
        return true;
    }
    if (reader->copy) {
        rewind(reader->copy);

        int fd = dup(fileno(reader->copy));
        g_clear_pointer(&reader->copy, fclose);
        if (!read_from(reader, fd, error))
            return false;
    }
    g_string_truncate(reader->buffer, 0);
    reader->offset = offset;
    reader->used = 0;
    return gzseek(reader->file, (z_off_t)offset, SEEK_SET) >= 0 ||
           fail_errno(error, errno, "cannot read it again");
}
