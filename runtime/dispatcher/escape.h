/*
 * Lets a process go on without its twins.
 *
 * A thread can leave its twins at any entry, since its stack holds only the program's own addresses. It
 * cannot come back, and it could then change the process's code, handlers or filters unseen. So when one
 * thread has to *escape*, it recalls all others (recall.h) and waits for them. It then restores the signal
 * handlers and gives the memory back. Only then does any of them run the program again.
 */
#pragma once

#include "dispatcher/state.h"

/*
 * The thread is to go on at this address in the program. Unless the reason is ESCAPE_NONE, the recording says
 * that the process was counted no further, and why.
 */
void escape_at(struct translated_thread *thread, uintptr_t address, enum escape_reason reason);
/* Whether every thread is to escape, as also after the end of the recording. */
bool escape_is_due(void);
/* Call last, for a thread that escapes. A signal may still send it to the dispatcher again. */
void escape_finish(struct translated_thread *thread);
