#include "elf/module_note.h"

#include "elf/note_walk.h"

bool note_check_version(uint32_t version, uint32_t oldest, GError **error)
{
    if (version >= oldest && version <= LAYOUT_VERSION)
        return true;
    return fail(error, DBMBPF_ERROR_VERSION,
                "it was built with %s dbmbpf-cc (note version %u, and this dbmbpf reads %d); rebuild it, "
                "or use the dbmbpf that came with that compiler",
                version > LAYOUT_VERSION ? "a newer" : "an older", version, LAYOUT_VERSION);
}

bool notes_parse_module(GBytes *segments, struct module_note *module, GError **error)
{
    struct note_walk walk = note_walk_start(segments);
    struct raw_note note;
    struct note_module header = {0};

    if (!note_walk_next(&walk, NOTE_OWNER, NOTE_MODULE, &note))
        return note_walk_check(&walk, error) &&
               fail(error, DBMBPF_ERROR_NO_NOTES,
                    "it has no dbmbpf notes; compile and link it with dbmbpf-cc or dbmbpf-c++");

    /* The version is checked first, since another version's note may have another size. */
    struct cursor start = note.contents;
    cursor_copy(&start, &header.version, sizeof header.version);
    if (!start.fault && !note_check_version(header.version, LAYOUT_OLDEST_NOTE_VERSION, error))
        return false;

    bool has_anchor = header.version > 3;

    cursor_copy(&note.contents, &header, has_anchor ? sizeof header : NOTE_MODULE_SIZE_IN_LAYOUT_3);
    *module = (struct module_note){
        .address = note.address,
        .version = header.version,
        .has_whole_charges = !has_anchor || header.has_whole_charges,
        .gate = NOTE_ADDRESS(&note, header, gate),
        .control = NOTE_ADDRESS(&note, header, control),
        .counters = {NOTE_ADDRESS(&note, header, counters_start), NOTE_ADDRESS(&note, header, counters_end)},
        .probe_enter = NOTE_ADDRESS(&note, header, probe_enter),
        .probe_exit = NOTE_ADDRESS(&note, header, probe_exit),
        .anchor = has_anchor ? NOTE_ADDRESS(&note, header, anchor) : 0,
        .has_markers = has_anchor && note_flag_is_raised(header.has_markers),
        .uses_counter_base = has_anchor && note_flag_is_raised(header.uses_counter_base),
        .entries = {NOTE_ADDRESS(&note, header, entries_start), NOTE_ADDRESS(&note, header, entries_end)},
    };
    if (module->counters.end < module->counters.start)
        cursor_fail(&note.contents, "the counters end before they start");
    return cursor_check(&note.contents, "the module note", error);
}
