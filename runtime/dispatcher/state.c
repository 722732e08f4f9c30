#include "dispatcher/state.h"

#include "state/this_thread.h"
#include "system/system_call.h"
#include "system/utility.h"

/* For the runtime's thread-local variables. */
#define THREAD_LOCAL_BYTES round_up(sizeof(struct runtime_thread) + 256, 64)
#define MOMENT_NS 1000000
#define SHORT_NAPS 32

struct translated_process translated;

static void nap_for(long nanoseconds)
{
    const struct timespec nap = {.tv_nsec = nanoseconds};

    SYSTEM_CALL(futex, &(uint32_t){0}, FUTEX_WAIT_PRIVATE, 0, &nap);
}

void dispatcher_nap(void)
{
    nap_for(MOMENT_NS);
}

void dispatcher_lock(void)
{
    /* The acquire pairs with the release in dispatcher_unlock(). */
    for (unsigned round = 0; __atomic_exchange_n(&translated.lock, 1, __ATOMIC_ACQUIRE); round++) {
        if (translated.runtime.control.makes_no_calls)
            arch_spin_hint();
        else
            nap_for(round < SHORT_NAPS ? SHORT_NAP_NS : MOMENT_NS);
    }
}

void dispatcher_unlock(void)
{
    __atomic_store_n(&translated.lock, 0, __ATOMIC_RELEASE);
}

static struct translated_thread *find_unused(void)
{
    struct translated_thread *thread = translated.threads;

    /* Pairs with the store in machine_exit_thread(), after which the ended thread touches no memory. */
    while (thread && __atomic_load_n(&thread->is_in_use, __ATOMIC_ACQUIRE))
        thread = thread->next;
    return thread;
}

struct translated_thread *translated_thread_new(void)
{
    dispatcher_lock();
    struct translated_thread *thread = find_unused();
    struct translated_thread *next = thread ? thread->next : translated.threads;
    char *memory = thread ? NULL : system_map_private(0, DISPATCHER_STACK_BYTES + sizeof *thread);

    if (memory)
        translated.threads = thread = (struct translated_thread *)(memory + DISPATCHER_STACK_BYTES);
    if (thread) {
        char *locals = (char *)thread - THREAD_LOCAL_BYTES;

        /* The link is left alone, since the list is read without the lock. */
        zero_bytes(locals, THREAD_LOCAL_BYTES + offsetof(struct translated_thread, next));
        zero_bytes(&thread->actions, offsetof(struct translated_thread, own_actions) -
                                         offsetof(struct translated_thread, actions));
        context_start(&thread->context, (uintptr_t)locals);
        thread->owner = thread;
        thread->next = next;
        thread->is_in_use = true;
    }
    dispatcher_unlock();
    return thread;
}

bool thread_block_signals(struct translated_thread *thread)
{
    uint64_t mask = 0;

    if (thread->context.sets_mask || thread->has_signal)
        return !thread->has_signal;
    system_block_signals(&mask);
    thread->context.mask = mask;
    thread->context.sets_mask = !thread->has_signal;
    return !thread->has_signal;
}
