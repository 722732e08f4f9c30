#include "dispatcher/enter.h"

#include "dispatcher/escape.h"
#include "dispatcher/modules.h"
#include "dispatcher/tables.h"

void enter_twin(struct translated_thread *thread, uintptr_t address, enum twin_entry_kind kind)
{
    if (thread->context.escapes || escape_is_due()) {
        escape_at(thread, address, ESCAPE_NONE);
        return;
    }
    struct found_entry found = modules_find_entry(address, kind);

    if (found.failure) {
        escape_at(thread, address, gate_is_raised(this_gate) ? found.failure : ESCAPE_NONE);
        return;
    }
    thread->context.state.pc = (uintptr_t)found.module->view + found.value;
    if (kind == ENTRY_RETURN || kind == ENTRY_JUMP)
        tables_add_landing(kind, address, thread->context.state.pc);
}
