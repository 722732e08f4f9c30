/* The tables in which twins look for landings and for watched system calls: see layout/x86/dispatch.h. */
#pragma once

#include "dispatcher/state.h"

/* False if the program has something of its own at their address. */
bool tables_map(void);
void tables_watch_call(long number);
/* `kind` is ENTRY_RETURN or ENTRY_JUMP. `entered` is where the entry's `value` lies in this process. */
void tables_add_landing(enum twin_entry_kind kind, uintptr_t address, uintptr_t entered);
/* Sends each thread to the dispatcher at its next return or indirect jump. */
void tables_forget_landings(void);
/* The same at its next system call, and for good. */
void tables_watch_all_calls(void);
