#include "elf/moved_notes.h"

#include "elf/note_walk.h"
#include "layout/note.h"

#include <elf.h>

/*
 * Damage in one segment must not hide the next: other owners' segments may have any alignment, or be what a
 * tool has left behind.
 */
static struct note_walk start_lenient_walk(GBytes *segments)
{
    struct note_walk walk = note_walk_start(segments);

    walk.skips_damage = true;
    return walk;
}

/* Appends the part of the walk's segment from `start` to `end`, as if it lay `shift` bytes further on. */
static void append_part(GByteArray *restored, const struct note_walk *walk, uint64_t start, uint64_t end,
                        uint64_t shift)
{
    g_autoptr(GBytes) part =
        g_bytes_new_static(walk->segment.data + (start - walk->segment_address), end - start);

    notes_append_segment(restored, start + shift, NOTE_ALIGNMENT, part);
}

static uint64_t end_of(const struct raw_note *note)
{
    return note->address + note->contents.size;
}

/* How far a note must move for its pointer to the anchor, at `field_offset`, to be right again. */
static uint64_t shift_of(const struct raw_note *note, size_t field_offset, uint64_t anchor)
{
    struct cursor contents = note->contents;
    int32_t distance = 0;

    cursor_take(&contents, field_offset);
    cursor_copy(&contents, &distance, sizeof distance);
    return anchor - note_resolve(note, field_offset, distance);
}

GBytes *notes_extract_module(GBytes *segments, uint64_t anchor)
{
    GByteArray *restored = g_byte_array_new();
    struct note_walk walk = start_lenient_walk(segments);
    struct raw_note note;

    if (note_walk_next(&walk, NOTE_OWNER, NOTE_MODULE, &note))
        append_part(restored, &walk, note.start, end_of(&note),
                    anchor ? shift_of(&note, offsetof(struct note_module, anchor), anchor) : 0);
    return g_byte_array_free_to_bytes(restored);
}

/* The function notes and the anchor note are one section, so they have all moved by the same distance. */
static bool restore_functions(GByteArray *restored, GBytes *segments, uint64_t anchor, GError **error)
{
    struct note_walk anchor_walk = start_lenient_walk(segments), walk = anchor_walk;
    struct raw_note pointer, note;

    if (!note_walk_next(&anchor_walk, NOTE_OWNER, NOTE_ANCHOR, &pointer))
        return fail(error, DBMBPF_ERROR_DAMAGED,
                    "its section " NOTE_SECTION " is damaged or has been removed; link it again");
    uint64_t start = pointer.start, end = end_of(&pointer);

    while (note_walk_next(&walk, NOTE_OWNER, NOTE_FUNCTION, &note)) {
        if (walk.segment.data != anchor_walk.segment.data)
            return fail(error, DBMBPF_ERROR_DAMAGED,
                        "its notes lie in several sections; link all of " NOTE_SECTION " into one");
        start = MIN(start, note.start);
        end = MAX(end, end_of(&note));
    }
    append_part(restored, &anchor_walk, start, end, shift_of(&pointer, 0, anchor));

    /* Damage to this one segment could hide functions, so the rest of it is walked strictly. */
    anchor_walk.skips_damage = false;
    anchor_walk.segments = cursor_over(NULL, 0);
    while (note_walk_next(&anchor_walk, NOTE_OWNER, NOTE_FUNCTION, &note))
        continue;
    return note_walk_check(&anchor_walk, error);
}

GByteArray *notes_restore(GBytes *segments, uint64_t anchor, GError **error)
{
    g_autoptr(GByteArray) restored = g_bytes_unref_to_array(notes_extract_module(segments, anchor));

    return restore_functions(restored, segments, anchor, error) ? g_steal_pointer(&restored) : NULL;
}

void notes_append_build_id(GByteArray *restored, GBytes *segments)
{
    struct note_walk walk = start_lenient_walk(segments);
    struct raw_note note;

    /* The note holds no address. It is placed at 0, so that the result does not depend on where it lay. */
    if (note_walk_next(&walk, ELF_NOTE_GNU, NT_GNU_BUILD_ID, &note))
        append_part(restored, &walk, note.start, end_of(&note), -note.start);
}
