#include "dispatcher/signals.h"

#include "dispatcher/actions.h"
#include "dispatcher/enter.h"
#include "dispatcher/escape.h"
#include "dispatcher/modules.h"
#include "dispatcher/recall.h"
#include "system/readable.h"
#include "system/system_call.h"

/* A flag of io_uring_enter(): its argument is a struct that starts with the mask's address. */
#define URING_EXTENDED_ARGUMENT 8
/* SS_AUTODISARM, which glibc does not define. */
#define DISARMS_STACK (1U << 31)

static bool is_in_dispatcher(uintptr_t pc)
{
    return pc - (uintptr_t)__code_start < (uintptr_t)(__code_end - __code_start);
}

static uint64_t mask_for_handler(const struct signal_action *action, int number, uint64_t mask)
{
    return mask | action->mask | (action->flags & SA_NODEFER ? 0 : SIGNAL_BIT(number));
}

/* ---- Taking a signal ---- */

void signals_take(int number, struct signal_frame *frame)
{
    struct machine_state state;

    machine_read_frame(frame, &state);
    /* The dispatcher cannot run in single steps. The held frame still says that they were asked for. */
    state_set_single_steps(&state, false);
    struct translated_thread *thread = (struct translated_thread *)THREAD_WORD(WORD_THREAD);
    struct thread_context *context = &thread->context;

    machine_hold_signal(&thread->signal, number, frame);
    thread->has_signal = context->is_interrupted = true;
    thread->signal_action = thread->actions->of[number];
    thread->has_taken_recall |= is_recall(&frame->info);
    context->sets_mask = false;
    if (!is_in_dispatcher(state.pc))
        context->state = state;
    else if (state.pc < (uintptr_t)machine_resume_start || state.pc >= (uintptr_t)machine_resume_end)
        machine_jump(&state);
    context->reason = REASON_SIGNAL;
    machine_dispatch(context);
}

/* ---- Starting the handler ---- */

/* Takes the state from the twin to the program. False if its way leads through the dispatcher first. */
static bool leave_twin(struct translated_thread *thread)
{
    struct machine_state *state = &thread->context.state;
    const struct translated_module *module = NULL;
    const struct twin_run *run = NULL;

    while ((module = modules_find_twin(state->pc)) && !(run = modules_find_run(module, state->pc))) {
        if (!machine_follow(state))
            __builtin_trap();
    }
    if (!module)
        return false;
    machine_undo_run(state, run->kind);
    state->pc = module->code + run->address +
                (run->kind == RUN_COPY ? state->pc - (uintptr_t)module->view - run->offset : 0);

    struct found_entry found = modules_find_entry(state->pc, ENTRY_CROSSING);

    if (!found.failure)
        THREAD_WORD(modules_find_entry(state->pc, ENTRY_LEAVING).value * sizeof(uint64_t))++;
    return true;
}

/* The address of the mask that a system call had put in place while it waited, or 0. */
static uintptr_t waiting_mask(uint64_t number, const struct machine_state *state)
{
    uintptr_t last = state_call_argument(state, 5), fifth = state_call_argument(state, 4);

    switch (number) {
    case SYS_rt_sigsuspend:
        return state_call_argument(state, 0);
    case SYS_ppoll:
        return state_call_argument(state, 3);
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return fifth;
    case SYS_pselect6:
    case SYS_io_pgetevents:
        return last ? *(const uintptr_t *)last : 0;
    case SYS_io_uring_enter:
        return fifth && (state_call_argument(state, 3) & URING_EXTENDED_ARGUMENT) ? *(const uintptr_t *)fifth
                                                                                  : fifth;
    default:
        return 0;
    }
}

/* The frame has the mask to go back to, which during such a call is not the one in force. */
static uint64_t mask_at_signal(const struct held_signal *signal)
{
    struct machine_state state;

    machine_read_frame(&signal->frame, &state);
    uintptr_t waiting = !is_in_dispatcher(state.pc) && machine_was_interrupted_in_call(&state)
                            ? waiting_mask(signal->call_number, &state)
                            : 0;

    return waiting ? *(const uint64_t *)waiting : signal->frame.mask;
}

static uintptr_t choose_stack(struct translated_thread *thread, const struct signal_action *action)
{
    const stack_t *alternate = &thread->signal.frame.stack;
    uintptr_t pointer = *state_stack_pointer(&thread->context.state) - RED_ZONE_BYTES;
    bool is_on_it = pointer - (uintptr_t)alternate->ss_sp - 1 < alternate->ss_size;

    if (!alternate->ss_size || (!is_on_it && !(action->flags & SA_ONSTACK)))
        return pointer;
    thread->signal_stack = (uintptr_t)alternate->ss_sp;
    thread->signal_stack_size = alternate->ss_size;
    return is_on_it ? pointer : thread->signal_stack + thread->signal_stack_size;
}

/* A call whose time limit is relative goes on through restart_syscall(), which knows how much is left. */
static long call_to_repeat(long number, const struct machine_state *state)
{
    bool is_relative = number == SYS_poll || number == SYS_nanosleep ||
                       (number == SYS_clock_nanosleep && !(state_call_argument(state, 1) & TIMER_ABSTIME)) ||
                       (number == SYS_futex && state_call_argument(state, 3) &&
                        (state_call_argument(state, 1) & FUTEX_CMD_MASK) == FUTEX_WAIT);

    return is_relative ? SYS_restart_syscall : number;
}

/* Undoes all that the signal did. It cannot use rt_sigreturn(), after which no call can be restarted. */
static void obey_recall(struct translated_thread *thread)
{
    struct machine_state *state = &thread->context.state, interrupted;
    const struct held_signal *signal = &thread->signal;

    machine_read_frame(&signal->frame, &interrupted);
    if (!is_in_dispatcher(interrupted.pc) && machine_was_interrupted_in_call(&interrupted) &&
        signal->call_number != SYS_close)
        state_repeat_call(state, call_to_repeat((long)signal->call_number, state));
    machine_restore_vectors(signal);
    if (signal->frame.stack.ss_flags & DISARMS_STACK)
        SYSTEM_CALL(sigaltstack, &signal->frame.stack);
    thread->context.mask = signal->frame.mask;
    thread->context.sets_mask = true;
    escape_at(thread, state->pc, ESCAPE_NONE);
}

/* Has the signal come again, uncaught, just as the thread is back at the program's own address. */
static void take_default_action(struct translated_thread *thread)
{
    struct machine_state *state = &thread->context.state;
    struct held_signal *signal = &thread->signal;
    long pid = SYSTEM_CALL(getpid);
    /* The first process of a PID namespace dies only of faults. */
    bool is_fatal =
        thread->signal_action.handler == (uintptr_t)SIG_DFL && (pid != 1 || signal->frame.info.si_code > 0);

    if (!is_fatal)
        enter_twin(thread, state->pc, ENTRY_CROSSING);
    machine_return_from_signal(signal, state);
    if (!is_fatal)
        return;
    signal->frame.mask = ~SIGNAL_BIT(signal->number);
    SYSTEM_CALL(rt_sigaction, signal->number, &(struct signal_action){0}, NULL, sizeof signal->frame.mask);
    SYSTEM_CALL(rt_tgsigqueueinfo, pid, SYSTEM_CALL(gettid), signal->number, &signal->frame.info);
}

static void start_handler(struct translated_thread *thread, const struct signal_action *action)
{
    struct thread_context *context = &thread->context;
    bool has_single_steps = machine_frame_has_single_steps(&thread->signal.frame);

    context->mask = mask_for_handler(action, thread->signal.number, mask_at_signal(&thread->signal));
    context->sets_mask = true;
    state_set_single_steps(&context->state, has_single_steps);
    machine_push_frame(&thread->signal, choose_stack(thread, action), &context->state);
    if (has_single_steps)
        escape_at(thread, action->handler, ESCAPE_DEBUGGER);
    else
        enter_twin(thread, action->handler, ENTRY_DIRECT);
}

void signals_deliver(struct translated_thread *thread)
{
    thread->context.sets_mask = false;
    if (!thread->context.escapes && !leave_twin(thread))
        return;
    thread->has_signal = false;
    if (is_recall(&thread->signal.frame.info))
        obey_recall(thread);
    else if (is_handler(thread->signal_action.handler))
        start_handler(thread, &thread->signal_action);
    else
        take_default_action(thread);
}

/* ---- Returning from the handler ---- */

/* The twin makes the call itself. Signals stay blocked until then, since the frame now leads into a twin. */
void signals_return(struct translated_thread *thread, uintptr_t address)
{
    struct thread_context *context = &thread->context;
    struct signal_frame *frame = machine_frame_at_return(&context->state);
    uintptr_t *pc = machine_frame_pc(frame);
    uintptr_t call = context->state.pc;

    if (!thread_block_signals(thread) || !memory_is_readable((uintptr_t)pc) || modules_find_twin(*pc))
        return;
    if (machine_frame_has_single_steps(frame))
        escape_at(thread, *pc, ESCAPE_DEBUGGER);
    else
        enter_twin(thread, *pc, ENTRY_CROSSING);
    if (thread->context.escapes) {
        context->state.pc = address;
        return;
    }
    *pc = context->state.pc;
    context->state.pc = call;
    context->sets_mask = false;
}
