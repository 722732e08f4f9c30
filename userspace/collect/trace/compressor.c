#include "collect/trace/compressor.h"

#include <zstd.h>

#define MAX_THREADS 16
#define FRAMES_PER_THREAD 2
/* Negative levels are at most twice as fast, and lose up to nine tenths of the ratio. */
#define LEVEL 1
/* A trace that shrinks by more than this repeats itself, and is compressed faster with its zeros. */
#define REPETITIVE_RATIO 12

struct compressor {
    uint32_t capacity;
    unsigned max_pending;
    GThreadPool *threads;
    /* What is kept for the next frame, since fresh memory costs page faults: */
    GAsyncQueue *buffers;
    GAsyncQueue *tools;

    GMutex lock; /* guards the rest, and every frame's `is_packed` */
    GCond packed;
    unsigned pending;
    uint64_t total;
    bool is_repetitive; /* the last frame was */
};

struct tool {
    ZSTD_CCtx *zstd;
    uint8_t output[ZSTD_COMPRESSBOUND(TRACE_FRAME_MAX_BYTES)];
};

static struct tool *tool_new(void)
{
    struct tool *tool = g_new(struct tool, 1);

    tool->zstd = ZSTD_createCCtx();
    if (!tool->zstd)
        g_error("out of memory");
    ZSTD_CCtx_setParameter(tool->zstd, ZSTD_c_compressionLevel, LEVEL);
    return tool;
}

static void tool_free(void *tool)
{
    ZSTD_freeCCtx(((struct tool *)tool)->zstd);
    g_free(tool);
}

static void pack(void *job, void *data)
{
    struct compressor *compressor = data;
    struct frame *frame = job;
    struct tool *tool = g_async_queue_try_pop(compressor->tools);

    tool = tool ? tool : tool_new();
    size_t size =
        ZSTD_compress2(tool->zstd, tool->output, sizeof(tool->output), frame->chunks, frame->record.size);
    /* With room for the worst case, only an allocation can fail. */
    if (ZSTD_isError(size))
        g_error("cannot compress: %s", ZSTD_getErrorName(size));
    frame->data = g_memdup2(tool->output, size);
    frame->record.stored = (uint32_t)size;
    g_async_queue_push(compressor->tools, tool);
    g_async_queue_push_front(compressor->buffers, g_steal_pointer(&frame->chunks));

    g_mutex_lock(&compressor->lock);
    frame->is_packed = true;
    compressor->pending--;
    compressor->total += size;
    compressor->is_repetitive = frame->raw_size > REPETITIVE_RATIO * size;
    g_cond_broadcast(&compressor->packed);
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
        .tools = g_async_queue_new_full(tool_free),
    };
    g_mutex_init(&compressor->lock);
    g_cond_init(&compressor->packed);
    compressor->threads = g_thread_pool_new(pack, compressor, (int)threads, FALSE, NULL);
    return compressor;
}

void compressor_free(struct compressor *compressor)
{
    g_thread_pool_free(compressor->threads, FALSE, TRUE);
    g_async_queue_unref(compressor->buffers);
    g_async_queue_unref(compressor->tools);
    g_cond_clear(&compressor->packed);
    g_mutex_clear(&compressor->lock);
    g_free(compressor);
}

struct frame *compressor_begin_frame(struct compressor *compressor, uint32_t stream, uint64_t time)
{
    struct frame *frame = g_new(struct frame, 1);
    uint8_t *buffer = g_async_queue_try_pop(compressor->buffers);
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&compressor->lock);

    *frame = (struct frame){.record = {.stream = stream, .time = time},
                            .squeezes = !compressor->is_repetitive,
                            .chunks = buffer ? buffer : g_malloc(compressor->capacity)};
    return frame;
}

bool compressor_frame_is_full(const struct compressor *compressor, const struct frame *frame)
{
    return frame->record.size + TRACE_FRAME_MAX_ENTRY > compressor->capacity;
}

void compressor_submit(struct compressor *compressor, struct frame *frame)
{
    g_mutex_lock(&compressor->lock);
    while (compressor->pending == compressor->max_pending)
        g_cond_wait(&compressor->packed, &compressor->lock);
    compressor->pending++;
    g_mutex_unlock(&compressor->lock);
    g_thread_pool_push(compressor->threads, frame, NULL);
}

bool compressor_has_packed(struct compressor *compressor, const struct frame *frame)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&compressor->lock);

    return frame->is_packed;
}

void compressor_wait(struct compressor *compressor, const struct frame *frame)
{
    g_mutex_lock(&compressor->lock);
    while (!frame->is_packed)
        g_cond_wait(&compressor->packed, &compressor->lock);
    g_mutex_unlock(&compressor->lock);
}

void frame_free(void *frame)
{
    g_free(((struct frame *)frame)->chunks);
    g_free(((struct frame *)frame)->data);
    g_free(frame);
}

uint64_t compressor_total(struct compressor *compressor)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&compressor->lock);

    return compressor->total;
}
