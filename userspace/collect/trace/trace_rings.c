#include "collect/trace/trace_rings.h"

#include "collect/arena/arena_file.h"

#include <sys/user.h>

/* So many of the chunks that a running thread has begun last may still change. */
#define OPEN_CHUNKS 2
#define CHUNK_SPACING (UINT64_C(2) * TRACE_CHUNK_BYTES)

static struct arena_thread read_thread(const struct ring_cursor *ring)
{
    struct arena_thread thread;

    arena_read(ring->arena, offsetof(struct arena, threads) + (ring->owner - 1) * sizeof(thread), &thread,
               sizeof(thread));
    return thread;
}

/*
 * Once a thread has left the recording, its open chunks are finished too. That is checked again after the
 * ring's header is read, so it holds for every chunk in `begun`. Another thread may take over the ring later,
 * but begins a chunk of its own.
 */
static void update_ring(struct ring_cursor *ring, bool seems_ended, bool is_last)
{
    struct trace_ring header;

    arena_read(ring->arena, ring->offset, &header, sizeof(header));
    ring->is_damaged |= header.begun < ring->ready || header.begun - ring->read > TRACE_RING_CHUNKS ||
                        header.first_chunk > 2 * CHUNK_SPACING;
    if (ring->is_damaged) {
        ring->ready = ring->read;
        return;
    }
    bool has_stopped = is_last || (seems_ended && header.begun > ring->ready && !read_thread(ring).current);

    ring->first_chunk = header.first_chunk;
    ring->gaps = header.gaps;
    ring->ready = MAX(ring->ready, header.begun - (has_stopped ? 0 : MIN(header.begun, OPEN_CHUNKS)));
}

/*
 * A real chunk takes at least a page of the arena's memory. By making its rings overlap, a process could
 * claim a million chunks, and keep the reader from all other processes. Then all its rings count as damaged.
 */
static void check_chunks_fit_arena(GPtrArray *rings, int arena)
{
    uint64_t chunks = 0;

    for (guint i = 0; i < rings->len; i++) {
        const struct ring_cursor *ring = rings->pdata[i];

        chunks += ring ? ring->ready - ring->read : 0;
    }
    if (!chunks || chunks <= descriptor_allocated_bytes(arena) / PAGE_SIZE)
        return;
    for (guint i = 0; i < rings->len; i++) {
        struct ring_cursor *ring = rings->pdata[i];

        if (ring) {
            ring->is_damaged = true;
            ring->ready = ring->read;
        }
    }
}

void trace_rings_update(GPtrArray *rings, int arena, uint32_t session, bool is_last)
{
    struct arena_header header;

    if (arena < 0 || !arena_read_header(arena, &header, NULL) || header.session != session)
        return;
    g_autofree struct arena_thread *threads =
        arena_read_table(arena, offsetof(struct arena, threads), header.thread_count, sizeof(*threads));

    g_ptr_array_set_size(rings, (int)MAX(rings->len, header.thread_count));
    for (uint32_t i = 0; i < header.thread_count; i++) {
        const struct arena_thread *thread = &threads[i];

        if (!rings->pdata[i] && thread->session == session && thread->trace &&
            thread->trace < ARENA_MAX_SLOTS) {
            struct ring_cursor ring = {arena, i + 1,
                                       .offset = arena_slot_offset(header.stride, thread->trace)};

            rings->pdata[i] = g_memdup2(&ring, sizeof(ring));
        }
        if (rings->pdata[i])
            update_ring(rings->pdata[i], !thread->current, is_last);
    }
    check_chunks_fit_arena(rings, arena);
}

static uint64_t chunk_offset(const struct ring_cursor *ring, uint64_t chunk)
{
    return ring->offset + ring->first_chunk + chunk % TRACE_RING_CHUNKS * CHUNK_SPACING;
}

/* A thread that was killed may not have written the time of its last chunk. */
uint64_t ring_cursor_chunk_time(const struct ring_cursor *ring, uint64_t chunk, uint64_t earlier)
{
    struct trace_sync sync;

    arena_read(ring->arena, chunk_offset(ring, chunk), &sync, sizeof(sync));
    return sync.tag == TRACE_TAG_SYNC ? MAX(sync.time, earlier) : earlier;
}

static uint32_t size_without_zeros(const uint8_t *bytes)
{
    static const uint8_t zeros[256];
    uint32_t size = TRACE_CHUNK_BYTES;

    while (size && memcmp(bytes + size - sizeof(zeros), zeros, sizeof(zeros)) == 0)
        size -= sizeof(zeros);
    while (size && !bytes[size - 1])
        size--;
    return size;
}

uint32_t ring_cursor_take_chunk(struct ring_cursor *ring, uint8_t *bytes)
{
    arena_read(ring->arena, chunk_offset(ring, ring->read), bytes, TRACE_CHUNK_BYTES);
    memset(bytes + TRACE_CHUNK_BYTES, 0, TRACE_CHUNK_PADDING);

    uint32_t size = size_without_zeros(bytes);
    /*
     * A chunk that is mostly empty suggests that its thread has ended, so its memory is freed. A busy
     * thread's chunks are full, and it will soon use them again.
     */
    if (size < TRACE_CHUNK_BYTES / 2)
        arena_clear(ring->arena, chunk_offset(ring, ring->read), TRACE_CHUNK_BYTES);
    ring->read++;
    arena_write(ring->arena, ring->offset + offsetof(struct trace_ring, read), &ring->read,
                sizeof(ring->read));
    return size;
}
