#include "dispatcher/signals.h"

#include "dispatcher/enter.h"
#include "dispatcher/escape.h"
#include "dispatcher/modules.h"
#include "system/system_call.h"

#define SIGNAL_BIT(number) (1UL << ((number)-1))
#define UNBLOCKABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))
/* A flag of io_uring_enter(): its argument is a struct that starts with the mask's address. */
#define URING_EXTENDED_ARGUMENT 8

static bool is_in_dispatcher(uintptr_t pc)
{
    return pc - (uintptr_t)__code_start < (uintptr_t)(__code_end - __code_start);
}

static uint64_t mask_for_handler(const struct signal_action *action, int number, uint64_t mask)
{
    return mask | action->mask | (action->flags & SA_NODEFER ? 0 : SIGNAL_BIT(number));
}

/* ---- Taking a signal ---- */

uintptr_t signals_handler_of(int number)
{
    return (unsigned)number <= SIGNAL_COUNT ? translated.actions.of[number].handler : 0;
}

/* Until the last thread has escaped, the others still come here. */
static _Noreturn void pass_to_escaped(int number, struct signal_frame *frame)
{
    const struct signal_action *action = &translated.actions.of[number];
    uint64_t mask = mask_for_handler(action, number, frame->mask);

    system_restore_signals(&mask);
    machine_enter_handler(number, frame, action->handler);
}

static bool is_translated_thread(uintptr_t pc)
{
    uintptr_t base = machine_counter_base();

    if (!translated.is_escaping)
        return base != 0;
    return base && (is_in_dispatcher(pc) || modules_find_twin(pc));
}

void signals_take(int number, struct signal_frame *frame)
{
    struct machine_state state;

    machine_read_frame(frame, &state);
    if (!is_translated_thread(state.pc))
        pass_to_escaped(number, frame);
    struct translated_thread *thread = (struct translated_thread *)THREAD_WORD(WORD_THREAD);
    struct thread_context *context = &thread->context;

    machine_hold_signal(&thread->signal, number, frame);
    thread->has_signal = context->is_interrupted = true;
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

void signals_deliver(struct translated_thread *thread)
{
    struct thread_context *context = &thread->context;
    struct signal_action action = thread->actions->of[thread->signal.number];

    context->sets_mask = false;
    if (!thread->context.escapes && !leave_twin(thread))
        return;
    context->mask = mask_for_handler(&action, thread->signal.number, mask_at_signal(&thread->signal));
    context->sets_mask = true;
    machine_push_frame(&thread->signal, choose_stack(thread, &action), &context->state);
    thread->has_signal = false;
    enter_twin(thread, action.handler, ENTRY_DIRECT);
}

/* ---- System calls ---- */

static bool is_handler(uintptr_t handler)
{
    return handler != (uintptr_t)SIG_DFL && handler != (uintptr_t)SIG_IGN;
}

/* A bad call goes to the kernel as it is, to fail there. */
void signals_set_action(struct translated_thread *thread)
{
    struct machine_state *state = &thread->context.state;
    unsigned number = (unsigned)state_call_argument(state, 0);
    const struct signal_action *wanted = (const void *)state_call_argument(state, 1);
    struct signal_action *old = (void *)state_call_argument(state, 2);

    if (number - 1 >= SIGNAL_COUNT || (SIGNAL_BIT(number) & UNBLOCKABLE) ||
        state_call_argument(state, 3) != sizeof wanted->mask ||
        (wanted && !(memory_is_readable((uintptr_t)wanted) && memory_is_readable((uintptr_t)&wanted->mask))))
        return;
    dispatcher_lock();
    struct signal_action before = thread->actions->of[number], given = wanted ? *wanted : before;

    if (wanted && is_handler(given.handler)) {
        thread->actions->of[number] = given;
        thread->actions->of[number].mask &= ~UNBLOCKABLE;
        given.handler = (uintptr_t)machine_signal_entry;
        given.mask = ~0UL;
    }
    long result = SYSTEM_CALL(rt_sigaction, number, wanted ? &given : NULL, old, sizeof given.mask);

    dispatcher_unlock();
    /* After SA_RESETHAND, only the mask is still the dispatcher's. */
    if (result == 0 && old && before.handler && old->mask == ~UNBLOCKABLE &&
        (old->handler == (uintptr_t)machine_signal_entry || (old->flags & before.flags & SA_RESETHAND)))
        old->mask = before.mask;
    if (result == 0 && old && old->handler == (uintptr_t)machine_signal_entry)
        old->handler = before.handler;
    state_finish_call(state, result);
}

/* The twin makes the call itself. Signals stay blocked until then, since the frame now leads into a twin. */
void signals_return(struct translated_thread *thread, uintptr_t address)
{
    struct thread_context *context = &thread->context;
    uintptr_t *pc = machine_frame_pc(machine_frame_at_return(&context->state));
    uintptr_t call = context->state.pc;

    if (!thread_block_signals(thread) || modules_find_twin(*pc))
        return;
    enter_twin(thread, *pc, ENTRY_CROSSING);
    if (thread->context.escapes) {
        context->state.pc = address;
        return;
    }
    *pc = context->state.pc;
    context->state.pc = call;
    context->sets_mask = false;
}
