/* Walks the single notes in the bytes that notes_append_segment() made. Private to this folder. */
#pragma once

#include "base/cursor.h"

struct note_walk {
    struct cursor segments;
    struct cursor segment;
    uint64_t segment_address;
    size_t alignment;
    bool skips_damage; /* go on with the next segment after a fault */
};

struct raw_note {
    uint64_t start;   /* the address of its header */
    uint64_t address; /* of the contents */
    struct cursor contents;
};

struct note_walk note_walk_start(GBytes *segments);
/* Finds the next note of an owner and type. False at the end, and at a fault. */
bool note_walk_next(struct note_walk *walk, const char *owner, uint32_t type, struct raw_note *note);
bool note_walk_check(const struct note_walk *walk, GError **error);

/* The address that a 32-bit field of the note's header points to. */
static inline uint64_t note_resolve(const struct raw_note *note, size_t field_offset, int32_t distance)
{
    return note->address + field_offset + (uint64_t)(int64_t)distance;
}

#define NOTE_ADDRESS(note, header, field)                                                                    \
    note_resolve(note, offsetof(__typeof__(header), field), (header).field)

/* Fails unless `version` is from `oldest` to LAYOUT_VERSION. */
bool note_check_version(uint32_t version, uint32_t oldest, GError **error);

/*
 * These take a file's segments, and give our notes at the addresses that they were linked for. The result is
 * the same wherever a tool has moved them. With 0 for `anchor` the module note is left where it lies.
 */
GBytes *notes_extract_module(GBytes *segments, uint64_t anchor);
GByteArray *notes_restore(GBytes *segments, uint64_t anchor, GError **error);
void notes_append_build_id(GByteArray *restored, GBytes *segments);
