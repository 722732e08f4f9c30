/* The process's translated modules: mapping their twins, and going from an address to a place in one, and
 * back. */
#pragma once

#include "dispatcher/state.h"

/* Fetches the mailbox. */
bool modules_connect(const char *prefix);

struct mapped_code {
    long file; /* -1 for the dispatcher's own */
    uintptr_t start;
    uint64_t file_offset;
    uint64_t length;
    bool is_writable;
};

/* Call when a file has been mapped as code. If this fails, the process escapes when it gets to that code. */
bool modules_add(struct translated_thread *thread, struct mapped_code mapping);
/* Lets the report name the module whose code the program is about to change in that range. */
void modules_report_change(uintptr_t start, uint64_t length);
/* Call before a range is unmapped, or mapped anew. */
void modules_remove(uintptr_t start, uint64_t length);
bool modules_overlap(uintptr_t start, uint64_t length);
/* Whether the range has a part of some module's code, and not all of it. */
bool modules_are_cut(uintptr_t start, uint64_t length);
bool modules_overlap_view(uintptr_t start, uint64_t length);

struct found_entry {
    enum escape_reason failure;
    const struct translated_module *module;
    uint32_t value; /* as in struct twin_entry */
};

/* Has the code translated if need be. */
struct found_entry modules_find_entry(uintptr_t address, enum twin_entry_kind kind);
/* The module in whose twin this lies, or NULL. */
const struct translated_module *modules_find_twin(uintptr_t pc);
/* NULL if the place is between runs. */
const struct twin_run *modules_find_run(const struct translated_module *module, uintptr_t pc);
