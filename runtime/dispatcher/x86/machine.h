/* All that the dispatcher knows of x86-64: a thread's registers, the kernel's signal frames, and its
 * assembly. */
#pragma once

#include "arch/arch.h"
#include "dispatcher/x86/offsets.h"
#include "layout/translation.h"
#include "layout/x86/dispatch.h"

#include <signal.h>

enum machine_register {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11,
    REGISTER_COUNT = 16
};

/* The program's state. Vector registers are not in it, since the dispatcher leaves them alone. */
struct machine_state {
    uint64_t registers[REGISTER_COUNT];
    uintptr_t pc;
    uint64_t flags;
};

struct thread_context {
    void
        *thread_pointer; /* to this struct: it is the runtime's thread pointer, and the ABI wants that here */
    struct machine_state state;
    uintptr_t stack; /* the top of the dispatcher's */
    uint64_t mask;
    bool sets_mask;       /* all signals are blocked, and `mask` is to be set on the way out */
    bool on_signal_stack; /* the program runs on its alternate stack: see switch.S */
    bool is_interrupted;  /* a signal has come that the dispatcher has not looked at */
    uint8_t reason;
    bool escapes;  /* `state` has an address in the program's own code, not one in a twin */
    bool has_left; /* it escapes, and has made the dispatcher's last system call */
    /* The counter base is set to these whenever no set is safe to use. */
    uint64_t home_words[WORDS_BYTES / sizeof(uint64_t)];
};

_Static_assert(offsetof(struct thread_context, state.registers) == CONTEXT_REGISTER(0) &&
                   offsetof(struct thread_context, state.pc) == CONTEXT_PC &&
                   offsetof(struct thread_context, state.flags) == CONTEXT_FLAGS &&
                   offsetof(struct thread_context, stack) == CONTEXT_STACK &&
                   offsetof(struct thread_context, mask) == CONTEXT_MASK &&
                   offsetof(struct thread_context, sets_mask) == CONTEXT_SETS_MASK &&
                   offsetof(struct thread_context, on_signal_stack) == CONTEXT_ON_SIGNAL_STACK &&
                   offsetof(struct thread_context, is_interrupted) == CONTEXT_IS_INTERRUPTED &&
                   offsetof(struct thread_context, reason) == CONTEXT_REASON &&
                   offsetof(struct thread_context, escapes) == CONTEXT_ESCAPES &&
                   offsetof(struct thread_context, has_left) == CONTEXT_HAS_LEFT,
               "offsets.h is out of date");

static inline void context_start(struct thread_context *context, uintptr_t stack)
{
    context->thread_pointer = context;
    context->stack = stack & -16UL;
}

static inline uintptr_t machine_counter_base(void)
{
    return _readgsbase_u64();
}

/* As the kernel starts a program. */
static inline struct machine_state machine_first_state(uintptr_t stack, uintptr_t entry)
{
    return (struct machine_state){.registers[RSP] = stack, .pc = entry, .flags = 0x202};
}

/* A word at the real counter base. */
#define THREAD_WORD(offset) (((uint64_t *)_readgsbase_u64())[(offset) / sizeof(uint64_t)])

/* `base` has room for the words. The store comes first, since a signal may come at any time. */
static inline void machine_set_counter_base(struct thread_context *context, uintptr_t base)
{
    ((volatile uintptr_t *)base)[WORD_THREAD / sizeof(uintptr_t)] = (uintptr_t)context;
    _writegsbase_u64(base);
}

/* Sets the thread pointer, and returns the one before. */
static inline uintptr_t machine_swap_thread_pointer(uintptr_t pointer)
{
    uintptr_t before;

    __asm__ volatile("rdfsbase %0; wrfsbase %1" : "=&r"(before) : "r"(pointer) : "memory");
    return before;
}

static inline uint64_t *state_stack_pointer(struct machine_state *state)
{
    return &state->registers[RSP];
}

/* It also holds the number beforehand. */
static inline uint64_t *state_call_result(struct machine_state *state)
{
    return &state->registers[RAX];
}

static inline uint64_t state_call_argument(const struct machine_state *state, int index)
{
    static const uint8_t order[] = {RDI, RSI, RDX, R10, R8, R9};

    return state->registers[order[index]];
}

/* Makes the system call that the program is about to make. */
static inline long state_make_call(const struct machine_state *state)
{
    const long *r = (const long *)state->registers;

    return arch_system_call(r[RAX], r[RDI], r[RSI], r[RDX], r[R10], r[R8], r[R9]);
}

/* Goes past a system call as if the kernel had made it. */
static inline void state_finish_call(struct machine_state *state, long result)
{
    state->registers[RAX] = (uint64_t)result;
    state->registers[R11] = state->flags;
    state->pc += SYSTEM_CALL_BYTES;
}

/* Goes back to the system call that has just returned, which left the address after it in %rcx. */
static inline void state_repeat_call(struct machine_state *state, long number)
{
    state->registers[RAX] = (uint64_t)number;
    state->pc = state->registers[RCX] - SYSTEM_CALL_BYTES;
}

void state_set_single_steps(struct machine_state *state, bool are_on);
/* If the code is a trampoline, does to the registers what it would, and returns where it leads. Otherwise 0.
 */
uintptr_t machine_follow_trampoline(uintptr_t address, struct machine_state *state);

/* ---- Arriving from a twin ---- */

/* What a twin handed to the dispatcher in its registers. */
struct twin_arrival {
    uintptr_t address; /* in the program */
    uintptr_t resume;  /* in the twin, from VECTOR_SYSTEM_CALL on */
};

/* Gives the program its registers back. */
struct twin_arrival machine_arrive(struct thread_context *context);
/* Whether a system call sets up something that twins cannot work with. Returns the reason, or ESCAPE_NONE. */
enum escape_reason machine_check_call(const struct machine_state *state);
/* Answers a call that would show the counter base. False if it is no such call. */
bool machine_hide_counter_base(struct machine_state *state);
#define MACHINE_WATCHED_CALLS SYS_arch_prctl, SYS_fork, SYS_vfork
/* The flags of clone() that a call without arguments stands for, or -1. */
long machine_fork_flags(long number);

/* The arguments of a hook are as in layout/symbols.h. */
struct hook_arguments {
    uint64_t first;
    uint64_t second;
    struct saved_registers saved;
};

struct hook_arguments machine_read_hook(const struct machine_state *state);
/* Both tell the module to stay in its dormant body. */
void machine_finish_hook(struct machine_state *state, const struct hook_arguments *arguments);
void machine_skip_hook(struct machine_state *state, int hook);

/* ---- Signals ---- */

#define SIGNAL_VECTOR_STATE_BYTES (16U << 10)
/* SA_RESTORER, without which the kernel starts no handler. */
#define MACHINE_ACTION_FLAGS 0x04000000

/* The kernel's struct rt_sigframe. */
struct signal_frame {
    uintptr_t restorer;
    uint64_t flags;
    uintptr_t link;
    stack_t stack;
    greg_t registers[NGREG];
    char *vector_state;
    uint64_t reserved[8];
    uint64_t mask;
    siginfo_t info;
};

/* A copy of what the kernel put on the stack. */
struct held_signal {
    struct signal_frame frame;
    int number;
    uintptr_t pc;         /* where it really came */
    uint64_t call_number; /* of the last system call before it */
    uint32_t vector_state_size;
    _Alignas(64) char vector_state[SIGNAL_VECTOR_STATE_BYTES];
};

void machine_hold_signal(struct held_signal *signal, int number, const struct signal_frame *frame);
void machine_read_frame(const struct signal_frame *frame, struct machine_state *state);
bool machine_was_interrupted_in_call(const struct machine_state *state);
/* Puts the frame below `top`, with the state in it, and changes the state to that at a handler's start. */
void machine_push_frame(const struct held_signal *signal, uintptr_t top, struct machine_state *state);
/* Puts the state into the held frame, and changes it to that of an rt_sigreturn() with that frame. */
void machine_return_from_signal(struct held_signal *signal, struct machine_state *state);
void machine_restore_vectors(const struct held_signal *signal);
bool machine_frame_has_single_steps(const struct signal_frame *frame);
/* The frame that rt_sigreturn() would take, and the place in it that says where to go on. */
struct signal_frame *machine_frame_at_return(const struct machine_state *state);
uintptr_t *machine_frame_pc(struct signal_frame *frame);
#define RED_ZONE_BYTES 128

/* ---- Between runs: see struct twin_run ---- */

/* Does what the twin's own instruction at the state's pc would do. False if it is none that twins have. */
bool machine_follow(struct machine_state *state);
/* Takes back what the twin has done so far for the run's instruction. */
void machine_undo_run(struct machine_state *state, enum twin_run_kind kind);

/* ---- switch.S and dispatcher.ld ---- */

/* So that they are reached without a GOT, which nobody would relocate. */
#pragma GCC visibility push(hidden)

extern const char __ehdr_start[], __code_start[], __code_end[], __data_start[];
extern const char machine_vectors[], machine_signal_entry[], machine_signal_return[], machine_resume_start[],
    machine_resume_end[];
#define MACHINE_VECTOR_BYTES 32

/* Calls dispatch() on the thread's own stack, and then goes on in the twin. */
_Noreturn void machine_dispatch(struct thread_context *context);
/* Goes on with this state, whatever was being done. */
_Noreturn void machine_jump(const struct machine_state *state);
/* The same in the program's own code, with the counter base cleared. */
_Noreturn void machine_escape(const struct machine_state *state);
/* Makes the state's system call, which is a kind of clone(). The child goes to machine_dispatch(child). */
long machine_clone(const struct machine_state *state, struct thread_context *child);
_Noreturn void machine_exit_thread(uint32_t *is_in_use, long status);

#pragma GCC visibility pop
