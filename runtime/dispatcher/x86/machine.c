#include "dispatcher/x86/machine.h"

#include "layout/region.h"

#include <errno.h>
#include <linux/sched.h>

#define FLAG_ZERO 0x40
#define FLAG_TRAP 0x100
#define FLAG_DIRECTION 0x400
/* Not in older headers: ARCH_SHSTK_ENABLE. */
#define ENABLE_SHADOW_STACK 0x5001
/* In the part of an FXSAVE area that the kernel uses to describe what follows. */
#define EXTENDED_STATE_MAGIC_AT 464
#define LEGACY_STATE_BYTES 512

/* Where a signal frame has each register. */
static const uint8_t frame_order[REGISTER_COUNT] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                                    REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                                    REG_R12, REG_R13, REG_R14, REG_R15};

struct twin_arrival machine_arrive(struct thread_context *context)
{
    uint64_t *registers = context->state.registers;
    struct twin_arrival arrival = {context->reason <= VECTOR_JUMP ? ~registers[R11] : registers[R11],
                                   registers[RCX]};

    if (context->reason == VECTOR_RETURN) {
        registers[R11] = ((const uint64_t *)registers[RSP])[0];
        registers[RCX] = ((const uint64_t *)registers[RSP])[1];
        registers[RSP] += 2 * sizeof(uint64_t);
    } else {
        registers[R11] = THREAD_WORD(WORD_R11);
        registers[RCX] = context->reason == VECTOR_CATCH_UP ? arrival.address : THREAD_WORD(WORD_RCX);
    }
    return arrival;
}

/* A shadow stack would hold the twin's return addresses, and the program's stack does not. */
enum escape_reason machine_check_call(const struct machine_state *state)
{
    int code = (uint32_t)state->registers[RAX] == SYS_arch_prctl ? (int)state->registers[RDI] : 0;

    return code == ARCH_SET_GS           ? ESCAPE_COUNTER_BASE
           : code == ENABLE_SHADOW_STACK ? ESCAPE_SANDBOX
                                         : ESCAPE_NONE;
}

bool machine_hide_counter_base(struct machine_state *state)
{
    if ((uint32_t)state->registers[RAX] != SYS_arch_prctl || (int)state->registers[RDI] != ARCH_GET_GS)
        return false;
    long result = state_make_call(state);

    if (result == 0)
        *(uint64_t *)state->registers[RSI] = 0;
    state_finish_call(state, result);
    return true;
}

long machine_fork_flags(long number)
{
    return number == SYS_fork ? 0 : number == SYS_vfork ? CLONE_VM | CLONE_VFORK : -1;
}

struct hook_arguments machine_read_hook(const struct machine_state *state)
{
    const long *r = (const long *)state->registers;

    return (struct hook_arguments){state->registers[R11],
                                   state->registers[R10],
                                   {r[R9], r[R8], {r[RDI], r[RSI], r[RDX], r[RCX]}, r[RAX]}};
}

void machine_finish_hook(struct machine_state *state, const struct hook_arguments *arguments)
{
    static const uint8_t order[] = {R9, R8, RDI, RSI, RDX, RCX, RAX};

    for (size_t i = 0; i < sizeof order; i++)
        state->registers[order[i]] = ((const uint64_t *)&arguments->saved)[i];
    state->flags |= FLAG_ZERO;
}

void machine_skip_hook(struct machine_state *state, int hook)
{
    if (hook == HOOK_OPENMP_REGION)
        state->registers[RAX] = REGION_NONE;
    state->flags |= FLAG_ZERO;
}

/* ---- Signals ---- */

bool machine_was_interrupted_in_call(const struct machine_state *state)
{
    const uint8_t *call = (const uint8_t *)state->pc - SYSTEM_CALL_BYTES;

    return state->registers[RAX] == (uint64_t)-EINTR && state->registers[RCX] == state->pc &&
           call[0] == 0x0f && call[1] == 0x05;
}

void machine_hold_signal(struct held_signal *signal, int number, const struct signal_frame *frame)
{
    const uint32_t *extended = (const uint32_t *)(frame->vector_state + EXTENDED_STATE_MAGIC_AT);
    uint32_t size = extended[0] == FP_XSTATE_MAGIC1 ? extended[1] : LEGACY_STATE_BYTES;

    signal->frame = *frame;
    signal->number = number;
    signal->pc = (uintptr_t)frame->registers[REG_RIP];
    signal->call_number = (uint32_t)THREAD_WORD(WORD_NUMBER);
    signal->vector_state_size = size < sizeof signal->vector_state ? size : sizeof signal->vector_state;
    __builtin_memcpy(signal->vector_state, frame->vector_state, signal->vector_state_size);
}

void machine_read_frame(const struct signal_frame *frame, struct machine_state *state)
{
    for (int i = 0; i < REGISTER_COUNT; i++)
        state->registers[i] = (uint64_t)frame->registers[frame_order[i]];
    state->pc = (uintptr_t)frame->registers[REG_RIP];
    state->flags = (uint64_t)frame->registers[REG_EFL];
}

static void write_frame(struct signal_frame *frame, uintptr_t real_pc, const struct machine_state *state)
{
    for (int i = 0; i < REGISTER_COUNT; i++)
        frame->registers[frame_order[i]] = (greg_t)state->registers[i];
    frame->registers[REG_RIP] = (greg_t)state->pc;
    frame->registers[REG_EFL] = (greg_t)state->flags;
    if ((uintptr_t)frame->info.si_addr == real_pc && frame->info.si_code > 0)
        frame->info.si_addr = (void *)state->pc;
}

/* The vector registers are still as the kernel reset them for a handler. */
void machine_push_frame(const struct held_signal *signal, uintptr_t top, struct machine_state *state)
{
    char *vector_state = (char *)((top - signal->vector_state_size) & -64UL);
    struct signal_frame *frame =
        (void *)((((uintptr_t)vector_state - sizeof *frame) & -16UL) - sizeof(uintptr_t));

    __builtin_memcpy(vector_state, signal->vector_state, signal->vector_state_size);
    *frame = signal->frame;
    frame->vector_state = vector_state;
    write_frame(frame, signal->pc, state);

    state->registers[RDI] = (uint64_t)signal->number;
    state->registers[RSI] = (uintptr_t)&frame->info;
    state->registers[RDX] = (uintptr_t)&frame->flags;
    state->registers[RAX] = 0;
    state->registers[RSP] = (uintptr_t)frame;
    state->flags &= ~(uint64_t)(FLAG_TRAP | FLAG_DIRECTION);
}

void machine_return_from_signal(struct held_signal *signal, struct machine_state *state)
{
    signal->frame.vector_state = signal->vector_state;
    write_frame(&signal->frame, signal->pc, state);
    state->registers[RSP] = (uintptr_t)&signal->frame + sizeof(uintptr_t);
    state->pc = (uintptr_t)machine_signal_return;
}

void machine_restore_vectors(const struct held_signal *signal)
{
    const uint32_t *extended = (const uint32_t *)(signal->vector_state + EXTENDED_STATE_MAGIC_AT);

    if (extended[0] == FP_XSTATE_MAGIC1)
        __asm__ volatile("xrstor64 %0" : : "m"(signal->vector_state), "a"(extended[2]), "d"(extended[3]));
    else
        __asm__ volatile("fxrstor64 %0" : : "m"(signal->vector_state));
}

void state_set_single_steps(struct machine_state *state, bool are_on)
{
    state->flags = (state->flags & ~(uint64_t)FLAG_TRAP) | (are_on ? FLAG_TRAP : 0);
}

bool machine_frame_has_single_steps(const struct signal_frame *frame)
{
    return frame->registers[REG_EFL] & FLAG_TRAP;
}

/* The handler's return has taken the restorer's address off the stack. */
struct signal_frame *machine_frame_at_return(const struct machine_state *state)
{
    return (struct signal_frame *)(state->registers[RSP] - sizeof(uintptr_t));
}

uintptr_t *machine_frame_pc(struct signal_frame *frame)
{
    return (uintptr_t *)&frame->registers[REG_RIP];
}

/* The compiler calls these two for large copies. */
void *memcpy(void *to, const void *from, size_t size)
{
    void *start = to;

    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
    return start;
}

void *memset(void *to, int byte, size_t size)
{
    void *start = to;

    __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(byte) : "memory");
    return start;
}
