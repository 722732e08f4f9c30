/* Where the assembly code finds the fields of a struct thread_context. */
#pragma once

#define CONTEXT_REGISTER(number) (8 + 8 * (number))
#define CONTEXT_PC 136
#define CONTEXT_FLAGS 144
#define CONTEXT_STACK 152
#define CONTEXT_MASK 160
#define CONTEXT_SETS_MASK 168
#define CONTEXT_ON_SIGNAL_STACK 169
#define CONTEXT_IS_INTERRUPTED 170
#define CONTEXT_REASON 171
#define CONTEXT_ESCAPES 172
#define CONTEXT_HAS_LEFT 173

/* Reasons for entering the dispatcher, beyond the VECTOR_ numbers. */
#define REASON_SIGNAL 0x40
#define REASON_STARTED 0x41 /* the thread is new, or the process has been forked */
