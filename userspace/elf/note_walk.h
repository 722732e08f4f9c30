/*
 * Finds single notes in a file's PT_NOTE segments. Only this file knows how ELF frames a note.
 *
 * Notes are passed around, and stored in recordings, as one array of bytes that is called `segments`
 * throughout. For each segment it has three ULEB128s, which are the address, the alignment and the size, and
 * then the contents.
 */
#pragma once

#include "base/cursor.h"

void notes_append_segment(GByteArray *segments, uint64_t address, uint64_t alignment, GBytes *contents);
/* The GNU build ID in hexadecimal, for g_free(), or NULL. */
char *notes_find_build_id(GBytes *segments);

struct note_walk {
    struct cursor segments; /* at the next segment */
    struct cursor segment;  /* at the next note of the current one */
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
/* Finds the next note of an owner and type. False at the end, and at damage. */
bool note_walk_next(struct note_walk *walk, const char *owner, uint32_t type, struct raw_note *note);
/* After a walk has ended: fails if damage ended it. */
bool note_walk_check(const struct note_walk *walk, GError **error);

/* Our notes store an address as its distance from the field that holds it. This gives the address. */
static inline uint64_t note_resolve(const struct raw_note *note, size_t field_offset, int32_t distance)
{
    return note->address + field_offset + (uint64_t)(int64_t)distance;
}

/* The same for a field of `header`, which is a copy of the start of the note's contents. */
#define NOTE_ADDRESS(note, header, field)                                                                    \
    note_resolve(note, offsetof(__typeof__(header), field), (header).field)
