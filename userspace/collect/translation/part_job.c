#include "collect/translation/part_job.h"

#include "base/packet.h"
#include "collect/system/descriptor.h"
#include "collect/workers/worker.h"
#include "recording/writer.h"
#include "translate/part_notes.h"

/* The first three are as module_job_put_contents() wants them. */
enum {
    FILE_MODULE,
    FILE_DEBUG,
    FILE_SHARED_DEBUG,
    FILE_PART
};

/* The part's attachment starts with this. */
struct part_request {
    struct control_answer segment;
    uint32_t has_debug;
    uint32_t has_shared_debug;
    uint64_t with_lines;
};

static bool describe_part(const struct worker_job *job, GByteArray *output, GError **error)
{
    g_autoptr(GBytes) attachment = packet_attachment_read(job->files[FILE_PART]);
    const struct part_request *request = g_bytes_get_data(attachment, NULL);
    g_autoptr(GBytes) part =
        g_bytes_new_from_bytes(attachment, sizeof *request, g_bytes_get_size(attachment) - sizeof *request);
    g_autoptr(CodeSegment) segment = code_segment_open(job->files[FILE_MODULE], request->segment.file_offset,
                                                       request->segment.size, error);
    g_autofree char *identity = segment ? code_segment_identity(segment, error) : NULL;
    g_autofree char *name = g_path_get_basename(job->text);
    g_autoptr(GBytes) code = NULL;
    struct worker_job own = *job;

    if (!identity)
        return false;
    if (!g_str_equal(identity, request->segment.identity))
        return fail(error, DBMBPF_ERROR_DAMAGED, "it was overwritten while it was being recorded");
    own.files[FILE_DEBUG] = request->has_debug ? job->files[FILE_DEBUG] : -1;
    own.files[FILE_SHARED_DEBUG] = request->has_shared_debug ? job->files[FILE_SHARED_DEBUG] : -1;
    g_autoptr(GBytes) segments = part_notes_write(part, segment, name, own.files[FILE_DEBUG], &code, error);
    g_autoptr(Notes) notes = segments ? notes_parse(segments, error) : NULL;

    return notes && module_job_put_contents(&own, identity, notes, code, request->with_lines, output, error);
}

/* Descriptors are sent without gaps, so the module stands in for debug files that it lacks. */
static struct module_contents *run_once(const struct part_source *source, GBytes *part, bool with_lines,
                                        GError **error)
{
    struct debug_files debug = source->debug;
    struct part_request request = {source->segment, debug.own >= 0, debug.shared >= 0, with_lines};
    g_autoptr(GByteArray) bytes =
        g_byte_array_append(g_byte_array_new(), (const guint8 *)&request, sizeof request);

    g_byte_array_append(bytes, g_bytes_get_data(part, NULL), (guint)g_bytes_get_size(part));
    g_auto(Descriptor) attachment = packet_attachment_new(bytes->data, bytes->len);
    struct worker_job job = {
        .run = describe_part,
        .files = {source->file, debug.own >= 0 ? debug.own : source->file,
                  debug.shared >= 0 ? debug.shared : source->file, attachment},
        .file_count = FILE_PART + 1,
        .limits = worker_limits_for(source->file, debug.own),
    };

    if (attachment < 0) {
        fail_errno(error, errno, "%s: cannot pass on what ran of it", source->path);
        return NULL;
    }
    job.limits.output = RECORDING_MAX_MODULE_BYTES;
    return module_job_take_contents(&job, source->path, -1, error);
}

/* DWARF that is damaged or huge must cost only the lines. */
struct module_contents *part_job_run(const struct part_source *source, GBytes *part, GError **error)
{
    g_autoptr(GError) failure = NULL;
    struct module_contents *contents = run_once(source, part, true, &failure);

    if (!contents && (contents = run_once(source, part, false, error)))
        contents->why_no_lines = g_strdup(failure->message);
    return contents;
}
