#include "recording/trace_frame.h"

#include <string.h>

uint32_t trace_frame_put(uint8_t *entry, const struct trace_chunk *chunk)
{
    uint8_t *place = trace_frame_place(entry);
    struct frame_entry header = {chunk->time, chunk->size, chunk->bytes != place};

    memcpy(entry, &header, sizeof(header));
    return sizeof(header) + (header.is_packed ? pack_zeros(place, chunk->bytes, chunk->size) : chunk->size);
}

uint32_t trace_frame_get(const uint8_t *entry, uint32_t left, struct trace_chunk *chunk,
                         uint8_t room[TRACE_CHUNK_BYTES + TRACE_CHUNK_PADDING])
{
    struct frame_entry header = {0};

    memcpy(&header, entry, MIN(left, sizeof(header)));
    if (left < sizeof(header) || header.size > TRACE_CHUNK_BYTES)
        return 0;
    entry += sizeof(header);
    left -= sizeof(header);
    uint32_t used = header.is_packed ? unpack_zeros(room, entry, header.size, left) : header.size;
    if (used > left)
        return 0;
    if (!header.is_packed)
        memcpy(room, entry, used);
    memset(room + header.size, 0, TRACE_CHUNK_PADDING);
    chunk->time = MAX(chunk->time, header.time);
    chunk->bytes = room;
    chunk->size = header.size;
    return sizeof(header) + used;
}
