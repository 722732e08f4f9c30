#include "collect/trace/compressor.h"

#include "collect/system/locked.h"

#include <zstd.h>

#define MAX_THREADS 16
#define FRAMES_PER_THREAD 2
/* zstd's negative levels are at most twice as fast as this one, and lose up to nine tenths of the ratio. */
#define LEVEL 1
/*
 * A trace that shrinks by more than this repeats itself. It is compressed faster if it is not packed first.
 */
#define REPETITIVE_RATIO 12

struct compressor {
    uint32_t capacity;
    unsigned max_pending;
    GThreadPool *threads;
    /* These are reused from frame to frame, since fresh memory costs page faults: */
    GAsyncQueue *buffers;
    GAsyncQueue *workspaces;

    GMutex lock; /* guards the rest, and every frame's `is_done` */
    GCond frame_done;
    unsigned pending; /* frames that are submitted but not done */
    uint64_t total;
    bool is_repetitive; /* the last frame that was compressed had more than REPETITIVE_RATIO */
};

struct zstd_workspace {
    ZSTD_CCtx *zstd;
    uint8_t output[ZSTD_COMPRESSBOUND(TRACE_FRAME_MAX_BYTES)];
};

static struct zstd_workspace *workspace_new(void)
{
    struct zstd_workspace *workspace = g_new(struct zstd_workspace, 1);

    workspace->zstd = ZSTD_createCCtx();
    if (!workspace->zstd)
        g_error("out of memory");
    ZSTD_CCtx_setParameter(workspace->zstd, ZSTD_c_compressionLevel, LEVEL);
    return workspace;
}

static void workspace_free(void *workspace)
{
    ZSTD_freeCCtx(((struct zstd_workspace *)workspace)->zstd);
    g_free(workspace);
}

static void compress_frame(void *job, void *data)
{
    struct compressor *compressor = data;
    struct compressor_frame *frame = job;
    struct zstd_workspace *workspace = g_async_queue_try_pop(compressor->workspaces);

    workspace = workspace ? workspace : workspace_new();
    size_t size = ZSTD_compress2(workspace->zstd, workspace->output, sizeof(workspace->output),
                                 frame->entries, frame->record.size);
    /* With room for the worst case, only an allocation can fail. */
    if (ZSTD_isError(size))
        g_error("cannot compress: %s", ZSTD_getErrorName(size));
    frame->compressed = g_memdup2(workspace->output, size);
    frame->record.stored = (uint32_t)size;
    g_async_queue_push(compressor->workspaces, workspace);
    g_async_queue_push_front(compressor->buffers, g_steal_pointer(&frame->entries));

    g_mutex_lock(&compressor->lock);
    frame->is_done = true;
    compressor->pending--;
    compressor->total += size;
    compressor->is_repetitive = frame->raw_size > REPETITIVE_RATIO * size;
    g_cond_broadcast(&compressor->frame_done);
    g_mutex_unlock(&compressor->lock);
}

struct compressor *compressor_new(uint32_t capacity)
{
    struct compressor *compressor = g_new(struct compressor, 1);
    unsigned threads = MIN(g_get_num_processors(), MAX_THREADS);

    *compressor = (struct compressor){
        .capacity = CLAMP(capacity, TRACE_FRAME_MAX_ENTRY, TRACE_FRAME_MAX_BYTES),
        .max_pending = threads * FRAMES_PER_THREAD,
        .buffers = g_async_queue_new_full(g_free),
        .workspaces = g_async_queue_new_full(workspace_free),
    };
    g_mutex_init(&compressor->lock);
    g_cond_init(&compressor->frame_done);
    compressor->threads = g_thread_pool_new(compress_frame, compressor, (int)threads, FALSE, NULL);
    return compressor;
}

void compressor_free(struct compressor *compressor)
{
    g_thread_pool_free(compressor->threads, FALSE, TRUE);
    g_async_queue_unref(compressor->buffers);
    g_async_queue_unref(compressor->workspaces);
    g_cond_clear(&compressor->frame_done);
    g_mutex_clear(&compressor->lock);
    g_free(compressor);
}

struct compressor_frame *compressor_begin_frame(struct compressor *compressor, uint32_t stream, uint64_t time)
{
    struct compressor_frame *frame = g_new(struct compressor_frame, 1);
    uint8_t *buffer = g_async_queue_try_pop(compressor->buffers);
    LOCKED(&compressor->lock);

    *frame = (struct compressor_frame){.record = {.stream = stream, .time = time},
                                       .packs = !compressor->is_repetitive,
                                       .entries = buffer ? buffer : g_malloc(compressor->capacity)};
    return frame;
}

bool compressor_frame_is_full(const struct compressor *compressor, const struct compressor_frame *frame)
{
    return frame->record.size + TRACE_FRAME_MAX_ENTRY > compressor->capacity;
}

void compressor_submit(struct compressor *compressor, struct compressor_frame *frame)
{
    g_mutex_lock(&compressor->lock);
    while (compressor->pending == compressor->max_pending)
        g_cond_wait(&compressor->frame_done, &compressor->lock);
    compressor->pending++;
    g_mutex_unlock(&compressor->lock);
    g_thread_pool_push(compressor->threads, frame, NULL);
}

bool compressor_is_done(struct compressor *compressor, const struct compressor_frame *frame)
{
    LOCKED(&compressor->lock);

    return frame->is_done;
}

void compressor_wait(struct compressor *compressor, const struct compressor_frame *frame)
{
    g_mutex_lock(&compressor->lock);
    while (!frame->is_done)
        g_cond_wait(&compressor->frame_done, &compressor->lock);
    g_mutex_unlock(&compressor->lock);
}

void compressor_frame_free(void *frame)
{
    g_free(((struct compressor_frame *)frame)->entries);
    g_free(((struct compressor_frame *)frame)->compressed);
    g_free(frame);
}

uint64_t compressor_total(struct compressor *compressor)
{
    LOCKED(&compressor->lock);

    return compressor->total;
}
