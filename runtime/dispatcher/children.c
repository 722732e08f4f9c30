#include "dispatcher/children.h"

#include "collector/launch_socket.h"
#include "collector/status.h"
#include "dispatcher/escape.h"
#include "dispatcher/recall.h"
#include "dispatcher/sets.h"
#include "state/arena_access.h"
#include "system/readable.h"
#include "system/system_call.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <sys/prctl.h>

#define CLONE_ARGUMENTS_BYTES 64 /* the first version of struct clone_args */

struct clone_request {
    uint64_t flags;
    uintptr_t stack_pointer; /* or 0, for the same as the parent's */
};

/* ---- Threads and forks ---- */

/* False if the arguments cannot be read, so that the call will fail. */
static bool read_clone(struct machine_state *state, struct clone_request *request)
{
    long number = (uint32_t)*state_call_result(state);
    const struct clone_args *arguments = (const void *)state_call_argument(state, 0);

    if (number == SYS_clone)
        *request =
            (struct clone_request){(uint32_t)state_call_argument(state, 0), state_call_argument(state, 1)};
    else if (number != SYS_clone3)
        *request = (struct clone_request){(uint64_t)machine_fork_flags(number), 0};
    else if (state_call_argument(state, 1) >= CLONE_ARGUMENTS_BYTES &&
             memory_is_readable((uintptr_t)arguments) &&
             memory_is_readable((uintptr_t)&arguments->stack_size))
        *request = (struct clone_request){arguments->flags, arguments->stack + arguments->stack_size};
    else
        return false;
    return true;
}

static void prepare_child(const struct thread_context *parent, struct thread_context *child,
                          struct clone_request request)
{
    child->state = parent->state;
    state_finish_call(&child->state, 0);
    if (request.stack_pointer)
        *state_stack_pointer(&child->state) = request.stack_pointer;
    child->mask = parent->mask;
    child->sets_mask = true;
    child->reason = REASON_STARTED;
}

/* The child has a copy of this thread's context, so that is changed for the call, and then changed back. */
static long fork_process(struct translated_thread *thread, struct clone_request request)
{
    struct machine_state state = thread->context.state;

    dispatcher_lock();
    prepare_child(&thread->context, &thread->context, request);
    machine_set_counter_base(&thread->context, (uintptr_t)thread->context.home_words);
    thread->is_forked = true;
    long result = machine_clone(&state, &thread->context);

    thread->is_forked = false;
    machine_set_counter_base(&thread->context, thread->counter_base);
    thread->context.state = state;
    dispatcher_unlock();
    return result;
}

static long start_thread(struct translated_thread *thread, struct translated_thread *child,
                         struct clone_request request)
{
    bool is_vfork = request.flags & CLONE_VFORK;

    prepare_child(&thread->context, &child->context, request);
    child->actions = thread->actions;
    if (!(request.flags & CLONE_SIGHAND)) {
        child->own_actions = *thread->actions;
        child->actions = &child->own_actions;
    }
    child->after_clone = thread->after_clone;
    if (is_vfork)
        child->owner = thread->owner;
    else
        sets_hand_down(thread, child);
    /* Neither change orders anything. The count only must not reach 0 while the child is on its way. */
    __atomic_fetch_add(&translated.translated_threads, !is_vfork, __ATOMIC_RELAXED);
    long result = machine_clone(&thread->context.state, &child->context);

    if (result < 0 && !is_vfork)
        __atomic_fetch_sub(&translated.translated_threads, 1, __ATOMIC_RELAXED);
    if (result < 0 || is_vfork)
        child->is_in_use = false;
    return result;
}

static void resume_after_clone(struct translated_thread *thread)
{
    if (escape_is_due())
        escape_at(thread, thread->after_clone, ESCAPE_NONE);
    else if (!sets_catch_up(thread))
        escape_at(thread, thread->after_clone, ESCAPE_MEMORY);
}

void children_clone(struct translated_thread *thread, uintptr_t address)
{
    struct clone_request request;

    if (!read_clone(&thread->context.state, &request) || !thread_block_signals(thread))
        return;
    /* A leak checker makes such a child to stop all threads, and reads their registers. */
    if ((request.flags & CLONE_UNTRACED) && (request.flags & CLONE_VM) && translated.translated_threads > 1) {
        escape_at(thread, address, ESCAPE_DEBUGGER);
        return;
    }
    struct translated_thread *child = request.flags & CLONE_VM ? translated_thread_new() : NULL;

    if ((request.flags & CLONE_VM) && !child) {
        escape_at(thread, address, ESCAPE_MEMORY);
        return;
    }
    thread->after_clone = address + SYSTEM_CALL_BYTES;
    state_finish_call(&thread->context.state,
                      child ? start_thread(thread, child, request) : fork_process(thread, request));
    /* A vfork child has put itself into this thread's set, and may have gone on to another. */
    resume_after_clone(thread);
}

/* Of a forked process's threads, only this one has come along. It may have been a vfork child until now. */
static void start_process(struct translated_thread *thread)
{
    for (struct translated_thread *other = translated.threads; other; other = other->next)
        other->is_in_use = other == thread || other == thread->owner;
    translated.translated_threads = 1;
    /* The thread that was leading an escape has not come along, so this one leads its own. */
    bool was_escaping = translated.is_escaping;

    translated.is_escaping = false;
    thread->is_forked = false;
    thread->owner->spare_slot = 0;
    dispatcher_unlock();
    if (was_escaping)
        escape_at(thread, thread->after_clone, ESCAPE_NONE);
}

void children_start(struct translated_thread *thread)
{
    if (thread->is_forked)
        start_process(thread);
    recall_allow(thread);
    resume_after_clone(thread);
}

/* A vfork child's parent frees its struct. */
void children_exit_thread(struct translated_thread *thread)
{
    if (is_vfork_child(thread) || !thread_block_signals(thread))
        return;
    recall_forbid(thread);
    /* Pairs with the acquire in escape.c. */
    __atomic_fetch_sub(&translated.translated_threads, 1, __ATOMIC_RELEASE);
    machine_exit_thread(&thread->is_in_use, (long)state_call_argument(&thread->context.state, 0));
}

/* ---- Programs ---- */

/* A handle of the file that the call would run, or a negative number if it is sure to fail. */
static long open_program(struct machine_state *state)
{
    bool has_folder = (uint32_t)*state_call_result(state) == SYS_execveat;
    long folder = has_folder ? (int)state_call_argument(state, 0) : AT_FDCWD;
    uintptr_t path = state_call_argument(state, has_folder);
    long file = SYSTEM_CALL(openat, folder, path, O_PATH | O_CLOEXEC);

    if (file == -ENOENT && has_folder && !*(const char *)path)
        return SYSTEM_CALL(fcntl, folder, F_DUPFD_CLOEXEC, 0);
    return file;
}

/* With Yama, only an ancestor may trace a process unless that says otherwise, and a daemon has lost its
 * ancestors. */
void children_exec(struct translated_thread *thread)
{
    long program = open_program(&thread->context.state);

    /* The twin makes the call. If that returns, the cleared word sends it to the dispatcher again. */
    THREAD_WORD(WORD_CHECK) = 0;
    thread->is_in_exec = true;
    recall_forbid(thread);
    if (program == -EMFILE || program == -ENFILE)
        arena_count_loss(&translated.runtime, ARENA_LOST_CHILDREN);
    if (program < 0)
        return;
    SYSTEM_CALL(prctl, PR_SET_PTRACER, translated.collector);
    thread->dispatcher_file = launch_ask(&translated.runtime, LAUNCH_EXEC, program);
    thread->is_awaited = thread->dispatcher_file >= 0;
    SYSTEM_CALL(close, program);
    if (thread->is_awaited)
        SYSTEM_CALL(fcntl, thread->dispatcher_file, F_SETFD, 0);
    else if (thread->dispatcher_file == LAUNCH_NO_ANSWER)
        arena_count_loss(&translated.runtime, ARENA_LOST_CHILDREN);
    /* Or every later exec of the launch would wait as long. */
    if (thread->dispatcher_file == LAUNCH_NO_ANSWER && !collector_is_listening(&translated.runtime))
        translated.mailbox->is_closed = true;
}

void children_cancel_exec(struct translated_thread *thread)
{
    if (thread->is_awaited) {
        SYSTEM_CALL(close, thread->dispatcher_file);
        launch_ask(&translated.runtime, LAUNCH_EXEC_FAILED, -1);
    }
    thread->is_awaited = thread->is_in_exec = false;
    if (!translated.has_escaped)
        recall_allow(thread);
}
