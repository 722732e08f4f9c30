#include "output/backends/backend.h"

#include "analysis/bbv/vectors.h"
#include "analysis/report/report.h"
#include "output/backends/backend_code.h"
#include "output/backends/backend_trace.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#define OLDEST_VERSION 1

struct backend_feed {
    const struct backend_library *library;
    const struct recording *recording;
    struct backend_codes *codes;
    struct dbmbpf_backend backend;
};

bool backend_load(const char *path, struct backend_library *library, GError **error)
{
    /* Without a slash, dlopen() would look in the system's folders instead of this one. */
    g_autofree char *file = g_strconcat(strchr(path, '/') ? "" : "./", path, NULL);

    if (access(path, R_OK) != 0)
        return fail_errno(error, errno, "cannot read the backend %s", path);

    void *handle = g_file_test(file, G_FILE_TEST_IS_REGULAR) ? dlopen(file, RTLD_NOW) : NULL;
    if (!handle) {
        const char *cause = dlerror();

        return fail(error, DBMBPF_ERROR_FOREIGN,
                    "cannot load the backend %s: %s; build it with -shared -fPIC, and the libraries it needs",
                    path, cause ? cause : "it is not a file");
    }

    const uint32_t *version = dlsym(handle, "dbmbpf_backend_version");
    *library = (struct backend_library){path, dlsym(handle, "dbmbpf_backend_start")};
    if (version && (*version < OLDEST_VERSION || *version > DBMBPF_BACKEND_VERSION))
        return fail(error, DBMBPF_ERROR_VERSION,
                    "%s is for version %u of the backend API, but this dbmbpf has version %d; build it again "
                    "with this one's dbmbpf_backend.h",
                    path, *version, DBMBPF_BACKEND_VERSION);
    if (!version || !library->start)
        return fail(error, DBMBPF_ERROR_FOREIGN,
                    "%s is not a backend: it does not export %s; define that with DBMBPF_BACKEND() from "
                    "dbmbpf_backend.h",
                    path, version ? "dbmbpf_backend_start" : "dbmbpf_backend_version");
    return true;
}

/* A backend's callback returns NULL, or a complaint that says why it failed. */
static bool check(const struct backend_feed *feed, const char *complaint, GError **error)
{
    return !complaint ||
           fail(error, DBMBPF_ERROR_SYSTEM, "the backend %s failed: %s", feed->library->path, complaint);
}

static struct dbmbpf_counts counts_of(const uint64_t *metrics)
{
    return (struct dbmbpf_counts){
        .instructions = metrics[METRIC_INSTRUCTIONS],
        .loads = metrics[METRIC_LOADS],
        .stores = metrics[METRIC_STORES],
        .read_bytes = metrics[METRIC_READ_BYTES],
        .written_bytes = metrics[METRIC_WRITTEN_BYTES],
        .bytes = metrics[METRIC_BYTES],
    };
}

static const char *feed_region(struct backend_feed *feed, const struct row *row)
{
    bool has_counts = basis_has_counts(row_basis(feed->recording, row));
    struct dbmbpf_counts counts = counts_of(row->total), self = counts_of(row->self);
    struct dbmbpf_region region = {
        .name = backend_name(feed->codes, row->owner->region_name),
        .entries = row->owner->entries,
        .time_ns = row->owner->time_ns,
        .counts = has_counts ? &counts : NULL,
        .self_counts = has_counts ? &self : NULL,
        .exact = row_is_exact(feed->recording, row),
    };

    return feed->backend.region(feed->backend.data, &region);
}

static const char *feed_block(struct backend_feed *feed, const struct row *row)
{
    uint64_t executions = row->self[QUANTITY_EXECUTIONS], all = row->total[QUANTITY_EXECUTIONS];

    if (!row->place->block || all == 0)
        return NULL;

    struct dbmbpf_counts counts = counts_of(row->self);
    struct dbmbpf_block block = {
        .code = backend_code(feed->codes, row->place->module, row->place->block),
        .region = backend_name(feed->codes, row->owner->region_name),
        .executions = executions,
        .nested_executions = all - executions,
        .counts = &counts,
        .exact = row_is_exact(feed->recording, row),
    };
    return feed->backend.block(feed->backend.data, &block);
}

static bool feed_rows(struct backend_feed *feed, const struct join *join,
                      const char *(*feed_row)(struct backend_feed *feed, const struct row *row),
                      GError **error)
{
    const char *complaint = NULL;

    for (guint i = 0; !complaint && i < join->rows.items->len; i++)
        complaint = feed_row(feed, join->rows.items->pdata[i]);
    return check(feed, complaint, error);
}

/* `blocks` has an element for each block, by its ID, with its code already filled in. */
static const char *feed_interval(struct backend_feed *feed, const struct interval *interval,
                                 struct dbmbpf_visit *blocks)
{
    g_autofree const struct dbmbpf_visit **present =
        g_new(const struct dbmbpf_visit *, interval->entry_count);

    for (uint32_t i = 0; i < interval->entry_count; i++) {
        blocks[interval->entries[i].id].executions = interval->entries[i].executions;
        present[i] = &blocks[interval->entries[i].id];
    }

    struct dbmbpf_counts counts = counts_of(interval->metrics);
    struct dbmbpf_interval shown = {
        .pid = interval->thread->process->pid,
        .tid = interval->thread->record.tid,
        .start_ns = interval->start_ns,
        .end_ns = interval->end_ns,
        .counts = &counts,
        .visits = present,
        .visit_count = interval->entry_count,
    };
    return feed->backend.interval(feed->backend.data, &shown);
}

static bool feed_intervals(struct backend_feed *feed, GError **error)
{
    g_autoptr(Vectors) vectors = vectors_open(feed->recording, &(struct vector_selection){0}, error);

    if (!vectors)
        return false;

    g_autofree struct dbmbpf_visit *blocks = g_new0(struct dbmbpf_visit, vectors_block_count(vectors) + 1);
    for (uint32_t id = 1; id <= vectors_block_count(vectors); id++) {
        const struct vector_block *block = vectors_block(vectors, id);

        blocks[id].code = backend_code(feed->codes, block->module, block->block);
    }
    for (const struct interval *interval; (interval = vectors_next(vectors, error));) {
        if (!check(feed, feed_interval(feed, interval, blocks), error))
            return false;
    }
    return !*error;
}

struct document *backend_run(const struct backend_library *library, const char *argument,
                             const struct recording *recording, GError **error)
{
    g_autoptr(BackendCodes) codes = backend_codes_new();
    struct backend_feed feed = {
        library, recording, codes, {.argument = argument, .recording = recording->path}};
    const struct dbmbpf_backend *backend = &feed.backend;
    g_autoptr(Join) regions = join_new_by(recording, "region", error);

    if (!regions || !check(&feed, library->start(&feed.backend), error) ||
        (backend->region && !feed_rows(&feed, regions, feed_region, error)))
        return NULL;

    g_autoptr(Join) blocks = backend->block ? join_new_by(recording, "region,block", error) : NULL;
    if (backend->block && !(blocks && feed_rows(&feed, blocks, feed_block, error)))
        return NULL;

    g_autoptr(Document) remarks = report_start(regions);
    if (backend->interval && !vectors_are_recorded(recording))
        document_add_notice(remarks, "no_intervals",
                            "The backend got no intervals, since the recording holds only a sample of what "
                            "ran; record it again with --interval.");
    else if (backend->interval && !feed_intervals(&feed, error))
        return NULL;

    const char *complaint = NULL;
    if (backend->trace && !(backend_feed_trace(backend, codes, regions, remarks, &complaint, error) &&
                            check(&feed, complaint, error)))
        return NULL;
    if (backend->shutdown && !check(&feed, backend->shutdown(backend->data), error))
        return NULL;
    return g_steal_pointer(&remarks);
}
