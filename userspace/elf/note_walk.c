#include "elf/note_walk.h"

#include "layout/note.h"

#include <elf.h>
#include <string.h>

#define MAX_BUILD_ID_BYTES 64

void notes_append_segment(GByteArray *segments, uint64_t address, uint64_t alignment, GBytes *contents)
{
    gsize size = 0;
    const uint8_t *data = g_bytes_get_data(contents, &size);

    bytes_append_uleb(segments, address);
    bytes_append_uleb(segments, alignment);
    bytes_append_uleb(segments, size);
    g_byte_array_append(segments, data, (guint)size);
}

struct note_walk note_walk_start(GBytes *segments)
{
    return (struct note_walk){.segments = cursor_over_bytes(segments), .segment = cursor_over(NULL, 0)};
}

static struct cursor take_cursor(struct cursor *cursor, uint64_t size)
{
    const uint8_t *data = cursor_take(cursor, size);

    return cursor_over(data, data ? size : 0);
}

/* Skips zeros, which fill the place of a removed section and pad between sections of unlike alignment. */
static bool segment_has_note(struct cursor *segment)
{
    static const uint8_t zeros[NOTE_ALIGNMENT];

    while (cursor_left(segment) >= sizeof zeros &&
           memcmp(segment->data + segment->position, zeros, sizeof zeros) == 0)
        cursor_take(segment, sizeof zeros);
    return cursor_left(segment) >= sizeof(Elf64_Nhdr);
}

static bool reach_next_note(struct note_walk *walk)
{
    while (!segment_has_note(&walk->segment)) {
        if ((walk->segment.fault && !walk->skips_damage) || !cursor_left(&walk->segments))
            return false;
        walk->segment_address = cursor_uleb(&walk->segments);
        walk->alignment = cursor_uleb(&walk->segments) == 8 ? 8 : 4;
        walk->segment = take_cursor(&walk->segments, cursor_uleb(&walk->segments));
    }
    return true;
}

static void skip_padding(struct note_walk *walk)
{
    size_t padding = -walk->segment.position % walk->alignment;

    /* The last note of a segment may lack its padding. */
    cursor_take(&walk->segment, MIN(padding, cursor_left(&walk->segment)));
}

bool note_walk_next(struct note_walk *walk, const char *owner, uint32_t type, struct raw_note *note)
{
    while (reach_next_note(walk)) {
        Elf64_Nhdr header;

        note->start = walk->segment_address + walk->segment.position;
        cursor_copy(&walk->segment, &header, sizeof header);

        struct cursor name_bytes = take_cursor(&walk->segment, header.n_namesz);
        const char *name = cursor_string(&name_bytes);

        skip_padding(walk);
        note->address = walk->segment_address + walk->segment.position;
        note->contents = take_cursor(&walk->segment, header.n_descsz);
        skip_padding(walk);
        if (!walk->segment.fault && header.n_type == type && strcmp(name, owner) == 0)
            return true;
    }
    return false;
}

bool note_walk_check(const struct note_walk *walk, GError **error)
{
    return cursor_check(&walk->segments, "the list of note segments", error) &&
           cursor_check(&walk->segment, "a note segment", error);
}

char *notes_find_build_id(GBytes *segments)
{
    struct note_walk walk = note_walk_start(segments);
    struct raw_note note;

    if (!note_walk_next(&walk, ELF_NOTE_GNU, NT_GNU_BUILD_ID, &note) || note.contents.size == 0 ||
        note.contents.size > MAX_BUILD_ID_BYTES)
        return NULL;

    GString *text = g_string_new(NULL);
    while (cursor_left(&note.contents))
        g_string_append_printf(text, "%02x", *cursor_take(&note.contents, 1));
    return g_string_free(text, FALSE);
}
