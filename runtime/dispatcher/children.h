/* Follows a program into its threads, its children and the programs that it starts. */
#pragma once

#include "dispatcher/state.h"

/* Each serves the system call that the thread is about to make, which is at `address` in the program. */
void children_clone(struct translated_thread *thread, uintptr_t address);
void children_exec(struct translated_thread *thread);
void children_exit_thread(struct translated_thread *thread);

/* The first thing that a new thread or a forked process does. */
void children_start(struct translated_thread *thread);
/* For a thread that `is_in_exec` and is still there: its exec has failed, or a signal came first. */
void children_cancel_exec(struct translated_thread *thread);
