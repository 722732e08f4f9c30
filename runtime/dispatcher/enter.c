#include "dispatcher/enter.h"

#include "dispatcher/escape.h"
#include "dispatcher/modules.h"
#include "dispatcher/tables.h"
#include "state/arena_access.h"

/* A few known instructions of generated code are not worth an escape. The report says how often they ran. */
static uintptr_t pass_trampoline(struct translated_thread *thread, uintptr_t address)
{
    struct machine_state state = thread->context.state;
    uintptr_t target = machine_follow_trampoline(address, &state);

    if (!target || !modules_overlap(target, 1))
        return address;
    thread->context.state = state;
    arena_count_loss(&translated.runtime, ARENA_LOST_TRAMPOLINES);
    return target;
}

void enter_twin(struct translated_thread *thread, uintptr_t address, enum twin_entry_kind kind)
{
    if (thread->context.escapes || escape_is_due()) {
        escape_at(thread, address, ESCAPE_NONE);
        return;
    }
    if (kind == ENTRY_JUMP && !modules_overlap(address, 1))
        address = pass_trampoline(thread, address);
    struct found_entry found = modules_find_entry(address, kind);

    if (found.failure) {
        escape_at(thread, address, found.failure);
        return;
    }
    thread->context.state.pc = (uintptr_t)found.module->view + found.value;
    if (kind == ENTRY_RETURN || kind == ENTRY_JUMP)
        tables_add_landing(kind, address, thread->context.state.pc);
}
