/* The numbers and the layout are those of DynamoRIO's trace_entry.h. */
#include "output/traces/drmemtrace.h"

#include "analysis/counts/owners.h"
#include "arch/processor.h"
#include "output/buffers/write_buffer.h"
#include "output/traces/each_reference.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The last version of the format that needs neither instructions' bytes nor branches' outcomes. */
#define VERSION 3
#define LINE_BYTES 64
#define PAGE_BYTES 4096
#define MICROSECONDS_FROM_1601_TO_1970 11644473600000000
/* This is above any thread ID of Linux, so adding it gives an ID that no real thread has. */
#define SPARE_TID_STEP (1U << 22)

enum entry_type {
    ENTRY_READ = 0,
    ENTRY_WRITE = 1,
    ENTRY_INSTRUCTION = 10,
    ENTRY_JUMP = 11,
    ENTRY_INDIRECT_JUMP = 12,
    ENTRY_CONDITIONAL_JUMP = 13,
    ENTRY_CALL = 14,
    ENTRY_INDIRECT_CALL = 15,
    ENTRY_RETURN = 16,
    ENTRY_THREAD = 22,
    ENTRY_THREAD_EXIT = 23,
    ENTRY_PROCESS = 24,
    ENTRY_HEADER = 25,
    ENTRY_FOOTER = 26,
    ENTRY_MARKER = 28,
};

enum marker_type {
    MARKER_TIME = 2,
    MARKER_CPU = 3,
    MARKER_FILE_TYPE = 9,
    MARKER_LINE_BYTES = 10,
    MARKER_VERSION = 12,
    MARKER_WINDOW = 14,
    MARKER_PAGE_BYTES = 18,
};

struct drmemtrace_entry {
    uint16_t type;
    uint16_t size; /* in a marker, its enum marker_type */
    uint64_t value;
} __attribute__((packed));

struct thread_file {
    char *path;
    uint64_t tid;
    uint64_t time;    /* of its last batch */
    uint64_t windows; /* how many it has begun; each gap starts a new one */
};

struct drmemtrace {
    char *folder;
    const struct recording *recording;
    GHashTable *files; /* by stream */
    /* How many files have each thread ID: exec keeps the ID, but drcachesim needs distinct ones. */
    GHashTable *tid_uses;
    uint64_t first_time;
    bool finished;
    const struct thread_file *open; /* the only open file, since there may be more threads than descriptors */
    struct write_buffer buffer;
};

static void free_file(void *data)
{
    g_free(((struct thread_file *)data)->path);
    g_free(data);
}

struct drmemtrace *drmemtrace_open(const char *folder, const struct recording *recording, GError **error)
{
    if (mkdir(folder, 0777) != 0 && errno != EEXIST) {
        fail_errno(error, errno, "cannot make the folder %s", folder);
        return NULL;
    }
    g_autoptr(GDir) entries = g_dir_open(folder, 0, error);
    if (!entries)
        return NULL;
    if (g_dir_read_name(entries)) {
        fail(error, DBMBPF_ERROR_USAGE, "%s is not empty; give -o a new folder", folder);
        return NULL;
    }
    struct drmemtrace *trace = g_new0(struct drmemtrace, 1);
    trace->folder = g_strdup(folder);
    trace->recording = recording;
    trace->files = g_hash_table_new_full(NULL, NULL, NULL, free_file);
    trace->tid_uses = g_hash_table_new(NULL, NULL);
    return trace;
}

void drmemtrace_free(struct drmemtrace *trace)
{
    if (!trace)
        return;

    g_autoptr(GList) files = g_hash_table_get_values(trace->files);
    if (trace->buffer.file)
        fclose(trace->buffer.file);
    for (const GList *link = files; link && !trace->finished; link = link->next)
        unlink(((const struct thread_file *)link->data)->path);
    g_hash_table_unref(trace->files);
    g_hash_table_unref(trace->tid_uses);
    g_free(trace->folder);
    g_free(trace);
}

static inline void put(struct write_buffer *buffer, enum entry_type type, uint64_t size, uint64_t value)
{
    struct drmemtrace_entry entry = {type, (uint16_t)size, value};

    memcpy(write_buffer_end(buffer), &entry, sizeof(entry));
    write_buffer_advance(buffer, write_buffer_end(buffer) + sizeof(entry));
}

static void put_fetch(void *buffer, const struct fetch *fetch, uint64_t address)
{
    static const uint8_t types[METRIC_NONE + 1] = {
        [METRIC_COND] = ENTRY_CONDITIONAL_JUMP,       [METRIC_JUMP] = ENTRY_JUMP,
        [METRIC_INDIRECT_JUMP] = ENTRY_INDIRECT_JUMP, [METRIC_CALL] = ENTRY_CALL,
        [METRIC_INDIRECT_CALL] = ENTRY_INDIRECT_CALL, [METRIC_RETURN] = ENTRY_RETURN,
    };

    put(buffer, types[fetch->kind] ? types[fetch->kind] : ENTRY_INSTRUCTION, fetch->length, address);
}

/*
 * A copy becomes one access for each cache line, and a rep instruction one for each element. An access with
 * an unknown address is left out.
 */
static void put_access(void *data, const struct reference *reference, bool writes, uint64_t address,
                       uint64_t count)
{
    struct write_buffer *buffer = data;
    uint64_t left = reference->is_unknown ? 0 : count * reference->bytes;

    while (left && !buffer->failure) {
        uint64_t size = reference->shape == SHAPE_COPIED ? MIN(left, LINE_BYTES - address % LINE_BYTES)
                                                         : reference->bytes;

        put(buffer, writes ? ENTRY_WRITE : ENTRY_READ, size, address);
        address += size;
        left -= size;
    }
}

static bool check(const struct drmemtrace *trace, GError **error)
{
    return !trace->open || !trace->buffer.failure ||
           fail_errno(error, trace->buffer.failure, "cannot write to %s", trace->open->path);
}

static bool close_file(struct drmemtrace *trace, GError **error)
{
    if (!trace->buffer.file)
        return true;
    write_buffer_flush(&trace->buffer);
    if (fclose(g_steal_pointer(&trace->buffer.file)) != 0 && !trace->buffer.failure)
        trace->buffer.failure = errno;
    return check(trace, error);
}

/* Makes `file` the one that the buffer writes to. */
static bool open_file(struct drmemtrace *trace, const struct thread_file *file, GError **error)
{
    if (file == trace->open)
        return true;
    if (!close_file(trace, error))
        return false;
    trace->open = file;
    trace->buffer.file = fopen(file->path, "ae");
    trace->buffer.failure = trace->buffer.file ? 0 : errno;
    return check(trace, error);
}

static struct thread_file *add_file(struct drmemtrace *trace, const struct thread *thread, uint32_t stream)
{
    struct thread_file *file = g_new0(struct thread_file, 1);
    void *tid = GUINT_TO_POINTER(thread->record.tid);
    guint uses = GPOINTER_TO_UINT(g_hash_table_lookup(trace->tid_uses, tid));

    g_hash_table_insert(trace->tid_uses, tid, GUINT_TO_POINTER(uses + 1));
    file->tid = thread->record.tid + (uint64_t)uses * SPARE_TID_STEP;
    file->path = g_strdup_printf("%s/drmemtrace.%u.%u.trace", trace->folder, thread->record.tid, stream);
    g_hash_table_insert(trace->files, GUINT_TO_POINTER(stream), file);
    return file;
}

static void put_header(struct write_buffer *buffer, const struct thread_file *file,
                       const struct thread *thread)
{
    put(buffer, ENTRY_HEADER, 0, VERSION);
    put(buffer, ENTRY_MARKER, MARKER_VERSION, VERSION);
    put(buffer, ENTRY_MARKER, MARKER_FILE_TYPE, machine.drmemtrace_flags);
    put(buffer, ENTRY_THREAD, sizeof(uint32_t), file->tid);
    put(buffer, ENTRY_PROCESS, sizeof(uint32_t), thread->process->pid);
    put(buffer, ENTRY_MARKER, MARKER_LINE_BYTES, LINE_BYTES);
    put(buffer, ENTRY_MARKER, MARKER_PAGE_BYTES, PAGE_BYTES);
}

static uint64_t timestamp_of(const struct drmemtrace *trace, uint64_t time)
{
    const struct recording_info *info = &trace->recording->info;

    return MICROSECONDS_FROM_1601_TO_1970 + (uint64_t)info->started_us +
           to_nanoseconds(MAX(time, trace->first_time) - trace->first_time, info->tsc_hz) / 1000;
}

bool drmemtrace_write(struct drmemtrace *trace, const struct thread *thread,
                      const struct reference_batch *batch, GError **error)
{
    struct thread_file *file = g_hash_table_lookup(trace->files, GUINT_TO_POINTER(batch->stream));
    bool is_new = !file;

    if (!trace->open)
        trace->first_time = batch->time;
    if (is_new)
        file = add_file(trace, thread, batch->stream);
    if (!open_file(trace, file, error))
        return false;
    if (is_new)
        put_header(&trace->buffer, file, thread);
    if (is_new || batch->time != file->time) {
        put(&trace->buffer, ENTRY_MARKER, MARKER_TIME, timestamp_of(trace, batch->time));
        /* The trace does not say where a thread ran, so each gets a processor of its own. */
        put(&trace->buffer, ENTRY_MARKER, MARKER_CPU, batch->stream);
    }
    if (is_new || batch->gap)
        put(&trace->buffer, ENTRY_MARKER, MARKER_WINDOW, file->windows++);
    file->time = batch->time;
    for_each_reference(batch, (struct reference_callbacks){put_fetch, put_access}, &trace->buffer);
    return check(trace, error);
}

bool drmemtrace_finish(struct drmemtrace *trace, GError **error)
{
    g_autoptr(GList) files = g_hash_table_get_values(trace->files);

    for (const GList *link = files; link; link = link->next) {
        const struct thread_file *file = link->data;

        if (!open_file(trace, file, error))
            return false;
        put(&trace->buffer, ENTRY_THREAD_EXIT, sizeof(uint32_t), file->tid);
        put(&trace->buffer, ENTRY_FOOTER, 0, 0);
    }
    return trace->finished = close_file(trace, error);
}
